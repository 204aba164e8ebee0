package httpcache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

const (
	likeGitHub = "Cache-Control: private, max-age=60, s-maxage=1"
	token      = "Authorization: Bearer secret"
)

var errRefused = errors.New("connection refused")

func withTransport(t *testing.T, name string, test func(apiClient)) {
	t.Helper()
	usual.sub(t, name, func(r *rig) { test(r.apiClient(httpcache.TransportConfig{})) })
}

func (c *apiCall) failed(want ...error) {
	c.t.Helper()
	c.complete()
	for _, want := range want {
		if !errors.Is(c.err, want) {
			c.t.Errorf("the call ended with %d and error %v, want %v", c.status, c.err, want)
		}
	}
}

func TestTransportPartitions(t *testing.T) {
	withTransport(t, "anything may be a credential", func(a apiClient) {
		asks := [][]string{
			{"/", token}, {"/", "Authorization: Bearer other"}, {"/", "Cookie: s=1"}, {"/", "Cookie: s=2"},
			{"/", "X-Unheard-Of: 1"}, {"/", "X-Unheard-Of: 2"}, {"/", "X-Unheard-Of: 1", "X-Unheard-Of: 2"},
			{"https://u:1@api.test/"}, {"https://u:2@api.test/"}, {"/?access_token=1"}, {"/?access_token=2"},
			{"https://other.test/", token}, {"http://api.test/", token},
		}
		for _, label := range lines("MISS", "HIT") {
			for i, ask := range asks {
				a.answer(200, fmt.Sprint(i), likeGitHub, "Vary: Accept, Authorization")
				a.get(ask[0], ask[1:]...).is(label, 200, fmt.Sprint(i))
			}
		}
		a.get("/", token, "User-Agent: x", "Traceparent: y", "X-Request-Id: z").is("HIT", 200, "0")
	})

	withTransport(t, "a private response needs a credential", func(a apiClient) {
		a.answer(200, "by address", likeGitHub)
		a.get("/?page=2", "Accept: */*").is("BYPASS", 200, "by address").says("detail=private")
	})

	withTransport(t, "Vary on a neutral header counts", func(a apiClient) {
		for _, label := range lines("MISS", "HIT") {
			for _, agent := range lines("a", "b") {
				a.answer(200, agent, minute, "Vary: User-Agent")
				a.get("/", "User-Agent: "+agent).is(label, 200, agent)
			}
		}
	})

	withTransport(t, "max-age counts, and ETags revalidate", func(a apiClient) {
		a.answer(200, "mine", likeGitHub, `Etag: "1"`, "X-Ratelimit-Remaining: 9")
		a.get("/", token).is("MISS", 200, "mine").has("X-From-Cache:", "Content-Type:")
		advance(59 * time.Second)
		a.get("/", token).is("HIT", 200, "mine").has("Age: 59", "X-From-Cache: 1", "Cache-Status: larder; hit; ttl=1")
		advance(time.Second)
		a.answer(304, "", "X-Ratelimit-Remaining: 8")
		a.get("/", token).is("MISS", 200, "mine").has("X-Ratelimit-Remaining: 8").says("fwd-status=304")
		a.originSaw(`If-None-Match: "1"`)
		a.get("/", token, `If-None-Match: "1"`).is("HIT", 304, "")
	})

	withTransport(t, "a cookie is never replayed", func(a apiClient) {
		ctx := httpcache.WithPolicy(a.Context(), larder.Long)
		leader, waiter := a.getWith(ctx, "/", token), a.getWith(ctx, "/", token)
		a.turn().answer(200, "1", minute, "Set-Cookie: s=1")
		a.turn().answer(200, "2", minute)
		leader.is("BYPASS", 200, "1").has("Set-Cookie: s=1")
		waiter.is("MISS", 200, "2").has("Set-Cookie:", "Etag:")
	})

	inFleet(t, "unnamed Transports share responses, and named ones do not", func(a, b *rig, _ *fleetStore) {
		a.answer(200, "a", likeGitHub)
		b.answer(200, "b", likeGitHub)
		first := a.apiClient(httpcache.TransportConfig{})
		first.get("/", token).is("MISS", 200, "a")
		a.apiClient(httpcache.TransportConfig{}).get("/", token).is("HIT", 200, "a")
		b.apiClient(httpcache.TransportConfig{}).get("/", token).is("HIT", 200, "a")
		b.apiClient(httpcache.TransportConfig{Name: "other"}).get("/", token).is("MISS", 200, "b")
	})
}

