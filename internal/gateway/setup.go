package gateway

import (
	"crypto/tls"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/hit"
)

// A setup is all that a reload replaces. It never changes, and a request keeps the one that it began with.
type setup struct {
	config *Config
	// number counts the setups before it.
	number  int
	origins []*origin // the main one first

	middleware *httpcache.Middleware
	tenancy    *engine.Tenancy
	endpoint   *endpoint // nil without a graphql section

	front       *front
	handler     http.Handler
	answer      hit.Func
	certificate *tls.Certificate // nil if TLS is off
	site, admin http.Handler
	explainer   explainer
}

// newSetup takes a configuration that has passed Check. It changes nothing that old, which is empty at the start, uses.
func (g *Gateway) newSetup(config *Config, old *setup) (_ *setup, err error) {
	s := &setup{config: config, number: old.number + 1}
	defer func() {
		if err != nil {
			s.giveWayTo(old)
		}
	}()
	if s.certificate, err = config.certificate(); err != nil {
		return nil, err
	}
	s.origins, _ = config.origins()
	for _, o := range s.origins {
		if err := g.connect(o, config); err != nil {
			return nil, err
		}
	}
	s.tenancy, err = engine.Of(g.cache).Let(func() (err error) {
		s.middleware, err = httpcache.New(g.cache, config.caching(s.origins))
		return err
	})
	if err != nil {
		return nil, err
	}

	confined := slices.ContainsFunc(s.origins, func(o *origin) bool { return o.proxy.basePath != "" })
	s.front = &front{config: config, confined: confined, next: s.middleware.Handler(s.origins[0].proxy)}
	s.answer, s.site = hit.Of(s.middleware), s.newSite()
	if config.file.graphql != nil {
		if s.endpoint, err = g.newEndpoint(s, old.endpoint); err != nil {
			return nil, err
		}
		s.front.next, s.answer = s.endpoint.before(s.front.next), s.endpoint.hitsBefore(s.answer)
	}
	hooks, err := g.newWebhooks(s)
	if err != nil {
		return nil, err
	}
	s.handler, s.answer = hooks.before(s.front), hooks.hitsBefore(s.answer)
	s.explainer = explainer{front: s.front, hooks: hooks, endpoint: s.endpoint, pages: s.middleware.Explain}
	if s.admin = old.admin; config.Admin != "off" && (s.admin == nil || config.AdminToken != old.config.AdminToken) {
		s.admin = g.newAdmin(config)
	}
	return s, nil
}

func (g *Gateway) use(s *setup) {
	g.current.Store(s)
	engine.Of(g.cache).DescribeDeploy(s.config.Deploy)
}

// giveWayTo frees what only s has.
func (s *setup) giveWayTo(other *setup) {
	if s.tenancy != nil {
		s.tenancy.End()
	}
	if s.endpoint != nil && s.endpoint != other.endpoint {
		s.endpoint.tenancy.End()
	}
}

// hits returns the hit path of one connection. It keeps no setup, which an idle connection would then hold in memory.
func hits(current *atomic.Pointer[setup], remoteAddr string) hit.Func {
	var from peer
	number := -1
	return func(r *http.Request, dst []byte) (hit.Response, bool) {
		s := current.Load()
		if s.number != number { // the trusted proxies may be others
			from, number = s.front.peerAt(remoteAddr), s.number
		}
		// It needs no limits: a GET that breaks one has no stored response, and a POST that does is not offered.
		from.forward(r.Header)
		return s.answer(r, dst)
	}
}

// takesPost reports whether a POST may be a hit.
func (s *setup) takesPost(r *http.Request) bool {
	return s.endpoint != nil && s.endpoint.isPlainlyFor(r) && !s.front.isTooLarge(r)
}
