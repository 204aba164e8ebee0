package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
)

// A rig is a traced cache in a synctest bubble.
type rig struct {
	*testing.T
	cache    *larder.Cache
	provider *sdktrace.TracerProvider
	recorder *tracetest.SpanRecorder
}

func traced(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, cache: newCache(t), recorder: tracetest.NewSpanRecorder()}
		r.provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.recorder), sdktrace.WithSampler(sdktrace.AlwaysSample()))
		Trace(r.cache, r.provider)
		test(r)
	})
}

type userKey struct{}

// caller returns a context with a span of its own, baggage, and a value of the application's.
func (r *rig) caller() context.Context {
	ctx, _ := r.provider.Tracer("app").Start(context.WithValue(r.Context(), userKey{}, "ann"), "request")
	bag, err := baggage.Parse("user=ann")
	must(r.T, err)
	return baggage.ContextWithBaggage(ctx, bag)
}

// ended returns the n spans that have ended since the last call.
func (r *rig) ended(n int) []sdktrace.ReadOnlySpan {
	r.Helper()
	synctest.Wait()
	spans := r.recorder.Ended()
	if r.recorder.Reset(); len(spans) != n {
		r.Fatalf("%d spans have ended; want %d", len(spans), n)
	}
	return spans
}

// is checks a span's name, its parent, and attributes given as key=value.
func (r *rig) is(span sdktrace.ReadOnlySpan, name string, parent context.Context, want ...string) { //nolint:revive // the context is data here
	r.Helper()
	if span.Name() != name || span.Parent().SpanID() != trace.SpanContextFromContext(parent).SpanID() {
		r.Errorf("the span is %q under %v; want %q under %v", span.Name(), span.Parent().SpanID(), name, trace.SpanContextFromContext(parent).SpanID())
	}
	got := map[string]string{}
	for _, a := range span.Attributes() {
		got[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	for _, pair := range want {
		if key, value, _ := strings.Cut(pair, "="); got[key] != value {
			r.Errorf("%s has %s=%s; want %s", name, key, got[key], value)
		}
	}
	if failed := got["larder.outcome"] == "failed"; failed != (span.Status().Code == codes.Error) {
		r.Errorf("%s has the outcome %s and the status %v", name, got["larder.outcome"], span.Status())
	}
}

func (r *rig) isInside(ctx context.Context, span sdktrace.ReadOnlySpan) {
	r.Helper()
	if !trace.SpanContextFromContext(ctx).Equal(span.SpanContext()) {
		r.Errorf("the loader of %q was not given its span", span.Name())
	}
}

func (r *rig) hasBaggage(ctx context.Context, want bool) {
	r.Helper()
	if got := baggage.FromContext(ctx); (got.Len() > 0) != want {
		r.Errorf("the load has the baggage %q", got)
	}
}

func TestValuesLoadIsItsCallersChild(t *testing.T) {
	traced(t, func(r *rig) {
		var inside context.Context
		product := larder.Define(r.cache, "product", larder.Short, func(ctx context.Context, id int) (int, error) {
			inside = ctx
			larder.Tag(ctx, "products")
			return id, nil
		})
		read := func() context.Context {
			ctx := r.caller()
			_, err := product.Get(ctx, 1)
			must(r.T, err)
			return ctx
		}
		ctx, span := read(), r.ended(1)[0]
		r.is(span, "load product", ctx, "larder.query=product", "larder.reason=cold", "larder.outcome=stored", "larder.background=false")
		r.isInside(inside, span)
		if r.hasBaggage(inside, false); inside.Value(userKey{}) != nil {
			r.Error("a shared loader has the caller's values")
		}
		read()
		r.ended(0)

		time.Sleep(2 * time.Second)
		ctx, span = read(), r.ended(1)[0]
		r.is(span, "load product", ctx, "larder.reason=aged", "larder.background=true")
		r.isInside(inside, span)

		must(r.T, r.cache.Invalidate(ctx, "products"))
		ctx = read()
		r.is(r.ended(1)[0], "load product", ctx, "larder.reason=invalidated")

		_, _ = product.Get(larder.WithBypass(ctx), 1)
		r.is(r.ended(1)[0], "load product", ctx, "larder.reason=bypass", "larder.outcome=not-stored")
	})
}

func TestSharedLoadHasOneSpanThatLinksItsWaiters(t *testing.T) {
	traced(t, func(r *rig) {
		release := make(chan struct{})
		var middle context.Context
		price := larder.Define(r.cache, "price", larder.Long, func(context.Context, int) (int, error) { <-release; return 1, nil })
		page := larder.Define(r.cache, "page", larder.Long, func(ctx context.Context, id int) (int, error) {
			middle = ctx
			result, err := price.Get(ctx, id)
			return result.Value, err
		})
		first, second := r.caller(), r.caller()
		var readers sync.WaitGroup
		for _, ctx := range []context.Context{first, second} {
			readers.Go(func() { _, _ = page.Get(ctx, 1) })
			synctest.Wait()
		}
		close(release)
		readers.Wait()
		spans := r.ended(2)
		r.is(spans[0], "load price", middle)
		r.is(spans[1], "load page", first)
		if links := spans[1].Links(); len(links) != 1 || !links[0].SpanContext.Equal(trace.SpanContextFromContext(second)) {
			r.Errorf("the links are %v; want the second caller", links)
		}
	})
}

func TestUsersOwnLoadKeepsItsBaggage(t *testing.T) {
	traced(t, func(r *rig) {
		ctx := larder.WithUser(r.caller(), "ann")
		_, err := larder.Get(ctx, r.cache, "me", larder.Policy{MaxAge: time.Hour, Private: true}, func(ctx context.Context) (int, error) {
			r.hasBaggage(ctx, true)
			return 1, nil
		})
		must(r.T, err)
		r.is(r.ended(1)[0], "load get", ctx, "larder.outcome=stored")
	})
}

func TestFailuresAreNamedByTheirKind(t *testing.T) {
	traced(t, func(r *rig) {
		for i, c := range []struct {
			load          func() error
			outcome, kind string
		}{
			{func() error { return fmt.Errorf("a: %w", &url.Error{Err: io.EOF}) }, "failed", "*url.Error"},
			{func() error { return fmt.Errorf("a: %w", nil) }, "failed", "*fmt.wrapError"},
			{func() error { return larder.ErrNotFound }, "not-stored", ""},
			{func() error { return &larder.RateLimitError{} }, "failed", "rate-limited"},
			{func() error { panic("lost") }, "failed", "panic"},
			{func() error { <-r.Context().Done(); return nil }, "failed", "timeout"}, // it ignores its own context
		} {
			ctx := r.caller()
			_, _ = larder.Get(ctx, r.cache, fmt.Sprint(i), larder.Long, func(context.Context) (int, error) { return 0, c.load() })
			r.is(r.ended(1)[0], "load get", ctx, "larder.outcome="+c.outcome, "error.type="+c.kind)
		}
	})
}

func TestBatchHasOneSpanWithItsWorstOutcome(t *testing.T) {
	traced(t, func(r *rig) {
		q := larder.Define(r.cache, "many", larder.Long, nil, larder.Options[int, int]{
			LoadMany: func(_ context.Context, _ []int, found func(int, int, ...string)) error {
				found(1, 1)
				found(3, 3)
				return nil
			},
		})
		ctx := r.caller()
		_, _ = q.GetMany(ctx, []int{1, 2, 3})
		r.is(r.ended(1)[0], "load many", ctx, "larder.keys=3", "larder.outcome=not-stored")
	})
}

func TestPagesLoadsAreTraced(t *testing.T) {
	traced(t, func(r *rig) {
		middleware, err := httpcache.New(r.cache, httpcache.Config{Rules: []httpcache.Rule{
			{Path: "/public/{id}", Policy: larder.Short, Scope: httpcache.ScopePublic},
			{Path: "/auto/{id}", Policy: larder.Short},
		}})
		must(r.T, err)
		var seen *http.Request
		site := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch seen = request; request.URL.Path {
			case "/login":
				w.Header().Set("Set-Cookie", "a=b")
			case "/broken":
				w.WriteHeader(503)
			}
		}))
		get := func(ctx context.Context, target string, header http.Header) context.Context {
			request := httptest.NewRequestWithContext(ctx, "GET", target, nil)
			request.Header = header
			site.ServeHTTP(httptest.NewRecorder(), request)
			return ctx
		}
		for _, scope := range []string{"/public/", "/auto/"} {
			for _, want := range []string{"larder.reason=cold", "larder.reason=aged"} {
				ctx, span := get(r.caller(), scope+"1", http.Header{"Baggage": {"user=ann"}}), r.ended(1)[0]
				r.is(span, "load "+scope+"{id}", ctx, want, "http.route="+scope+"{id}", "url.path="+scope+"1",
					"larder.outcome=stored", "http.response.status_code=200", fmt.Sprint("larder.background=", want == "larder.reason=aged"))
				r.isInside(seen.Context(), span)
				if r.hasBaggage(seen.Context(), false); seen.Header["Baggage"] != nil {
					r.Error("the handler was sent the Baggage header")
				}
				get(r.caller(), scope+"1", http.Header{})
				r.ended(0)
				time.Sleep(2 * time.Second)
			}
		}
		ctx := get(r.caller(), "/login", http.Header{})
		r.is(r.ended(1)[0], "load http", ctx, "larder.outcome=not-stored", "larder.refusal=set-cookie", "http.route=")
		ctx = get(r.caller(), "/broken", http.Header{})
		r.is(r.ended(1)[0], "load http", ctx, "larder.outcome=failed", "error.type=503")

		remote := trace.SpanContextFromContext(ctx)
		get(r.Context(), "/other", http.Header{"Traceparent": {fmt.Sprintf("00-%s-%s-01", remote.TraceID(), remote.SpanID())}})
		r.is(r.ended(1)[0], "load http", ctx)
	})
}