func TestTransportFindsChangesBeneathIt(t *testing.T) {
	for name, change := range map[string]func(*http.Request, *http.Response){
		"a header, in place": func(q *http.Request, _ *http.Response) { q.Header.Set("X-Key", "secret") },
		"a value, in place":  func(q *http.Request, _ *http.Response) { q.Header["Accept"][0] = "secret" },
		"the query":          func(q *http.Request, _ *http.Response) { q.URL.RawQuery = "key=secret" },
		"no Request":         func(_ *http.Request, response *http.Response) { response.Request = nil },
	} {
		usual.sub(t, name, func(r *rig) {
			changing := false
			a := r.apiClient(httpcache.TransportConfig{Base: roundTripper(func(q *http.Request) (*http.Response, error) {
				response, err := r.roundTrip(q)
				if changing {
					change(q, response)
				}
				return response, err
			})})
			a.answer(200, "stored", shared, `Etag: "1"`)
			a.get("/", "Accept: a").is("MISS", 200, "stored")
			advance(time.Minute)
			a.serve(nil)
			changing = true
			leader, waiter := a.get("/", "Accept: a"), a.get("/", "Accept: a")
			a.turn().head(304).end()
			a.originSaw("If-None-Match:")
			a.turn().answer(200, "one's", shared)
			a.turn().answer(200, "another's", shared)
			leader.is("BYPASS", 200, "one's").says("detail=request-changed")
			waiter.is("BYPASS", 200, "another's")
			if log := a.logged(); strings.Count(log, "beneath the cache") != 1 || strings.Contains(log, "secret") {
				a.Errorf("the log is %s", log)
			}
		})
	}
}

func TestTransportContexts(t *testing.T) {
	withTransport(t, "a policy forces lifetimes on successes", func(a apiClient) {
		ctx := httpcache.WithPolicy(a.Context(), larder.Policy{MaxAge: time.Hour, NotFoundMaxAge: time.Second})
		for i, c := range []struct {
			status        int
			header, again string
		}{
			{200, "X: y", "HIT"}, {200, "Cache-Control: no-cache", "HIT"}, {200, "Age: 7200", "HIT"}, {404, "X: y", "HIT"},
			{200, "Cache-Control: no-store", "BYPASS"}, {202, "X: y", "BYPASS"}, {401, "X: y", "BYPASS"},
		} {
			a.answer(c.status, "x", c.header)
			a.getWith(ctx, fmt.Sprint("/", i))
			a.getWith(ctx, fmt.Sprint("/", i)).is(c.again, c.status, "x")
		}
		a.answer(200, "new")
		a.get("/0").is("BYPASS", 200, "new")
		advance(time.Hour)
		a.getWith(ctx, "/0").is("MISS", 200, "new")
		a.getWith(httpcache.WithPolicy(ctx, larder.Policy{MaxAge: -1}), "/0").failedWith("negative")
	})

	usual.sub(t, "the default policy, NoStore and bypass", func(r *rig) {
		a := r.apiClient(httpcache.TransportConfig{Policy: &larder.Long})
		ctx := httpcache.WithTags(a.Context(), "t")
		a.answer(200, "old")
		a.getWith(ctx, "/").is("MISS", 200, "old")
		a.answer(200, "new")
		a.getWith(larder.WithBypass(ctx), "/").is("BYPASS", 200, "new").says("detail=bypass")
		a.getWith(httpcache.WithPolicy(ctx, larder.NoStore), "/").is("BYPASS", 200, "new")
		a.getWith(ctx, "/").is("HIT", 200, "old")
	})

	withTransport(t, "a Private policy needs a user", func(a apiClient) {
		ctx := httpcache.WithPolicy(a.Context(), larder.Policy{Private: true})
		a.getWith(ctx, "/").failed(larder.ErrNoUser)
		for _, user := range lines("a", "b") {
			a.answer(200, user)
			a.getWith(larder.WithUser(ctx, user), "/").is("MISS", 200, user)
		}
	})

	withTransport(t, "tags and writes invalidate", func(a apiClient) {
		ctx := httpcache.WithTags(a.Context(), "mine")
		urlTag, _ := a.URLTag(api + "/p?q=1")
		a.answer(200, "x", minute, "Cache-Tag: theirs")
		a.get("/p?q=1", token).is("MISS", 200, "x")
		for _, invalidate := range []func(){
			func() {}, func() { a.invalidate("mine") }, func() { a.invalidate("theirs") }, func() { a.invalidate(urlTag) },
			func() { a.call(a.Context(), "PUT", "/p?q=1", "new").is("BYPASS", 200, "x") },
		} {
			invalidate()
			a.getWith(ctx, "/p?q=1", token).is("MISS", 200, "x")
			a.getWith(ctx, "/p?q=1", token).is("HIT", 200, "x")
		}
	})

	withTransport(t, "a read-only POST is keyed on its body and invalidates nothing", func(a apiClient) {
		ctx := httpcache.WithReadOnly(httpcache.WithPolicy(a.Context(), larder.Short))
		a.serve(func(w http.ResponseWriter, q *http.Request) {
			if body, _ := io.ReadAll(q.Body); q.Method != "GET" && engine.IsReadOnly(q.Context()) {
				respond(w, 200, q.Method+string(body), `Etag: "1"`)
			} else {
				respond(w, 200, "get")
			}
		})
		a.getWith(ctx, "/").is("MISS", 200, "get")
		large := text("query", 300<<10)
		for _, label := range lines("MISS", "HIT") {
			for _, body := range lines("a", "b", "") {
				a.call(ctx, "POST", "/", body).is(label, 200, "POST"+body)
			}
			a.call(ctx, "POST", "/", large).is("BYPASS", 200, "POST"+large).says("detail=request-body")
		}
		a.getWith(ctx, "/").is("HIT", 200, "get")
		advance(time.Second)
		a.call(ctx, "POST", "/", "a").is("STALE", 200, "POSTa")
		a.originSaw("If-None-Match:")
		a.call(ctx, "POST", "/", "a").is("HIT", 200, "POSTa")
	})

	withTransport(t, "a HEAD never downloads", func(a apiClient) {
		a.answer(200, "", minute)
		a.call(a.Context(), "HEAD", "/", "").is("BYPASS", 200, "")
		if q := a.originSaw(); q.Method != "HEAD" {
			a.Errorf("the origin got a %s", q.Method)
		}
		a.answer(200, "body", minute)
		a.get("/")
		a.call(a.Context(), "HEAD", "/", "").is("HIT", 200, "").has(length(4))
	})
}

