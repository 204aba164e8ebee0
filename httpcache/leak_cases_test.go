package httpcache_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
)

// This file holds plans of TestNoLeak that need a rare combination, reduced so that every run has them.

// leakApplication serves a page behind outer middleware that takes the user from a header, and then removes it.
func leakApplication(r *rig, page func(w http.ResponseWriter, q *http.Request, readName func() string)) {
	account := larder.Define(r.cache, "account", larder.Policy{Private: true}, func(ctx context.Context, _ string) (string, error) {
		return leakUserOf(ctx), nil
	})
	r.serve(func(w http.ResponseWriter, q *http.Request) {
		page(w, q, func() string {
			result, _ := account.Get(q.Context(), "name")
			return result.Value
		})
	})
	r.handler = (&leakSite{leakPlan: new(leakPlan)}).signIn(r.handler)
}

func TestGatewayDoesNotKeepASharedPageThatReadUserData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memstore.New(1000)
		app, gateway := newNode(t, setup{memory: usual.memory, pages: true}, shared), newNode(t, usual, shared)
		leakApplication(app, func(w http.ResponseWriter, q *http.Request, readName func() string) {
			larder.SetPolicy(q.Context(), larder.Long)
			io.WriteString(w, readName())
		})
		gateway.serve(leakProxy(app.handler).ServeHTTP)

		gateway.get("/", "X-Sso: ann").is("BYPASS", 200, "ann")
		gateway.get("/", "X-Sso: bob").is("BYPASS", 200, "bob")
	})
}

func TestValidatorDoesNotConfirmAnotherUsersPage(t *testing.T) {
	setup{memory: usual.memory, pages: true}.run(t, func(r *rig) {
		leakApplication(r, func(w http.ResponseWriter, q *http.Request, _ func() string) {
			if !httpcache.NotModified(w, q, "the product's version") {
				io.WriteString(w, leakUserOf(q.Context()))
			}
		})

		r.get("/", "X-Sso: ann").is("BYPASS", 200, "ann")
		r.get("/", "X-Sso: bob").is("BYPASS", 200, "bob")
	})
}

func TestKnownLengthDoesNotExcuseALateReadOfUserData(t *testing.T) {
	for name, header := range map[string][]string{"streamed from a fill": nil, "passed on": {"Cookie: session=ann"}} {
		setup{memory: usual.memory, pages: true}.sub(t, name, func(r *rig) {
			leakApplication(r, func(w http.ResponseWriter, _ *http.Request, readName func() string) {
				respond(w, 200, "Hello ", minute, length(16))
				time.Sleep(2 * streamDelay)
				fmt.Fprintf(w, "%-10s", readName())
			})

			c := r.get("/", append(header, "X-Sso: ann")...)
			advance(2 * streamDelay)
			if _, leave := leaveToShare(c.complete().header); leave || string(c.body) != "Hello ann       " {
				r.Errorf("%q was sent with Cache-Control: %s", c.body, c.header.Get("Cache-Control"))
			}
		})
	}
}

func TestFragmentThatIsNotSharedMakesItsPagePrivate(t *testing.T) {
	rules := []httpcache.Rule{{Path: "/page", Policy: larder.Long, Scope: httpcache.ScopePublic, ESI: true}}
	for name, header := range map[string][]string{"not stored": nil, "stored only to be validated": {`Etag: "ann"`}} {
		setup{memory: usual.memory, Rules: rules}.sub(t, name, func(r *rig) {
			r.serve(func(w http.ResponseWriter, q *http.Request) {
				if q.URL.Path == "/cart" {
					respond(w, 200, q.Header.Get("X-Member"), header...)
				} else {
					respond(w, 200, `<esi:include src="/cart"/>`, "Content-Type: text/html")
				}
			})

			r.get("/page", "X-Member: ann").is("MISS", 200, "ann").has("Cache-Control: private, no-cache")
		})
	}
}
