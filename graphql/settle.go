package graphql

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
	"github.com/larder-cache/larder/internal/quota"
)

// This file acts on what the origin has answered.

// refuse keeps the response from being stored, and leaves a stored one as it is.
func refuse(ctx context.Context, why string) {
	engine.TraceOf(ctx).Declare(engine.Declaration{Refusal: why})
}

// settleQuery tells the HTTP cache what to do with a query's answer. It reports
// whether the origin must be asked again, with the client's own document.
func (g *core) settleQuery(ctx context.Context, c *call, r *reply) (again bool) {
	answer, ok := r.read(c.plan, c.plain)
	// What was added may be what the origin refused, by its cost or for not being on a list.
	refused := ok && answer.HasErrors && !answer.HasData && !judge(http.StatusBadRequest, answer.Body).ran && !quota.IsThrottled(answer.Body) &&
		(r.status == http.StatusOK || r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity)
	if again = r.body.err != nil || (c.sent() != c.plan.document && (answer.Disturbed || refused)); again || !ok {
		answer = *unread
	}
	// Whatever becomes of it here, a page or a value around it may keep it.
	tags, complete := c.queryTags(&answer)
	switch larder.Tag(ctx, tags...); {
	case again || (c.plain && !g.config.Verbatim):
		refuse(ctx, refusalUnchanged)
	case r.status != http.StatusOK || !answer.HasData || answer.HasErrors || !complete:
		refuse(ctx, refusalErrors)
	default:
		declare(engine.TraceOf(ctx), c.plan, answer.Hint, r.header)
	}
	return again
}

// plainFor is how long the additions are left out of a document once they have been refused.
const plainFor = time.Minute

// retry is for a query that settleQuery wants asked again. ask sends the client's own document, and retry returns its
// answer, to be released. That is nil if either answer is too large to hold: the caller must then let one pass through.
func (g *core) retry(c *call, first *reply, ask func(into *reply) error) (answer *reply, _ error) {
	if first.body.err != nil {
		return nil, nil
	}
	second := g.newReply(false)
	defer func() {
		if answer == nil { // also if a handler has panicked
			second.body.release()
		}
	}()
	if err := ask(second); err != nil {
		return nil, err
	}
	// If only the client's document is accepted, the next requests are spared the first call.
	if read, _ := second.read(c.plan, true); read.HasData && !judge(http.StatusBadRequest, first.body.data).ran {
		c.plan.plainUntil.Store(int64(g.engine.Now() + plainFor))
		g.engine.WarnOnce(g.plans, "", time.Hour, "larder: the origin refused a GraphQL document for the __typename and id fields that were added, "+
			"so it is not cached; raise the origin's limits, or set verbatim", "operation", c.plan.Name)
	}
	if second.body.err != nil {
		return nil, nil
	}
	return second, nil
}

// declare gives an answer its policy, which its hints and its resolvers may tighten.
func declare(trace *engine.Trace, p *plan, hint gqldoc.Hint, h http.Header) {
	policy, private := p.policy, hint.Private
	if resolvers, _ := trace.Declared().Policy.(*larder.Policy); resolvers != nil {
		policy, private = tighten(policy, *resolvers), private || resolvers.Private
	}
	if hint.Capped {
		policy = shorten(policy, hint.Ceiling)
	}
	if !p.covered && hint.MaxAge > 0 && h["Cache-Control"] == nil {
		// As a header and without public, so that it is shared no further than one that the origin had written.
		h.Set("Cache-Control", "max-age="+strconv.Itoa(int(hint.MaxAge.Seconds())))
	}
	if private && p.scope != httpcache.ScopeUser {
		h.Add("Cache-Control", "private")
	}
	d := engine.Declaration{Ceiling: !p.covered}
	if policy != nil {
		// A rule that is stricter than the one that gave them is so for every layer.
		d.Policy, d.Browser, d.Edge, d.Ceiling = policy, min(p.browser, policy.MaxAge), min(p.edge, policy.MaxAge), d.Ceiling && !policy.NoStore
	}
	trace.Declare(d)
}

// settleMutation invalidates what a mutation has changed. It reports whether
// it has not run, and is to be sent again as the client wrote it.
func (g *core) settleMutation(ctx context.Context, c *call, r *reply) (again bool) {
	answer, ok := r.read(c.plan, c.plain)
	v := verdict{ran: answer.HasData}
	if ok && (answer.HasErrors || !answer.HasData) {
		v = judge(r.status, answer.Body)
	}
	switch {
	case !ok || (!v.ran && wasLost(r.status)):
		g.settleUnseen(ctx, c, r.status, nil)
	case !v.ran:
		// Sent again only if it was refused for its document for certain, or it could run twice.
		return v.invalid && c.sent() != c.plan.document
	case answer.Disturbed || answer.Plain || v.hides || (!answer.HasData && len(c.plan.Roots) > 1):
		g.invalidate(ctx, append(c.plan.mutationTags(c.variables, &answer), c.unseen...))
	default:
		g.invalidate(ctx, c.plan.mutationTags(c.variables, &answer))
	}
	return false
}

// settleUnseen is for a mutation whose entities are not known. body is nil unless it is JSON and whole.
func (g *core) settleUnseen(ctx context.Context, c *call, status int, body []byte) {
	switch {
	case len(c.unseen) == 0:
	case (body != nil && judge(status, body).ran) || (body == nil && status/100 == 2):
		g.invalidate(ctx, c.unseen)
	case wasLost(status):
		// Only expired, so that there is still something to stand in if the origin is down.
		_ = g.cache.Expire(context.WithoutCancel(ctx), c.unseen...)
	}
}

func (g *core) invalidate(ctx context.Context, tags []string) {
	// The write has happened, so its answer goes out regardless. A node that is cut off sends the marks later.
	_ = g.cache.Invalidate(context.WithoutCancel(ctx), tags...)
}

// mutationGrace is how long a mutation is waited for once its caller has left. Only its end says when to invalidate.
const mutationGrace = time.Minute

// outlasting returns a context that ends that long after ctx does, or when cancel is called. untie keeps ctx from ending it.
func outlasting(ctx context.Context) (_ context.Context, untie func() bool, cancel func()) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	untie = context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(mutationGrace, cancel)
		context.AfterFunc(lasting, func() { timer.Stop() })
	})
	return lasting, untie, cancel
}
