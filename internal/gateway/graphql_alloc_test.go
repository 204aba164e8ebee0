//go:build !race

package gateway_test

import (
	"bytes"
	"testing"
)

func TestGraphQLHitAllocatesNothing(t *testing.T) {
	g := startShop(t, serveOrigin(t, http1, shop("")).URL)
	register, ways := waysToAsk()
	c, want, response := g.dial(), []byte(productNamed("product", 0)), make([]byte, 4<<10)
	c.ask(register).is("MISS", string(want))
	for way, text := range ways {
		c.ask(text).is("HIT", string(want))
		request := []byte(text)
		allocations := testing.AllocsPerRun(200, func() {
			_, err := c.Write(request)
			for n, m := 0, 0; err == nil && !bytes.HasSuffix(response[:n], want); n += m {
				m, err = c.Read(response[n:])
			}
			must(t, err)
		})
		equal(t, "the count of allocations for a "+way, allocations, 0)
	}
}
