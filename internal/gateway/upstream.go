package gateway

import (
	"cmp"
	"slices"

	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

// An upstream is what outlives a reload of an origin: its connections, and its budget with what has been spent and learned.
type upstream struct {
	proxy  *proxy // the latest
	budget *budget.Budget
	// limits are those that it began with.
	limits Limits
}

func (g *Gateway) upstreamOf(o *origin) *upstream {
	if i := slices.IndexFunc(g.upstreams, func(u *upstream) bool { return sameOrigin(u.proxy.origin, o.url) }); i >= 0 {
		return g.upstreams[i]
	}
	return nil
}

func (o *origin) ownLimits() Limits { return *cmp.Or(o.limits, new(Limits)) }

// connect gives an origin its proxy.
func (g *Gateway) connect(o *origin, config *Config) error {
	u := g.upstreamOf(o)
	if u == nil {
		l := o.ownLimits()
		limits, err := budget.New(g.cache, budget.Config{
			// The name is its key in a store, which other gateways must find however they spell the URL.
			Name: "gateway " + canonical(o.url), Requests: l.BudgetRequests, Per: l.BudgetPer, Concurrency: l.BudgetConcurrency,
			PerCredential: l.BudgetPerCredential, Shared: l.BudgetShared, Visitors: true,
		})
		if err != nil {
			return err
		}
		u = &upstream{proxy: newProxy(o.url, config, g.log), budget: limits, limits: l}
		u.proxy.reverse.Transport = limits.Transport(u.proxy.transport)
		g.upstreams = append(g.upstreams, u)
	} else if old := u.proxy; old.origin.String() != o.url.String() || old.preserveHost != config.PreserveHost {
		u.proxy = newProxy(o.url, config, g.log)
		u.proxy.transport, u.proxy.reverse.Transport = old.transport, old.reverse.Transport
	}
	o.proxy = u.proxy
	return nil
}

// tuneUpstreams sets the limits of the origins in use, and lets the others go. One stays
// while its budget has anything to remember, or to remove it and put it back would refill that.
func (g *Gateway) tuneUpstreams(origins []*origin) {
	used := map[*upstream]bool{}
	for _, o := range origins {
		u, l := g.upstreamOf(o), o.ownLimits()
		used[u] = true
		pace.Of(u.budget).SetLimits(pace.Limits{Requests: l.BudgetRequests, Per: l.BudgetPer, Concurrency: l.BudgetConcurrency})
		// Under another way of counting, every count would begin again.
		if l.BudgetPerCredential != u.limits.BudgetPerCredential || l.BudgetShared != u.limits.BudgetShared {
			g.log.Warn(needsRestart, "settings", "budget.per_credential, budget.shared", "origin", u.proxy.site())
		}
	}
	g.upstreams = slices.DeleteFunc(g.upstreams, func(u *upstream) bool {
		if used[u] {
			return false
		}
		u.proxy.transport.CloseIdleConnections()
		pacer := pace.Of(u.budget)
		idle := pacer.Idle()
		if idle {
			engine.Of(g.cache).ForgetPacer(pacer)
		}
		return idle
	})
}
