package browsertest

import (
	"strings"
	"testing"
)

// goShopping takes two shoppers through a shop that is cached at url.
func goShopping(t *testing.T, s *shop, url string, invalidate func(tag string)) {
	ann, bob := newBrowser(t), newBrowser(t)
	// A link, and never a reload, which would ask the server whatever the browser had been told.
	visit := func(b *browser) view {
		t.Helper()
		b.open(url)
		return b.click("#kettle")
	}
	add := func(b *browser, colour string) view {
		t.Helper()
		b.click("#" + colour)
		return b.click("#kettle")
	}
	sees := func(v view, label, price, cart string) {
		t.Helper()
		if got := v.header.Get("X-Cache"); got != label || v.Price != price || v.Cart != cart || v.Navigation != "navigate" {
			t.Errorf("got %s with %s and %s (%s), want %s with %s and %s", got, v.Price, v.Cart, v.Navigation, label, price, cart)
		}
		if control := v.header.Get("Cache-Control"); !strings.HasPrefix(control, "private") {
			t.Errorf("a page with a cart has Cache-Control: %s", control)
		}
	}
	gzipped := func(v view) {
		t.Helper()
		if coding := v.header.Get("Content-Encoding"); coding != "gzip" || v.Encoded == 0 || v.Encoded > v.Decoded/4 {
			t.Errorf("%d bytes came as %d, with Content-Encoding: %s", v.Decoded, v.Encoded, coding)
		}
	}
	rendered := func(pages, carts int64) {
		t.Helper()
		if p, c := s.pagesRendered.Load(), s.cartsRendered.Load(); p != pages || c != carts {
			t.Errorf("the shop has rendered %d pages and %d carts, want %d and %d", p, c, pages, carts)
		}
	}

	first, second := visit(ann), visit(bob)
	sees(first, "MISS", "€20", "[]")
	sees(second, "HIT", "€20", "[]")
	gzipped(first)
	gzipped(second)
	rendered(1, 2)

	sees(add(ann, "red"), "HIT", "€20", "[red]")
	sees(visit(bob), "HIT", "€20", "[]")
	sees(add(bob, "blue"), "HIT", "€20", "[blue]")
	sees(add(bob, "blue"), "HIT", "€20", "[blue blue]")
	sees(visit(ann), "HIT", "€20", "[red]")
	carts := s.cartsRendered.Load()

	// Both carts are cached by now, and the old price stays until it is invalidated.
	s.price.Store(15)
	sees(visit(ann), "HIT", "€20", "[red]")
	sees(visit(bob), "HIT", "€20", "[blue blue]")
	rendered(1, carts)

	invalidate("product:kettle")
	first, second = visit(bob), visit(ann)
	sees(first, "MISS", "€15", "[blue blue]")
	sees(second, "HIT", "€15", "[red]")
	gzipped(first)
	gzipped(second)
	rendered(2, carts)
}
