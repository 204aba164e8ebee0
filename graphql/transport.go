package graphql

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/protect"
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
	if settings.Budget == nil {
		if settings.Budget, err = budget.New(cache, budget.Config{Name: "transport " + settings.Name}); err != nil {
			return nil, fmt.Errorf("graphql: %w", err)
		}
	}
	if settings.Base == nil {
		settings.Base = http.DefaultTransport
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
	r = r.WithContext(c.context(r.Context(), true))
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
		reply, _, err := t.core.fetch(t.paced, r.WithContext(ctx), true)
		return reply, err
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
	r = r.Clone(ctx)
	post(r, c.request(c.plan.document), true)
	if response.Header.Get(headerAgain) == againWhole {
		response, err = t.paced.RoundTrip(r)
	} else {
		var second *reply
		if second, response, err = t.core.fetch(t.paced, r, true); err == nil {
			defer second.body.release()
			if t.core.settleRetry(c, first, second); second.body.err != nil {
				return nil, fmt.Errorf("graphql: the answer could not be read: %w", second.body.err)
			}
			second.fill(response)
		}
	}
	if err == nil {
		markBypass(response.Header, refusalUnchanged)
	}
	return response, err
}

// headerAgain is how base asks for a second call, which must be made above the budget.
// Its value is againWhole if the first answer was too large to hold.
const (
	headerAgain = "Larder-Again"
	againWhole  = "whole"
)

// seenThrough lets a mutation's caller leave, but waits for its answer all the same.
func (t *Transport) seenThrough(r *http.Request, c *call) (*http.Response, error) {
	caller := r.Context()
	if c.unseen == nil || caller.Done() == nil || caller.Err() != nil {
		return t.uncached(r, c)
	}
	ctx, untie, cancel := outlasting(caller)
	r = r.WithContext(ctx)
	r.Cancel = nil //nolint:staticcheck // http.Client closes it at its Timeout, along with the context
	var response *http.Response
	done := make(chan error, 1)
	go func() {
		err := protect.Call(func() (err error) {
			response, err = t.uncached(r, c)
			return err
		})
		untie()
		// Any body but a stream has been read by now. That is the caller's own to end.
		if body, streams := bodyOf(response).(*watchedBody); streams {
			stop := context.AfterFunc(caller, func() { cancel(); body.ended() })
			response.Body = &watchedBody{body, func() { stop(); cancel() }}
		} else {
			cancel()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return response, err
	case <-caller.Done():
		return nil, caller.Err()
	}
}

func (t *Transport) uncached(r *http.Request, c *call) (*http.Response, error) {
	g, ctx := t.core, r.Context()
	if c.way == mutating {
		post(r, c.request(c.sent()), true)
		reply, response, err := g.fetch(t.paced, r, true)
		if err != nil {
			return nil, g.lost(ctx, c, err)
		}
		defer reply.body.release()
		if again := g.settleMutation(ctx, c, reply); reply.body.err != nil {
			return nil, fmt.Errorf("graphql: the mutation has run, but its answer could not be read: %w", reply.body.err)
		} else if !again {
			return reply.fill(response), nil
		}
		r = r.Clone(ctx)
	}
	if r.Body = c.body; c.way != passing {
		post(r, c.request(c.plan.document), c.way == mutating)
	}
	if c.unseen != nil {
		delete(r.Header, "Accept-Encoding")
	}
	response, err := t.paced.RoundTrip(r)
	switch {
	case err != nil:
		return nil, g.lost(ctx, c, err)
	case c.unseen == nil:
	case quota.IsJSON(response.Header):
		body, err := io.ReadAll(response.Body) // as the caller is about to
		if _ = response.Body.Close(); err != nil {
			return nil, g.lost(ctx, c, err)
		}
		g.settleUnseen(ctx, c, response.StatusCode, body)
		response.Body = io.NopCloser(bytes.NewReader(body))
	default:
		status := response.StatusCode
		g.settleUnseen(ctx, c, status, nil)
		// A stream's mutations may run after its head.
		response.Body = &watchedBody{response.Body, sync.OnceFunc(func() { g.settleUnseen(ctx, c, status, nil) })}
	}
	return response, nil
}

func bodyOf(response *http.Response) io.ReadCloser {
	if response == nil {
		return nil
	}
	return response.Body
}

// lost is for a call that has ended in an error, which it returns.
func (g *core) lost(ctx context.Context, c *call, err error) error {
	if !engine.IsHeldBack(err) {
		g.settleUnseen(ctx, c, 0, nil)
	}
	return err
}

// A watchedBody says when it has been read to its end, or closed.
type watchedBody struct {
	io.ReadCloser
	ended func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.ended()
	return b.ReadCloser.Close()
}

// fetch makes a call and reads its response, whose own body it closes.
func (g *core) fetch(through http.RoundTripper, r *http.Request, needed bool) (*reply, *http.Response, error) {
	delete(r.Header, "Accept-Encoding") // net/http then asks for gzip, and undoes it
	response, err := through.RoundTrip(r)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	reply := g.newReply(needed)
	reply.status, reply.header = response.StatusCode, response.Header
	if _, err := io.Copy(&reply.body, response.Body); err != nil && reply.body.err == nil {
		reply.body.release()
		return nil, nil, err
	}
	return reply, response, nil
}

// fill gives a response the reply's body.
func (r *reply) fill(response *http.Response) *http.Response {
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(r.body.data)), int64(len(r.body.data))
	return response
}

func (r *reply) response(to *http.Request) *http.Response {
	return r.fill(&http.Response{
		StatusCode: r.status, Status: strconv.Itoa(r.status) + " " + http.StatusText(r.status), Header: r.header,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: to,
	})
}

// A base is the RoundTripper beneath a Transport's HTTP cache and its budget.
type base struct {
	*core
	next http.RoundTripper
}

func (b *base) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	c := callOf(ctx)
	if c == nil {
		return b.next.RoundTrip(r)
	}
	sent := r.Clone(ctx)
	post(sent, c.request(c.sent()), true)
	reply, response, err := b.fetch(b.next, sent, false)
	if err != nil {
		return nil, err
	}
	defer reply.body.release()
	if delete(reply.header, headerAgain); b.settleQuery(ctx, c, reply) {
		if reply.header.Set(headerAgain, "plain"); reply.body.err != nil {
			reply.header.Set(headerAgain, againWhole)
			reply.setBody(nil)
		}
	}
	return reply.fill(response), nil
}

func (b *base) CloseIdleConnections() {
	if next, ok := b.next.(interface{ CloseIdleConnections() }); ok {
		next.CloseIdleConnections()
	}
}