func (c *apiCall) failedWith(text string) {
	c.t.Helper()
	if c.complete(); c.err == nil || !strings.Contains(c.err.Error(), text) {
		c.t.Errorf("the error is %v, want one about %q", c.err, text)
	}
}

func TestTransportInsideALoad(t *testing.T) {
	define := func(a apiClient) func(larder.Status) larder.Result[string] {
		query := larder.Define(a.cache, "outer", larder.Long, func(ctx context.Context, _ int) (string, error) {
			body, err := a.read(ctx, "/secret?key=secret", token)
			if tags := fmt.Sprint(engine.TraceOf(ctx).Tags()); strings.Contains(tags, "secret") {
				a.Errorf("the tags are %s", tags)
			}
			return body, err
		})
		return func(want larder.Status) larder.Result[string] {
			a.Helper()
			result, err := query.Get(a.Context(), 1)
			if err != nil || result.Status != want || result.Value != "x" {
				a.Fatalf("got %+v, %v; want %v", result, err, want)
			}
			return result
		}
	}

	for name, delay := range map[string]time.Duration{"whole": 0, "streamed": time.Second} {
		withTransport(t, "tags pass outward from a response that is "+name, func(a apiClient) {
			get := define(a)
			a.serve(func(w http.ResponseWriter, _ *http.Request) {
				respond(w, 200, "x", likeGitHub, "Cache-Tag: t")
				time.Sleep(delay)
			})
			for range 2 {
				get(larder.Miss)
				get(larder.Hit)
				a.invalidate("t")
			}
			advance(delay)
			a.asked(2)
		})
	}

	withTransport(t, "a failure's staleness passes outward", func(a apiClient) {
		a.answer(200, "x", likeGitHub)
		a.get("/secret?key=secret", token)
		advance(2 * time.Minute)
		a.serve(func(_ http.ResponseWriter, q *http.Request) {
			engine.TraceOf(q.Context()).HoldBack(errLimited, pace.Refresh)
			panic(errLimited)
		})
		if result := define(a)(larder.Stale); !errors.Is(result.Cause, larder.ErrRateLimited) || result.Age < 2*time.Minute {
			a.Errorf("got %+v", result)
		}

		// A page that is built on it is stale too, and not a refusal.
		a.handler = a.middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			body, _ := a.read(q.Context(), "/secret?key=secret", token)
			respond(w, 200, body, minute)
		}))
		a.rig.get("/").is("STALE", 200, "x").says("detail=stale-part")
	})
}

