package browsertest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/reasons"
)

func TestDashboard(t *testing.T) {
	b := newBrowser(t)
	for _, c := range []struct {
		name string
		test func(*testing.T, *browser)
	}{
		{"token, under a prefix", testToken},
		{"hostile traffic", testHostileTraffic},
		{"hostile statistics", testHostileStatistics},
		{"figures, outage and restart", testFigures},
		{"light and dark", testColourSchemes},
		{"tables by keyboard", testTablesByKeyboard},
		{"invalidating by keyboard", testInvalidatingByKeyboard},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, b) })
	}
}

func testToken(t *testing.T, b *browser) {
	const token = "sésame"
	api := http.StripPrefix("/ops/cache", admin.Handler(newCache(t), admin.Config{Token: token}))
	p := b.visit(t, api, "/ops/cache", "/ops/cache")
	p.sees("#unlock", "needs its admin token")
	p.sees("#board", "(hidden)")
	p.focusIsOn("#token")
	p.press("wrong", kb.Enter)
	p.sees("#unlock", "That token was refused.")

	p.fill("#token", token)
	p.press(kb.Enter)
	p.sees("#board", "Hit ratio – of 0 reads", "Waiting for reads.", "Nothing has been read.", "No CDN is configured.", "this one")
	p.sees("#unlock", "(hidden)")
	p.focusIsOn("#board")
	if kept := p.eval(`[location.href, document.cookie, JSON.stringify(localStorage), document.querySelector("#token").value]`); !strings.HasSuffix(kept, "/ops/cache/,,{},") {
		t.Errorf("the address, cookies, local storage and field hold %s", kept)
	}
	p.fill("#explain-url", "/a")
	p.click("#explain-form button")
	p.sees("#explain-result", "Not explained: there is no HTTP cache to ask")

	p.do(chromedp.Reload())
	p.sees("#state", "Live")
	p.click("#lock")
	p.sees("#state", "Locked")
	p.until("sessionStorage.length", "0")
}

func testHostileTraffic(t *testing.T, b *browser) {
	cache := newCache(t)
	route, tag := "/"+hostile("route"), hostile("tag")
	url := route + "?q=" + hostile("url")
	middleware, err := httpcache.New(cache, httpcache.Config{Rules: []httpcache.Rule{
		{Path: route, Policy: larder.Long, Scope: httpcache.ScopePublic},
	}})
	must(t, err)
	site := middleware.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Tag", tag) }))
	expect := func(want string) {
		t.Helper()
		w := httptest.NewRecorder()
		site.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
		if got := w.Header().Get("X-Cache"); got != want {
			t.Fatalf("the page is a %s, not a %s", got, want)
		}
	}
	expect("MISS")
	expect("HIT")
	p := b.visit(t, admin.Handler(cache, admin.Config{URLTags: middleware.URLTags, Explain: middleware.Explain}), "/", "/")
	p.sees("#traffic-table", route+" 2 50%")

	p.fill("#explain-url", "http://example.com"+url)
	p.click("#explain-form button")
	p.sees("#explain-result", "HIT", route, tag)

	p.fill("#invalidate-items", tag)
	p.click("[value=invalidate]")
	p.sees("#invalidate-result", "Invalidated 1 tag.")
	p.sees("#recent", "<marquee>tag")
	expect("MISS")

	p.click("[value=urls]")
	p.fill("#invalidate-items", "http://example.com"+url+"\n\n/other\n")
	p.click("[value=invalidate]")
	p.sees("#invalidate-result", "Invalidated 2 URLs.")
	expect("MISS")
	p.fill("#invalidate-items", hostile("neither a URL nor a path"))
	p.click("[value=invalidate]")
	p.sees("#invalidate-result", "Refused: urls[0]")

	p.fill("[name=headers]", "no colon")
	p.click("#explain-form button")
	p.sees("#explain-result", "Write each header as Name: value.")
	p.fill("[name=headers]", "Upgrade: websocket\nConnection: upgrade")
	p.click("#explain-form button")
	_, fix := reasons.Of("upgrade")
	p.sees("#explain-result", "BYPASS: upgrade", fix)
	p.isInert()
}

