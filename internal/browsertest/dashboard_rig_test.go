package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
)

// A tab is the browser's one tab, for the length of a subtest.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// visit serves handler and opens a path of it. The test fails if the page asks
// for anything outside base, throws, or is stopped by its own content policy.
func (b *browser) visit(t *testing.T, handler http.Handler, base, path string) *tab {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	ctx, stop := context.WithCancel(b.ctx)
	var watching sync.WaitGroup
	requests, messages := chromedp.Events(ctx, network.RequestWillBeSent), chromedp.Console(ctx)
	watching.Go(func() {
		seen := 0
		for event, err := range requests {
			if err != nil {
				break
			}
			seen++
			if url := event.Request.URL; !strings.HasPrefix(url, server.URL+base) || strings.Contains(url, "?") {
				t.Errorf("the page asked for %s", url)
			}
		}
		if seen == 0 {
			t.Error("no request was seen, so none was checked")
		}
	})
	watching.Go(func() {
		for message, err := range messages {
			// Tests cause refusals and outages, which the browser logs.
			if err == nil && (message.Source != "network" || !strings.Contains(message.URL, "/v1/")) {
				t.Errorf("the console has: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		watching.Wait()
		must(t, chromedp.Do(b.ctx, chromedp.Navigate("about:blank")))
	})
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(800, 500), chromedp.Navigate(server.URL+path))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(p.t, chromedp.Do(p.ctx, steps...))
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).click()", selector)))
}

func (p *tab) fill(selector, text string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("void (document.querySelector(%q).value = %q)", selector, text)))
}

func (p *tab) press(keys ...string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// tabTo presses Tab until the selector has the focus.
func (p *tab) tabTo(selector string) {
	p.t.Helper()
	for range 60 {
		if p.press(kb.Tab); p.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
	}
	p.t.Fatalf("Tab does not reach %s", selector)
}

func (p *tab) eval(expression string) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	must(p.t, err)
	return value
}

// poll spares a test the wait for the next second: a page that comes into view asks at once.
const poll = `document.dispatchEvent(new Event("visibilitychange"))`

// until waits for an expression's value to contain a text.
func (p *tab) until(expression, want string) {
	p.t.Helper()
	var got string
	for start := time.Now(); time.Since(start) < patience/4; time.Sleep(20 * time.Millisecond) {
		// An error may only mean that the page is being reloaded.
		value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if got = fmt.Sprint(value, err); err == nil && strings.Contains(value, want) {
			return
		}
		_ = chromedp.Do(p.ctx, chromedp.Evaluate[chromedp.Void](poll))
	}
	p.t.Fatalf("%s is %q, which lacks %q", expression, got, want)
}

// sees waits for each text to be visible in an element. Any run of white space counts as one space.
func (p *tab) sees(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.until(fmt.Sprintf(`(e => e.checkVisibility() ? e.innerText.replace(/\s+/g, " ") : "(hidden)")(document.querySelector(%q))`, selector), text)
	}
}

func (p *tab) focusIsOn(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf("document.activeElement.matches(%q)", selector), "true")
}

func newCache(t *testing.T) *larder.Cache {
	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

// A script is the admin handler with statistics of a test's choosing. A second of its time passes with each call.
type script struct {
	http.Handler

	mu     sync.Mutex
	second int64
	// stats is nil while the server is down.
	stats func(second int64) larder.Stats
}

func newScript(t *testing.T, survey larder.Survey, stats func(second int64) larder.Stats) *script {
	mux := http.NewServeMux()
	s := &script{Handler: mux, stats: stats, second: 1000}
	mux.Handle("/", admin.Handler(newCache(t), admin.Config{}))
	mux.HandleFunc("/v1/survey", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(survey) })
	mux.HandleFunc("/v1/stats", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stats == nil {
			panic(http.ErrAbortHandler)
		}
		s.second++
		stats := s.stats(s.second)
		stats.Uptime = time.Duration(s.second) * time.Second
		_ = json.NewEncoder(w).Encode(stats)
	})
	return s
}

func (s *script) restart(stats func(second int64) larder.Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.second, s.stats = 0, stats
}