type base func(*http.Request) (*http.Response, error)

func (b base) RoundTrip(r *http.Request) (*http.Response, error) { return b(r) }

func baseOf(handler http.HandlerFunc) base {
	return func(r *http.Request) (*http.Response, error) {
		if r.URL.Host == "down.test" {
			return nil, errors.New("no way to " + r.URL.String())
		}
		w := httptest.NewRecorder()
		handler(w, r)
		response := w.Result()
		response.Request = r
		return response, nil
	}
}

func call(ctx context.Context, through http.RoundTripper, method, target, body string, fields ...string) {
	request, _ := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		request.Header.Set(name, value)
	}
	if response, err := through.RoundTrip(request); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

func TestNoSharedLoadIsSentBaggage(t *testing.T) {
	cache, loads := newCache(t), 0
	origin := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=60")
		if loads++; (r.Header["Baggage"] != nil) != (r.Method == http.MethodPut) {
			t.Errorf("a %s was sent the baggage %q", r.Method, r.Header["Baggage"])
		}
	}
	transport, err := httpcache.NewTransport(cache, httpcache.TransportConfig{Base: baseOf(origin)})
	must(t, err)
	middleware, err := httpcache.New(cache, httpcache.Config{})
	must(t, err)
	for _, way := range []http.RoundTripper{transport, baseOf(middleware.Handler(http.HandlerFunc(origin)).ServeHTTP)} {
		call(t.Context(), way, "GET", "https://api.test/a", "", "Baggage: user=ann")
		call(t.Context(), way, "PUT", "https://api.test/a", "", "Baggage: user=ann")
	}
	if loads != 4 {
		t.Errorf("the origin was asked %d times", loads)
	}
}

