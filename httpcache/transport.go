package httpcache

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/outbound"
)

// TransportConfig configures a Transport. The zero TransportConfig works.
type TransportConfig struct {
	// Base makes the calls. The default is http.DefaultTransport. It must not add
	// credentials: put a transport that does, such as oauth2.Transport, around the Transport.
	Base http.RoundTripper

	// Budget paces the calls. The default is one that learns the limits from the responses.
	Budget *budget.Budget

	// Name says whose responses these are in a shared store. Transports with one name,
	// in any process, serve each other's. Give one whose Base has a client certificate its own.
	Name string

	// Policy applies to requests that have none from WithPolicy. By default the origin's headers decide.
	Policy *larder.Policy

	// MaxObjectSize is as in Config.
	MaxObjectSize int64

	// StaleIfUnreachable is as in Config. It also covers errors of Base, and rate limits,
	// so its default is an hour: the length of GitHub's window.
	StaleIfUnreachable time.Duration
}

// Transport is an http.RoundTripper that caches responses, apart for each
// credential, and keeps its calls within the origin's rate limits.
type Transport struct {
	core *Middleware
	// paced is base behind the budget.
	base, paced http.RoundTripper
	// usual is the call of a request whose context says nothing.
	usual  call
	warned sync.Once
}

// NewTransport returns a Transport that keeps its responses in cache.
func NewTransport(cache *larder.Cache, config TransportConfig) (*Transport, error) {
	e := engine.Of(cache)
	m, err := newCore(e, Config{MaxObjectSize: config.MaxObjectSize, StaleIfUnreachable: cmp.Or(config.StaleIfUnreachable, time.Hour)})
	if err = cmp.Or(err, checkPolicy(config.Policy)); err != nil {
		return nil, err
	}
	if err := outbound.Defaults(cache, config.Name, &config.Base, &config.Budget); err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	if m.urlTag, m.plain = hashedURLTag, new(route); e.Shared() {
		m.plain.space = e.JoinSharedSpace("transport", m.storePrefix("transport", config.Name, e.Deploy), storeCodec)
	} else {
		m.plain.space = e.Space("transport", m)
	}
	t := &Transport{core: m, base: config.Base, paced: config.Budget.Transport(config.Base)}
	if config.Policy != nil {
		t.usual.policy = new(*config.Policy)
	}
	return t, nil
}

// Client returns a new client that uses the Transport.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// CloseIdleConnections closes those of Base, for the method of that name in http.Client.
func (t *Transport) CloseIdleConnections() { outbound.CloseIdleConnections(t.base) }

// URLTag returns the tag of the responses that Transports have stored for an
// absolute URL, under every credential. The URL is in it only as a hash.
func (t *Transport) URLTag(rawURL string) (string, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" {
		return "", errors.New("httpcache: the URL must be valid and absolute") // url's own error would quote it
	}
	return hashedURLTag(site(u.Host), u.RequestURI()), nil
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	q, err := t.inspect(r)
	if err != nil {
		return nil, err
	}
	outer := engine.TraceOf(r.Context())
	if outer != nil && q.call.user != "" {
		outer.MakePrivate()
	}
	if found, ok := t.core.findFresh(&q); ok {
		if outer != nil {
			outer.Rest(found.entry)
		}
		reply := t.core.reply(&q, found.entry, found.object, outcome{status: engine.Hit}, found.now)
		var meter meter
		meter.begin(&q)
		meter.count(t.core.engine, &reply.outcome, false)
		return t.core.response(&reply, r), nil
	}
	if outer != nil && !q.writes() {
		outer.Tag(q.tags()...)
	}
	if q.bypass != "" {
		return t.pass(q, r)
	}
	return t.exchange(q, r)
}

// inspect reads a request and its context. If it fails, it has closed the body.
func (t *Transport) inspect(r *http.Request) (request, error) {
	ctx := r.Context()
	c := callOf(ctx)
	if c == &plainCall {
		c = &t.usual
	}
	policy := cmp.Or(c.policy, t.usual.policy)
	user, err := "", checkPolicy(policy)
	switch {
	case r.URL == nil:
		err = errors.New("httpcache: the request has no URL")
	case ctx.Err() != nil:
		err = ctx.Err()
	case policy != nil && policy.Private:
		if user = engine.ScopeOf(ctx).User; user == "" {
			err = larder.ErrNoUser
		}
	}
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return request{}, err
	}
	if r.Method == "" {
		r = r.WithContext(ctx)
		r.Method = http.MethodGet
	}
	if policy != c.policy || user != "" || c.readsWith(r.Method) {
		c = &call{policy: policy, tags: c.tags, readOnly: c.readOnly, user: user}
	}
	if c.readsWith(r.Method) {
		if r, err = c.takeBody(r); err != nil {
			return request{}, err
		}
	}
	return c.inspect(r, t.core.plain), nil
}

// pass makes a call that the cache has no part in. The caller gets Base's own
// body, which after a 101 is the connection.
func (t *Transport) pass(q request, original *http.Request) (*http.Response, error) {
	x := exchange{Middleware: t.core, request: q}
	head := new(headOnly)
	p := x.newPassWriter(head, q.bypass)
	sent := withOriginETags(q.WithContext(q.Context()))
	q.call.restoreBody(sent)
	response, err := t.paced.RoundTrip(sent)
	if err != nil {
		if p.unsafe && holdOf(err) == nil {
			p.mayHaveChanged()
		}
		return nil, err
	}
	if response.Header == nil {
		response.Header = make(http.Header)
	}
	head.header = response.Header
	p.finishHead(response.StatusCode)
	hideExhaustion(response.Header)
	if response.Request == sent {
		response.Request = original
	}
	return response, nil
}

// headOnly lets a passWriter mark a response that does not go through it.
type headOnly struct {
	http.ResponseWriter // nil
	header              http.Header
}

func (h *headOnly) Header() http.Header { return h.header }
