package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

var saleLength = flag.Duration("sale", 0, "how long the flash sale goes on after each shopper's first visit")

// Nobody has read the sale's products before. There are more of them than the backend allows calls.
const (
	shoppers        = 50
	firstHot, hot   = 100, 5
	firstCold, cold = firstHot + hot, 200
)

// A sale counts what its shoppers got.
type sale struct {
	*rig
	mu  sync.Mutex
	got map[string]int
}

func (r *rig) testSale() {
	s := &sale{rig: r, got: map[string]int{}}
	ends := time.Now().Add(*saleLength)
	var everyone, opening sync.WaitGroup
	opening.Add(shoppers)
	for shopper := range shoppers {
		everyone.Go(func() {
			s.view("hot", firstHot+shopper%hot)
			opening.Done()
			opening.Wait()
			for id := firstCold + shopper; id < firstCold+cold; id += shoppers {
				s.view("other", id)
				s.view("hot", firstHot+id%hot)
			}
			s.count("cart", r.addToCart("ann", firstHot+shopper%hot))
			for time.Now().Before(ends) {
				time.Sleep(rand.N(time.Second))
				s.view("other", firstCold+rand.N(cold))
				if s.view("hot", firstHot+rand.N(hot)); rand.N(100) == 0 {
					s.count("cart", r.addToCart("bob", firstHot))
				}
			}
		})
	}
	prices := map[int]int{}
	opening.Wait()
	for i := 0; i < hot || time.Now().Before(ends); i++ {
		if i >= hot {
			time.Sleep(time.Second)
		}
		id := firstHot + i%hot
		prices[id] = 1001 + i
		s.change(id, prices[id])
	}
	everyone.Wait()
	// The quota is used up, unless the sale was long, so only the webhook can bring this price.
	prices[firstHot] = 1
	loads := fmt.Sprint("GET /products/", firstHot)
	before := s.calls()[loads]
	s.change(firstHot, 1)
	if got := s.query(s.gateway, "", priceOf(firstHot)); s.calls()[loads] == before {
		s.expect(got, "STALE", priced(1))
	}
	for id, price := range prices {
		s.shown(id, price)
	}
	s.judge()
}

func (s *sale) view(kind string, id int) { s.count(kind, s.query(s.front, "", priceOf(id))) }

func (s *sale) count(kind string, got reply) {
	outcome := "served"
	switch {
	case got.status == http.StatusOK && strings.Contains(got.body, "THROTTLED"):
		outcome = "told to retry"
	case got.status == http.StatusTooManyRequests && got.header.Get("Retry-After") != "":
		outcome = "told to retry by the gateway" // that query was refused a moment ago
	case got.status != http.StatusOK || !strings.Contains(got.body, `"price"`):
		outcome = fmt.Sprint("failed with ", got.status)
		s.t.Errorf("a shopper got %v", got)
	case got.header.Get("X-Cache") == "STALE":
		outcome = "served, marked stale"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got[kind+" "+outcome]++
}

func (s *sale) change(id, price int) {
	s.setPrice(id, price)
	s.expect(s.query(s.gateway, "", priceOf(id)), "", priced(price))
}

// shown waits until a price has come through Varnish.
func (s *sale) shown(id, price int) {
	testserver.Await(s.t, "the new price", func() error {
		if got := s.query(s.front, "", priceOf(id)); got.body != priced(price) {
			return errors.New(got.String())
		}
		return nil
	})
}

func (s *sale) judge() {
	calls, served := s.calls(), 0
	for name, n := range calls {
		if name != "429" {
			served += n
		}
	}
	var outcomes []string
	for _, outcome := range slices.Sorted(maps.Keys(s.got)) {
		outcomes = append(outcomes, fmt.Sprint(s.got[outcome], " ", outcome))
	}
	s.t.Logf("MEASURED flash sale: the backend served %d calls and refused %d; shoppers: %s", served, calls["429"], strings.Join(outcomes, "; "))

	if calls["429"] > 0 {
		s.t.Errorf("the backend answered %d calls with 429", calls["429"])
	}
	if served < 140 {
		s.t.Errorf("only %d of the quota's 150 calls were used", served)
	}
	if n := s.got["hot told to retry"] + s.got["hot told to retry by the gateway"]; n > 0 {
		s.t.Errorf("%d views of a product that had been loaded were turned away", n)
	}
	if s.got["cart served"]+s.got["cart served, marked stale"] == 0 {
		s.t.Error("browsing left no calls for carts")
	}
}