func TestTransportsLoadsAreTraced(t *testing.T) {
	traced(t, func(r *rig) {
		var inside context.Context
		transport, err := httpcache.NewTransport(r.cache, httpcache.TransportConfig{
			Policy: &larder.Long, Base: baseOf(func(_ http.ResponseWriter, sent *http.Request) { inside = sent.Context() }),
		})
		must(r.T, err)
		ctx := r.caller()
		call(ctx, transport, "GET", "https://api.test/a", "")
		call(ctx, transport, "GET", "https://api.test/a", "")
		span := r.ended(1)[0]
		r.is(span, "load transport", ctx, "server.address=api.test", "url.path=", "larder.reason=cold", "larder.outcome=stored")
		r.isInside(inside, span)
		r.hasBaggage(inside, false)

		call(ctx, transport, "GET", "https://down.test/a", "")
		r.is(r.ended(1)[0], "load transport", ctx, "larder.outcome=failed", "error.type=origin-unreachable")
	})
}

var shop = graphql.Config{Path: "/graphql", Schema: []byte("type Query { name(token: String): String }"), Rules: []graphql.Rule{{Field: "name", Policy: larder.Long}}}

func answerShop(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "Bad") {
		fmt.Fprintf(w, `{"errors":[{"message":%q}]}`, body)
	} else {
		io.WriteString(w, `{"data":{"name":"tea"}}`)
	}
}

// shops returns a way to the shop through each of GraphQL's caches.
func (r *rig) shops() []http.RoundTripper {
	middleware, err := graphql.New(r.cache, shop, httpcache.Config{})
	must(r.T, err)
	transport, err := graphql.NewTransport(r.cache, shop, httpcache.TransportConfig{Base: baseOf(answerShop)})
	must(r.T, err)
	return []http.RoundTripper{baseOf(middleware.Handler(http.HandlerFunc(answerShop)).ServeHTTP), transport}
}

func TestGraphQLLoadsAreNamedByTheirOperation(t *testing.T) {
	traced(t, func(r *rig) {
		for _, way := range r.shops() {
			ctx := r.caller()
			call(ctx, way, "POST", "https://api.test/graphql", `{"query":"query Name {name}"}`)
			call(ctx, way, "POST", "https://api.test/graphql", `{"query":"query Name {name}"}`)
			r.is(r.ended(1)[0], "load Name", ctx, "graphql.operation.name=Name", "larder.outcome=stored", "url.path=", "http.route=")
			call(ctx, way, "POST", "https://api.test/graphql", `{"query":"query Bad {name}"}`)
			r.is(r.ended(1)[0], "load Bad", ctx, "larder.outcome=not-stored", "larder.refusal=graphql-errors")
		}
	})
}
