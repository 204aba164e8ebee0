package budget

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/internal/quota"
)

// Observe lets a budget learn from a response that a loader got with a client of its own. Call it
// with the loader's context, before the body is read. It returns a *larder.RateLimitError if the response is a refusal.
func Observe(ctx context.Context, response *http.Response) error {
	report := quota.Read(response, time.Now())
	if s, ok := ctx.Value(spendingKey{}).(*spending); ok {
		s.mu.Lock()
		// A loader's calls cannot be told apart by resource before they are made.
		s.report, s.report.Resource = report, pace.AnyResource
		for i := range report.Quotas {
			s.report.Quotas[i].Name = report.Resource + " " + report.Quotas[i].Name
		}
		s.mu.Unlock()
	}
	if report.Refused {
		return &larder.RateLimitError{RetryAfter: report.RetryAfter}
	}
	return nil
}

// Transport returns a RoundTripper that paces the calls to next, and caches nothing. A call that is
// held back fails with a *larder.RateLimitError or larder.ErrOriginDown; the origin's own refusals are
// returned as they come. Put it beneath whatever adds credentials, so that it can tell them apart.
func (b *Budget) Transport(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{b, next}
}

type transport struct {
	*Budget
	next http.RoundTripper
}

func (t *transport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	ctx := r.Context()
	call := t.callFor(r)
	defer engine.TraceOf(ctx).StepAside(ctx, t.Budget)()
	ticket, err := t.acquire(ctx, call)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // as a RoundTripper must
		}
		return nil, err
	}
	report := pace.Report{Failed: true}
	// Deferred, or a panic would keep the call in flight for ever.
	defer func() {
		// A caller who leaves, or whose own body fails, says nothing of the origin.
		conclusive := err == nil || (!errors.Is(ctx.Err(), context.Canceled) && r.ContentLength == 0)
		_ = settle(ctx, ticket, report, conclusive, nil) // the response says it
	}()
	if response, err = t.next.RoundTrip(r); err == nil {
		report = quota.Read(response, time.Now())
		t.routes.learn(r, call, report)
	}
	return response, err
}

func (t *transport) callFor(r *http.Request) pace.Call {
	ctx := r.Context()
	call := pace.Call{Demand: engine.TraceOf(ctx).Demand(), Site: quota.Site(r), Credential: quota.Credential(r), Resource: t.routes.resource(r)}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY", "":
	default:
		if r.Method != http.MethodPost || !engine.IsReadOnly(ctx) {
			call.Demand = pace.Demand{Priority: pace.Write}
		}
	}
	if cookies := r.Header["Cookie"]; call.Credential == "" && !t.gateway && len(cookies) > 0 {
		call.Credential = strings.Join(cookies, ";")
	}
	if t.visitors {
		call.Identify = func() (key, visitor string) {
			return keys.Hash(strings.Join([]string{r.Method, call.Credential, quota.Path(r), r.URL.RawQuery, quota.Operation(r)}, "\n")),
				keys.Hash(strings.Join(r.Header["X-Forwarded-For"], ",") + "\n" + strings.Join(r.Header["Cookie"], ";"))
		}
	}
	return call
}

// routes remembers the paths that an origin counts under another resource than was expected.
type routes struct {
	mu        sync.RWMutex
	resources map[string]string // by a hash of the site and path
}

const maxRoutes = 4096

func routeOf(r *http.Request) string { return keys.Hash(r.URL.Host + quota.Path(r)) }

func (s *routes) resource(r *http.Request) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.resources) > 0 {
		if resource, known := s.resources[routeOf(r)]; known {
			return resource
		}
	}
	return quota.Resource(r)
}

func (s *routes) learn(r *http.Request, call pace.Call, report pace.Report) {
	if len(report.Quotas) == 0 || report.Resource == pace.AnyResource || report.Resource == call.Resource {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resources == nil {
		s.resources = map[string]string{}
	}
	maps.DeleteFunc(s.resources, func(string, string) bool { return len(s.resources) >= maxRoutes })
	s.resources[routeOf(r)] = report.Resource
}
