//go:build !race

package keys

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"
)

func allocatesNothing[K any](t *testing.T, key K) {
	t.Helper()
	e := encoderOf[K](t)
	if n := testing.AllocsPerRun(100, func() {
		// Both are on the stack, as they are in a hit.
		var buffer [256]byte
		key := key
		if _, err := e.Append(buffer[:0], &key); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%T: %v allocations", key, n)
	}
}

func TestCommonKeysDoNotAllocate(t *testing.T) {
	allocatesNothing(t, "42")
	allocatesNothing(t, strings.Repeat("a", 1000))
	allocatesNothing(t, Secret("token"))
	allocatesNothing(t, 123456)
	allocatesNothing(t, int64(-123456))
	allocatesNothing(t, uint32(123456))
	allocatesNothing(t, repo{"golang", "a&b", 30})
	allocatesNothing(t, repo{Name: strings.Repeat("a", 1000)})
	allocatesNothing(t, url.Values{"q": {"teapot"}, "id": {"1", "2"}})
	allocatesNothing(t, struct {
		Repo  repo
		ID    [16]byte
		Since time.Time
		From  netip.Addr
		Score float64
		Tags  []string
	}{Since: time.Now(), From: netip.IPv6Loopback(), Tags: []string{"a", "b"}})
}