func TestTransportLearnsALimit(t *testing.T) {
	withTransport(t, "from a refusal, for one token, until the reset", func(a apiClient) {
		a.answer(200, "old", likeGitHub)
		a.get("/", token)
		advance(2 * time.Minute)
		a.answer(403, "refused", "X-Github-Request-Id: 1", "X-Ratelimit-Limit: 60", "X-Ratelimit-Remaining: 0", "X-Ratelimit-Resource: core",
			fmt.Sprint("X-Ratelimit-Reset: ", time.Now().Add(5*time.Minute).Unix()))
		for range 3 {
			a.get("/", token).is("STALE", 200, "old").says("detail=rate-limited")
		}
		cold := a.get("/cold", token)
		advance(loadTimeout)
		cold.failed(larder.ErrRateLimited)
		a.asked(2)
		a.answer(200, "new", likeGitHub)
		a.get("/", "Authorization: Bearer other").is("MISS", 200, "new")
		advance(5 * time.Minute)
		a.get("/", token).is("MISS", 200, "new")
	})
}

func TestTransportFailures(t *testing.T) {
	withTransport(t, "an error of Base is an error, unless stale stands in", func(a apiClient) {
		a.answer(200, "old", likeGitHub)
		a.get("/", token)
		advance(2 * time.Minute)
		a.serve(func(http.ResponseWriter, *http.Request) { panic(errRefused) })
		a.get("/", token).is("STALE", 200, "old").says("detail=origin-unreachable")
		a.get("/other").failed(errRefused)
		a.call(a.Context(), "POST", "/", "x").failed(errRefused)
	})

	withTransport(t, "a body streams, and its break is an error", func(a apiClient) {
		leader, waiter := a.get("/"), a.get("/")
		origin := a.turn().stream("begun", minute)
		leader.received("begun")
		waiter.received("begun")
		origin.panic(errRefused)
		leader.failed(errRefused)
		waiter.failed(io.ErrUnexpectedEOF)
	})

	withTransport(t, "a caller that leaves does not end the fetch for the others", func(a apiClient) {
		leader, early, late, patient := a.get("/"), a.get("/"), a.get("/"), a.get("/")
		origin := a.turn()
		leader.leave()
		early.leave()
		origin.cancelled(false).stream("a", minute)
		late.leave()
		origin.write("b").end()
		for _, c := range []*apiCall{leader, early, late} {
			c.failed(context.Canceled)
		}
		patient.is("MISS", 200, "ab")
	})

	withTransport(t, "nor does its client's Timeout", func(a apiClient) {
		c := a.Client()
		c.Timeout = time.Second
		q, _ := http.NewRequestWithContext(a.Context(), "GET", api+"/", nil)
		if response, err := c.Do(q); err == nil {
			response.Body.Close()
			a.Fatal("the call did not time out")
		}
		origin := a.turn().cancelled(false)
		if origin.Cancel != nil {
			a.Error("Base was given the channel that the client closes")
		}
		origin.answer(200, "late", minute)
		a.get("/").is("HIT", 200, "late")
	})

	withTransport(t, "an endless body ends with its caller", func(a apiClient) {
		c := a.get("/")
		origin := a.turn().stream("event", "Content-Type: text/event-stream")
		advance(time.Hour)
		origin.write("s")
		c.received("events").leave()
		c.failed(context.Canceled)
		origin.cancelled(true).end()
	})

	withTransport(t, "a body too large to store is whole", func(a apiClient) {
		body := text("large", 5<<20)
		a.answer(200, body, minute)
		c := a.get("/")
		advance(streamDelay)
		c.is("BYPASS", 200, body)
	})

	withTransport(t, "a waiter times out with the load", func(a apiClient) {
		leader, waiter := a.get("/"), a.get("/")
		advance(loadTimeout)
		waiter.failed(context.DeadlineExceeded)
		a.turn().answer(200, "late", minute)
		leader.is("BYPASS", 200, "late")
	})

	withTransport(t, "a rate limit is a typed error for those who waited", func(a apiClient) {
		leader, leaving, waiter := a.get("/"), a.get("/"), a.get("/")
		origin := a.turn().hold(errLimited, pace.Read)
		leaving.leave()
		leaving.failed(larder.ErrRateLimited, context.Canceled)
		origin.answer(429, "refused", "Retry-After: 3", "X-Ratelimit-Remaining: 0")
		leader.is("BYPASS", 429, "refused").has("X-From-Cache: 1")
		waiter.failed(larder.ErrRateLimited)
	})

	usual.sub(t, "a panic of Base reaches the caller", func(r *rig) {
		a := r.apiClient(httpcache.TransportConfig{Base: roundTripper(func(*http.Request) (*http.Response, error) { panic("bug") })})
		defer func() {
			if panicked := recover(); panicked != "bug" || strings.Contains(a.logged(), "secret") {
				a.Errorf("recovered %v, and logged %s", panicked, a.logged())
			}
		}()
		_, _ = a.read(a.Context(), "/secret")
	})
}
