package graphql

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/outbound"
	"github.com/larder-cache/larder/internal/quota"
)

// Transport is an httpcache.Transport that also caches one GraphQL API's queries, apart for each credential.
type Transport struct {
	core *core
	http *httpcache.Transport
	// paced makes the calls that are not cached. Through the HTTP cache, each would invalidate the endpoint's URL.
	paced http.RoundTripper
}

// NewTransport returns a Transport that keeps answers in cache. settings are those of the HTTP cache beneath it.
func NewTransport(cache *larder.Cache, config Config, settings httpcache.TransportConfig) (*Transport, error) {
	g, err := newCore(cache, config, httpcache.Config{MaxObjectSize: settings.MaxObjectSize})
	if err != nil {
		return nil, err
	}
	if err := outbound.Defaults(cache, settings.Name, &settings.Base, &settings.Budget); err != nil {
		return nil, fmt.Errorf("graphql: %w", err)
	}
	t := &Transport{core: g, paced: settings.Budget.Transport(settings.Base)}
	settings.Base, settings.Name = &base{g, settings.Base}, g.storeName(settings.Name)
	t.http, err = httpcache.NewTransport(cache, settings)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Client returns a new client that uses the Transport.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// CloseIdleConnections closes those of the base transport, for the method of that name in http.Client.
func (t *Transport) CloseIdleConnections() { t.http.CloseIdleConnections() }

// UnmatchedOperations is as in Middleware.
func (t *Transport) UnmatchedOperations() []string { return t.core.unmatched() }

func (t *Transport) takes(r *http.Request) bool {
	if r.URL == nil || t.core.config.Path == "" {
		return r.URL != nil && quota.IsGraphQL(r.URL.Path)
	}
	return r.URL.Path == t.core.config.Path
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(original *http.Request) (response *http.Response, err error) {
	if !t.takes(original) {
		// A resolver's context may have the call of the request that it serves.
		return t.http.RoundTrip(original.WithContext(context.WithValue(original.Context(), callKey{}, (*call)(nil))))
	}
	g, r := t.core, original.Clone(original.Context())
	if r.Method == "" {
		r.Method = http.MethodGet
	}
	held := &buffer{engine: g.engine, limit: g.config.MaxBodySize, needed: true}
	defer held.release()
	c, err := g.readCall(r, held, func() introspector { return t.introspector(r.Clone(r.Context())) })
	if r.Body != nil && (err != nil || c.way != passing || (r.Method == http.MethodPost && uploadBoundary(r.Header) == "")) {
		_ = r.Body.Close()
	}
	if err != nil {
		return refusalOf(err, r.Header).response(original), nil
	}
	r = r.WithContext(c.counted(c.context(r.Context(), true), true))
	c.tagPassing(r.Context())
	if outer := engine.TraceOf(r.Context()); outer != nil && c.plan != nil && (c.plan.scope == httpcache.ScopeUser || c.plan.refusal == refusalRule) {
		outer.ReadPrivate(g.plans) // what is built from it must not be kept for everyone either
	}
	if r.URL = &c.url; c.way == querying {
		response, err = t.query(r, c)
	} else if response, err = t.seenThrough(r, c); err == nil {
		markBypass(response.Header, c.refusal)
	}
	if err == nil {
		response.Request = original
	}
	return response, err
}

// introspector asks with the credentials of a request, since an API may give its schema to nobody else.
func (t *Transport) introspector(r *http.Request) introspector {
	return func(ctx context.Context, body []byte) (*reply, error) {
		post(r, body, true)
		var p params
		_ = p.readQuery(r.URL.RawQuery, false) // only for what is not GraphQL's, such as a token
		r.URL.RawQuery = string(p.others)
		r.Header.Set("Accept", "application/json")
		reply := t.core.newReply(true)
		if _, err := reply.fetch(t.paced, r.WithContext(ctx)); err != nil {
			return nil, err
		}
		return reply, nil
	}
}

func (t *Transport) query(r *http.Request, c *call) (*http.Response, error) {
	// If the HTTP cache is bypassed, base would otherwise declare its policy for the caller's page.
	ctx, outer := r.Context(), engine.TraceOf(r.Context())
	trace := t.core.engine.Observe(outer)
	if outer != nil {
		defer outer.Adopt(trace)
	}
	// The HTTP cache keys a POST on its body, which base replaces.
	post(r, c.appendAnswerKey(nil, c.plan, ""), true)
	response, err := t.http.RoundTrip(r.WithContext(httpcache.WithReadOnly(engine.WithTrace(ctx, trace))))
	if err != nil || response.Header[headerAgain] == nil {
		return response, err
	}
	first := t.core.newReply(false)
	defer first.body.release()
	_, _ = io.Copy(&first.body, response.Body) // it is in memory
	_ = response.Body.Close()
	if response.Header.Get(headerAgain) == againWhole {
		first.body.err = errTooLarge
	}
	again := func() *http.Request {
		r := r.Clone(ctx)
		post(r, c.request(c.plan.document), true)
		return r
	}
	second, err := t.core.retry(c, first, func(into *reply) (err error) {
		response, err = into.fetch(t.paced, again())
		return err
	})
	if second != nil {
		defer second.body.release()
		second.fill(response)
	} else if err == nil {
		response, err = t.paced.RoundTrip(again())
	}
	if err != nil {
		return nil, err
	}
	markBypass(response.Header, refusalUnchanged)
	return response, nil
}

// headerAgain is how base asks for a second call, which must be made above the budget.
// Its value is againWhole if the first answer was too large to hold.
const (
	headerAgain = "Larder-Again"
	againWhole  = "whole"
)
