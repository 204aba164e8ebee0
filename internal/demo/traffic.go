package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const (
	// The traffic asks only for these products, which leaves the others for a person to find uncached.
	popular = 60
	// maxVisits bounds the requests in flight, should the gateway be kept waiting.
	maxVisits = 64
)

// traffic is a sequence of calls that its seed decides.
type traffic struct {
	gateway, shop string
	random        *rand.Rand
	popularity    *rand.Zipf
}

func newTraffic(gateway, shop string, seed uint64) *traffic {
	random := rand.New(rand.NewPCG(seed, 0))
	return &traffic{gateway: gateway, shop: shop, random: random, popularity: rand.NewZipf(random, 1.3, 2, popular-1)}
}

func (t *traffic) next() call {
	id := 1 + t.popularity.Uint64()
	shopper := http.Header{"Authorization": {"Bearer " + shoppers[t.random.IntN(len(shoppers))]}}
	switch n := t.random.IntN(1000); {
	case n < 540:
		return call{method: http.MethodGet, url: fmt.Sprint(t.gateway, "/products/", id)}
	case n < 660:
		return call{method: http.MethodGet, url: fmt.Sprint(t.gateway, "/stock/", 1+id%8)}
	case n < 780:
		return call{method: http.MethodGet, url: t.gateway + "/cart", header: shopper}
	case n < 850:
		return call{method: http.MethodGet, url: t.gateway + "/offers", header: http.Header{"Cookie": {fmt.Sprintf("visit=%08x", t.random.Uint32())}}}
	case n < 900:
		return t.query(`{"query": "query storeConfig { store { name currency } }"}`)
	case n < 930:
		return t.query(`{"query": "query bestsellers { bestsellers { name price } }"}`)
	case n < 990:
		return t.query(fmt.Sprintf(`{"query": "query productPage($id: ID!) { product(id: $id) { name price } }", "variables": {"id": "%d"}}`, id))
	case n < 992:
		return call{method: http.MethodPost, url: t.gateway + "/cart", header: shopper}
	case n < 994:
		return call{method: http.MethodPost, url: t.gateway + "/checkout", header: shopper}
	default:
		return call{
			method: http.MethodPost, url: fmt.Sprint(t.shop, "/products/", id, "/price"), body: fmt.Sprint("price=", 250+50*t.random.IntN(20)),
			header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		}
	}
}

func (t *traffic) query(body string) call {
	return call{method: http.MethodPost, url: t.gateway + "/graphql", body: body, header: http.Header{"Content-Type": {"application/json"}}}
}

// run makes perSecond calls a second until ctx is done.
func (t *traffic) run(ctx context.Context, client *http.Client, perSecond int) {
	var visits sync.WaitGroup
	defer visits.Wait()
	room := make(chan struct{}, maxVisits)
	for tick := time.Tick(time.Second / time.Duration(perSecond)); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		select {
		case room <- struct{}{}:
			next := t.next()
			visits.Go(func() {
				_ = next.do(ctx, client) // the dashboard shows what came of it
				<-room
			})
		default:
		}
	}
}
