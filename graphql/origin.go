package graphql

import (
	"context"
	"maps"
	"net/http"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/internal/quota"
	"github.com/larder-cache/larder/internal/router"
	"github.com/larder-cache/larder/internal/urltag"
)

// An origin is the handler beneath a Middleware's HTTP cache. It turns that cache's GET back into GraphQL.
type origin struct {
	*core
	next http.Handler
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	c := callOf(ctx)
	refuse(ctx, c.refusal)
	c.tagPassing(ctx)
	switch c.way {
	case querying:
		o.query(w, r, c)
	case mutating:
		o.mutate(w, r, c)
	case expanding:
		o.pass(w, c.posting(ctx, r, c.plan.document), c)
	case passing:
		r = c.restored(ctx, r)
		r.Method, r.Body = c.method, c.body
		o.pass(w, r, c)
	}
}

// restored returns a copy of the HTTP cache's request, for the endpoint's own URL.
func (c *call) restored(ctx context.Context, r *http.Request) *http.Request {
	r = r.WithContext(ctx)
	r.URL, r.RequestURI, r.Header, r.Form = new(c.url), c.url.RequestURI(), maps.Clone(r.Header), nil
	return r
}

func (c *call) posting(ctx context.Context, r *http.Request, document string) *http.Request {
	r = c.restored(ctx, r)
	post(r, c.request(document), c.way != expanding)
	return r
}

// ask sends a document, and records the response.
func (o *origin) ask(ctx context.Context, r *http.Request, c *call, document string, into *reply) {
	r = c.posting(ctx, r, document)
	if delete(r.Header, "Accept-Encoding"); o.proxy {
		r.Header["Accept-Encoding"] = []string{"gzip"}
	}
	w := &recorder{reply: into}
	defer func() {
		// A proxy panics when its write fails.
		if into.body.err != nil {
			_ = recover()
		}
	}()
	o.next.ServeHTTP(w, r)
	w.finish()
}

func (o *origin) query(w http.ResponseWriter, r *http.Request, c *call) {
	ctx, answer := r.Context(), o.newReply(false)
	defer answer.body.release()
	later := router.Fork(ctx)
	o.ask(ctx, r, c, c.sent(), answer)
	if o.settleQuery(ctx, c, answer) {
		answer, _ = o.retry(c, answer, func(into *reply) error {
			o.ask(router.Fork(later), r, c, c.plan.document, into)
			return nil // a handler's failure is in its answer
		})
		if answer == nil {
			o.next.ServeHTTP(w, c.posting(later, r, c.plan.document))
			return
		}
		defer answer.body.release()
	}
	trace := engine.TraceOf(ctx)
	if trace.Declared().Refusal != "" && !trace.IsHeldBack() && quota.IsThrottled(answer.body.data) {
		trace.HoldBack(pace.Counted(0, nil), pace.Read) // as a budget would have, so that a stale answer stands in
	}
	if c.plan.scope == "" { // a scope keys on it; servers choose the media type by it without saying so
		answer.header.Add("Vary", "Accept")
	}
	larder.Tag(ctx, urltag.For("", c.url.EscapedPath()))
	answer.write(w)
}

func (o *origin) mutate(w http.ResponseWriter, r *http.Request, c *call) {
	// It is seen to its end even if the client leaves, since only its answer says what it has changed.
	ctx, untie, cancel := outlasting(r.Context())
	defer cancel()
	defer untie()
	reply, returned := o.newReply(true), false
	defer func() {
		if reply.body.release(); !returned {
			o.settleUnseen(ctx, c, reply.status, nil)
		}
	}()
	second := router.Fork(ctx)
	o.ask(ctx, r, c, c.sent(), reply)
	switch returned = true; {
	case o.settleMutation(ctx, c, reply):
		o.pass(w, c.posting(second, r, c.plan.document), c)
	case reply.body.err != nil:
		http.Error(w, "the mutation has run, but its answer could not be read: "+reply.body.err.Error(), http.StatusBadGateway)
	default:
		reply.write(w)
	}
}

// pass leaves a response as it is. If the request may hold a mutation, the invalidation comes before it.
func (o *origin) pass(w http.ResponseWriter, r *http.Request, c *call) {
	if c.unseen == nil {
		o.next.ServeHTTP(w, r)
		return
	}
	delete(r.Header, "Accept-Encoding")
	ctx, untie, cancel := outlasting(r.Context())
	defer cancel()
	defer untie()
	held := &recorder{reply: o.newReply(true), client: w, begun: func(status int) { o.settleUnseen(ctx, c, status, nil) }}
	returned := false
	defer func() {
		// A stream's mutations may have run after its head.
		if held.body.release(); !returned || held.streaming {
			o.settleUnseen(ctx, c, held.status, nil)
		}
	}()
	o.next.ServeHTTP(held, r.WithContext(ctx))
	held.finish()
	if returned = true; !held.streaming {
		o.settleUnseen(ctx, c, held.status, held.body.data)
		held.write(w)
	}
}
