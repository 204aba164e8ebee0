//go:build !race

package gateway

import (
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder/internal/hit"
)

func TestForwardingAHitAllocatesNothing(t *testing.T) {
	f := &front{config: &Config{TrustedProxies: []Network{{netip.MustParsePrefix("192.0.2.1/32")}}}}
	for remote, want := range map[string]string{"192.0.2.1:1": "192.0.2.9, 192.0.2.1", "192.0.2.2:1": "192.0.2.2"} {
		var current atomic.Pointer[setup]
		current.Store(&setup{front: f, answer: func(r *http.Request, _ []byte) (hit.Response, bool) {
			return hit.Response{}, r.Header["X-Forwarded-For"][0] == want
		}})
		answer := hits(&current, remote)
		r, earlier := &http.Request{Header: http.Header{"Accept": {"*/*"}}}, []string{"192.0.2.9"}
		allocations := testing.AllocsPerRun(100, func() {
			r.Header["X-Forwarded-For"] = earlier
			if _, ok := answer(r, nil); !ok {
				t.Fatalf("X-Forwarded-For is %q; want %q", r.Header["X-Forwarded-For"], want)
			}
		})
		if allocations != 0 {
			t.Errorf("a hit from %s makes %v allocations", remote, allocations)
		}
	}
}