func testTablesByKeyboard(t *testing.T, b *browser) {
	const rows = `[...document.querySelectorAll("[data-row]")].map(e => e.dataset.row)`
	var logins atomic.Int64
	p := b.visit(t, newScript(t, larder.Survey{}, func(n int64) larder.Stats {
		stats := steady(n)
		login := stats.Routes["/login"]
		login.Bypasses += logins.Load()
		stats.Routes["/login"] = login
		return stats
	}), "/", "/")
	p.until(rows, "/products/{id},/login")
	p.tabTo(`[href="#traffic"]`)
	p.press(kb.Enter)
	p.tabTo(`[data-row="/login"]`)
	p.press(kb.Enter)
	sentence, _ := reasons.Of("set-cookie")
	p.sees("#reasons-table", "set-cookie 7 100% "+sentence)

	// The focus stays with a row that moves.
	logins.Store(1e9)
	p.until(rows, "/login,/products/{id}")
	p.focusIsOn(`[data-row="/login"]`)

	p.do(chromedp.Focus(chromedp.CSS("[data-view=operations]")))
	p.tabTo(`[data-sort="Hit ratio"]`)
	p.press(kb.Enter)
	p.until(rows, "/products/{id},/login")
	p.press(kb.Enter)
	p.until(rows, "/login,/products/{id}")
	p.focusIsOn(`[aria-sort=ascending] > [data-sort="Hit ratio"]`)
}

func testInvalidatingByKeyboard(t *testing.T, b *browser) {
	cache := newCache(t)
	load := func(context.Context, int) (int, error) { return 1, nil }
	cart := larder.Define(cache, "cart", larder.Policy{MaxAge: time.Hour, Private: true}, load)
	menu := larder.Define(cache, "menu", larder.Long, load)
	expect := func(query *larder.Query[int, int], want larder.Status) {
		t.Helper()
		result, err := query.Get(larder.WithUser(t.Context(), "al"), 0)
		if err != nil || result.Status != want {
			t.Fatalf("the read is a %v, not a %v: %v", result.Status, want, err)
		}
	}
	expect(cart, larder.Miss)
	expect(menu, larder.Miss)
	p := b.visit(t, admin.Handler(cache, admin.Config{}), "/", "/")
	p.sees("#traffic-table", "cart", "menu")

	p.tabTo(`[href="#invalidate"]`)
	p.press(kb.Enter, kb.Tab, kb.ArrowRight, kb.ArrowRight, kb.Tab, "al", kb.Tab, kb.Enter)
	p.sees("#invalidate-result", "Invalidated 1 user.")
	expect(cart, larder.Miss)
	expect(menu, larder.Hit)

	p.do(chromedp.Focus(chromedp.CSS("[value=users]")))
	p.fill("#invalidate-items", "menu")
	p.press(kb.ArrowRight, kb.Tab, kb.Tab, kb.Tab, kb.Enter)
	p.sees("#invalidate-result", "Expired 1 query.")
	expect(menu, larder.Stale)

	// Everything needs a second, deliberate answer: Enter again declines, as Escape does.
	p.do(chromedp.Focus(chromedp.CSS("[value=queries]")))
	p.press(kb.ArrowRight, kb.Tab)
	answer := func(keys ...string) {
		t.Helper()
		p.focusIsOn("[value=invalidate]")
		p.press(kb.Enter)
		p.sees("#confirm", "Invalidate everything?")
		p.press(keys...)
		p.until(`document.querySelector("#invalidate-form").ariaBusy`, "null")
	}
	answer(kb.Enter)
	expect(cart, larder.Hit)
	answer(kb.Tab, kb.Enter)
	p.sees("#invalidate-result", "Invalidated everything.")
	expect(cart, larder.Miss)
	answer(kb.Escape)
	expect(cart, larder.Hit)
}
