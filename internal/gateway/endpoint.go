package gateway

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/explain"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/pattern"
)

// An endpoint takes the GraphQL requests from among the others.
//
// It takes every spelling that some server reads as its path, or a mutation could run
// unseen. The origin is still sent the client's spelling, and the key has it, so one
// that this origin does not accept is never answered as if it did.
type endpoint struct {
	path    string // as resolved
	handler http.Handler
	answer  hit.Func
	explain explain.Func

	// madeOf is all that it was made with.
	madeOf  string
	tenancy *engine.Tenancy
}

// newEndpoint returns old, which may be nil, if that is what it would make. The schema
// that it has introspected, its plans and its persisted documents then stay.
func (g *Gateway) newEndpoint(s *setup, old *endpoint) (_ *endpoint, err error) {
	config, settings, to := s.config.graphqlCaching(s.origins)
	// The schema decides which rules apply to an answer, so the whole section names the key space.
	section := config
	section.Schema = nil
	settings.Name += " " + keys.Hash(fmt.Sprintf("%#v %s", section, config.Schema))
	e := &endpoint{path: pattern.Resolved(config.Path), madeOf: fmt.Sprintf("%#v", settings)}
	if old != nil && old.madeOf == e.madeOf {
		return old, nil
	}
	e.tenancy, err = engine.Of(g.cache).Let(func() error {
		middleware, err := graphql.New(g.cache, config, settings)
		if err == nil {
			e.handler, e.answer, e.explain = middleware.Handler(to.proxy), hit.Of(middleware), middleware.Explain
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// before returns a handler that leaves to next what is not for the endpoint.
func (e *endpoint) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.EqualFold(pattern.Resolved(r.URL.Path), e.path):
			next.ServeHTTP(w, r)
		case pattern.Climbs(r.URL.EscapedPath()):
			// An origin that does not resolve it would get the endpoint's headers on another path.
			http.Error(w, `the path reaches the GraphQL endpoint through a "." or ".." segment`, http.StatusBadRequest)
		default:
			e.handler.ServeHTTP(w, r)
		}
	})
}

// isPlainlyFor needs no parsed URL and allocates nothing. The spellings that it does not
// know have no response in the HTTP rules' cache, and so are left to net/http.
func (e *endpoint) isPlainlyFor(r *http.Request) bool {
	p, _, _ := strings.Cut(r.RequestURI, "?")
	return strings.EqualFold(strings.TrimSuffix(p, "/"), e.path)
}

// hitsBefore is before for the hit path.
func (e *endpoint) hitsBefore(next hit.Func) hit.Func {
	return func(r *http.Request, dst []byte) (hit.Response, bool) {
		if e.isPlainlyFor(r) {
			return e.answer(r, dst)
		}
		return next(r, dst)
	}
}
