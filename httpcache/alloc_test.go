//go:build !race

package httpcache_test

import (
	"testing"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/hit"
)

func TestRawHitsUnderRulesDoNotAllocate(t *testing.T) {
	ruled(
		rule{Path: "/auto/{id}", Policy: anHour, Refresh: true},
		rule{Path: "/user", Policy: anHour, Scope: httpcache.ScopeUser},
		rule{Path: "/public", Policy: anHour, Scope: httpcache.ScopePublic, Languages: []string{"en", "de"}, Vary: httpcache.Vary{Cookies: []string{"c"}}},
		rule{Path: "/page", Policy: anHour, Scope: httpcache.ScopePublic, ESI: true},
	).run(t, func(r *rig) {
		r.answer(200, `<esi:include src="/user"/><esi:include src="/public"/>`, plainText)
		header := append([]string{"Cookie: _ga=1; s=2; c=3", "Accept-Language: de-CH,de;q=0.9", "Accept-Encoding: gzip"}, browser...)
		for _, target := range []string{"/auto/1?b=1&utm_x=2&a=3", "/user", "/public", "/page"} {
			r.get(target, header...)
			answer, q, buffer := hit.Of(r.middleware), rawRequest("GET", target, header...), make([]byte, 0, 4096)
			allocations := testing.AllocsPerRun(200, func() {
				response, ok := answer(q, buffer)
				if !ok {
					r.Fatalf("%s is not a hit", target)
				}
				if response.Done != nil {
					response.Done()
				}
			})
			if allocations != 0 {
				r.Errorf("a hit on %s allocates %v times", target, allocations)
			}
		}
	})
}
