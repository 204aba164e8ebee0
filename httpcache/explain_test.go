package httpcache_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/internal/reasons"
	"github.com/larder-cache/larder/store"
)

// An explanation is checked as the text that an operator is shown.
type explanation struct {
	httpcache.Explanation
	t *testing.T
}

func (r *rig) explain(method, target string, header ...string) explanation {
	c := r.client(method, target, header...)
	defer c.cancel()
	return explanation{r.middleware.Explain(c.request), r.T}
}

func (e explanation) String() string {
	text := fmt.Sprintf("%s %s: %s\n", e.Status, e.Reason, e.Why)
	for _, s := range e.Sections {
		for _, f := range s.Facts {
			text += fmt.Sprintf("%s/%s: %s\n", s.Title, f.Label, f.Value)
		}
	}
	return text + "Fix: " + e.Fix + "\n"
}

func (e explanation) has(texts ...string) {
	e.t.Helper()
	for _, text := range texts {
		if !strings.Contains(e.String(), text) {
			e.t.Errorf("want %q in:\n%s", text, e)
		}
	}
}

var anExplainedHour = larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Minute}

var explained = setup{memory: 64 << 20, MaxObjectSize: 4096, BypassCookies: []string{"admin"}, Rules: []httpcache.Rule{
	{
		Path: "/public/{id}", Policy: anExplainedHour, Scope: httpcache.ScopePublic, Tags: []string{"product:{id}"}, Refresh: true,
		BrowserMaxAge: time.Minute, Vary: httpcache.Vary{Headers: []string{"X-Store"}, Cookies: []string{"currency"}},
	},
	{Path: "/edge/", Policy: anExplainedHour, Scope: httpcache.ScopePublic, EdgeMaxAge: 10 * time.Minute},
	{Path: "/auto/", Policy: anExplainedHour},
	{Path: "/user/", Policy: anExplainedHour, Scope: httpcache.ScopeUser},
	{Path: "/never/", Policy: larder.NoStore},
	{Path: "/page/", Policy: larder.Policy{MaxAge: 2 * time.Hour}, Scope: httpcache.ScopePublic, ESI: true},
}}

func TestExplain(t *testing.T) {
	explained.sub(t, "a hit", func(t *rig) {
		header := []string{"X-Store: eu", "Cookie: currency=EUR; session=1", "Accept: text/plain", "User-Agent: curl"}
		t.answer(200, "tea", "Cache-Tag: drinks")
		t.get("/public/7?size=2", header...)
		advance(90 * time.Second)
		t.explain("GET", "/public/7?utm_source=mail&size=2", header...).has(
			"HIT : Memory has", "Rule/matched: /public/{id}", "Rule/scope: public", "Key/path: /public/7", "Key/parameter size: (hidden)",
			"Key/header Accept: text/plain", "Key/header X-Store: (hidden)", "Key/cookie currency", "key/parameter utm_source: removed",
			"key/cookie session: not sent", "key/header User-Agent: not sent", "Memory/age: 1m30s", "Memory/fresh for: 58m30s",
			"Store/state: not read", "Browser/may reuse it: for 1m0s", "CDN/may reuse it: never", "Tags/has: product:7", "Tags/has: drinks")
	})
	explained.sub(t, "an entry that has gone", func(t *rig) {
		t.explain("GET", "/public/7").has("MISS cold", "Tags/would have: product:7")
		t.store("/public/7", "tea")
		t.expire("product:7")
		t.explain("GET", "/public/7").has("STALE expired")
		t.invalidate("product:7")
		t.explain("GET", "/public/7").has("MISS invalidated", "(by the tag product:7).")
		advance(time.Minute)
		t.explain("GET", "/public/7").has("MISS invalidated", "noticed 50s ago", "Memory/state: absent")
		t.store("/a", "tea", "Cache-Control: max-age=1, must-revalidate")
		advance(time.Minute)
		t.explain("GET", "/a").has("MISS aged")
	})
	explained.sub(t, "a response that was not stored", func(t *rig) {
		for reason, header := range map[string]string{
			"set-cookie": "Set-Cookie: a=b", "private": "Cache-Control: private", "vary-star": "Vary: *", "no-freshness": "X: y", "no-store": "Cache-Control: no-store",
		} {
			t.answer(200, "tea", header)
			t.get("/" + reason)
			advance(5 * time.Minute)
			t.explain("GET", "/"+reason).has("BYPASS "+reason, "5m0s ago")
			t.explain("GET", "/"+reason, "Authorization: a").has("MISS cold", "without a credential: "+reason)
		}
		t.answer(404, "")
		t.get("/auto/gone")
		t.explain("GET", "/auto/gone").has("BYPASS no-freshness", "not_found_max_age for a 404")
		t.answer(200, text("large", 5000), "Cache-Control: max-age=60")
		t.get("/large")
		t.explain("GET", "/large").has("BYPASS too-large")
		t.store("/private", "tea", "Cache-Control: max-age=60", "Cache-Tag: a")
		t.invalidate("a")
		t.explain("GET", "/private").has("MISS invalidated")
	})
	explained.sub(t, "an origin that is down", func(t *rig) {
		t.store("/a", "tea", "Cache-Control: max-age=1")
		advance(time.Minute)
		t.answer(502, "")
		t.get("/a").is("STALE", 200, "tea")
		t.explain("GET", "/a").has("STALE origin-unreachable", "stale if the origin is down: for 9m1s")
	})
	explained.sub(t, "what splits a key", func(t *rig) {
		t.answer(200, "tea", "Cache-Control: public, max-age=60", "Vary: User-Agent")
		t.get("/auto/a", "Cookie: theme=dark; visit=1", "X-App: 1")
		t.explain("GET", "/auto/a", "Cookie: theme=dark; visit=2", "X-App: 1").has("MISS split-key", "(the cookie visit differs).")
		t.explain("GET", "/auto/a", "Cookie: theme=dark; visit=1", "X-Nonce: 1").has("(only this request has the header X-Nonce; this request lacks the header X-App).")
		t.explain("GET", "https://other.test/auto/a", "Cookie: theme=dark; visit=1", "X-App: 1").has("(the host differs, which was example.com; the scheme differs, which was http).")
		t.explain("GET", "/auto/b", "X-Nonce: 1").has("MISS cold")
		t.get("/a", "User-Agent: one")
		t.explain("GET", "/a", "User-Agent: two").has("MISS vary-miss", "(the header User-Agent differs).", "Key/header User-Agent: (hidden), because")
	})
	explained.sub(t, "a question that is not quite the visitors' request", func(t *rig) {
		t.answer(200, "tea")
		t.get("/public/1", "Accept: */*")
		t.explain("GET", "/public/1").has("(this request lacks the header Accept, which was */*).", "Fix: If visitors send what this request lacks, add it as a header and ask again.\n")
		t.explain("GET", "/public/1", "Accept: text/plain").has("(the header Accept differs, which was */*).", "Fix: No scope takes Accept")
		t.explain("GET", "http://127.0.0.1:8080/public/1", "Accept: */*").has("which was example.com", "Fix: Ask about the whole URL", "redirect them to one.\n")
		t.get("/auto/a", "Accept: text/html,application/xhtml+xml,image/avif", "Cookie: visit=1")
		t.explain("GET", "/auto/a").has("which was text/html,application/xhtml+xml,*/*)", "ask again. If the response does not depend")
		t.explain("GET", "/auto/a", "Accept: text/html,application/xhtml+xml,*/*", "Cookie: visit=1").has("HIT")
	})
	explained.sub(t, "visitors have cookies and the question has none", func(t *rig) {
		t.answer(200, "tea", "Cache-Control: max-age=60")
		t.get("/a", "Cookie: session=1")
		const refused = "the last response to a request with a credential was not stored (credentials)."
		t.explain("GET", "/a").has("MISS cold", refused, "Fix: Send Cache-Control: public")
		t.get("/a")
		t.explain("GET", "/a").has("HIT", refused, "Fix: Send Cache-Control: public")
		advance(time.Hour)
		t.store("/a", "tea", "Cache-Control: public, max-age=60")
		t.explain("GET", "/a", "Baggage: a=b").has("HIT : Memory has a fresh response.\n", "Fix: \n", "header Baggage: not sent")
	})
	explained.sub(t, "no secret", func(t *rig) {
		header := []string{"Authorization: Bearer hunter2a", "Cookie: s=hunter2b; hunter2c; hunter2f==", "X-Key: hunter2d", "X-Store: hunter2g", "Referer: /?hunter2h"}
		t.answer(200, "tea", "Cache-Control: public, max-age=60", "Vary: Cookie, Authorization", "Cache-Tag: of:hunter2a, cart:hunter2e", "Cache-Status: cdn; key=hunter2")
		for _, path := range []string{"/a", "/auto/a", "/user/a", "/public/1", "/never/a"} {
			target := path + "?token=hunter2e&hunter2i&q=a%20hunter2j"
			t.get(target, header...)
			other := t.explain("GET", target, "Authorization: b")
			own := t.explain("GET", target, header...)
			t.invalidate("cart:hunter2e")
			if text, _ := json.Marshal([]any{other, own, t.explain("GET", target, header...)}); bytes.Contains(text, []byte("hunter2")) {
				t.Errorf("%s", text)
			}
		}
	})
	explained.inFleet(t, "the store", func(a, b *rig, shared *fleetStore) {
		a.store("/a", "tea", "Cache-Control: max-age=60", "Vary: Accept", "Cache-Tag: drinks")
		advance(20 * time.Second)
		for range 2 {
			b.explain("GET", "/a").has("HIT : The store has", "Memory/state: absent", "Store/age: 20s", "Store/fresh for: 40s")
		}
		shared.down.Store(true)
		advance(5 * time.Second)
		a.explain("GET", "/a").has("STALE unconfirmed", "Store/state: not read: this node is cut off")
		shared.down.Store(false)
		advance(20 * time.Second)
		a.invalidate("drinks")
		b.explain("GET", "/a").has("MISS invalidated", "Store/state: invalidated")
	})
}

// A countingStore counts the paths that nodes have learned for a CDN.
type countingStore struct {
	*memstore.Store
	paths atomic.Int64
}

func (s *countingStore) Write(ctx context.Context, writes []store.Write) error {
	for _, w := range writes {
		if strings.Contains(w.Key, ":paths:") {
			s.paths.Add(1)
		}
	}
	return s.Store.Write(ctx, writes)
}

func TestExplainTellsWhatACDNIsGivenAndLearnsNoPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &countingStore{Store: memstore.New(1000)}
		node := func() *rig {
			r, config := newNode(t, explained, shared), explained.Config
			cdn, err := edge.New(r.cache, edge.CDN{
				Name: "test", Headers: edge.Headers{Control: "Cdn-Cache-Control", IgnoresAge: true}, Limits: edge.Limits{Batch: 10},
				Paths: map[string][]string{"drinks": {"/edge/*"}}, Purge: func(context.Context, []string, bool) error { return nil },
			})
			if config.Name, config.Edge, config.Proxy, config.BypassCookies = "behind a CDN", cdn, true, nil; err == nil {
				r.middleware, err = httpcache.New(r.cache, config)
			}
			if err != nil {
				t.Fatal(err)
			}
			r.handler = r.middleware.Handler(http.HandlerFunc(r.serveOrigin))
			return r
		}
		a, b := node(), node()
		a.store("/edge/a", "tea", "Cache-Tag: drinks")
		advance(time.Minute)
		learned := shared.paths.Load()
		e := b.explain("GET", "/edge/a")
		e.has("CDN/Cdn-Cache-Control: max-age=540", "CDN/may reuse it: for 9m0s", "Browser/may reuse it: only after")
		advance(0)
		explainedPaths := shared.paths.Load()
		b.get("/edge/a").has("Cdn-Cache-Control: " + e.Headers["Cdn-Cache-Control"])
		if explainedPaths != learned || shared.paths.Load() == learned {
			t.Errorf("%d paths were stored, then %d after Explain and %d after a request", learned, explainedPaths, shared.paths.Load())
		}
	})
}

// explainedOrigin answers by the last word of the path, and always alike.
func explainedOrigin(w http.ResponseWriter, r *http.Request) {
	body, kind := text("body", 1000), r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	header := append([]string{"Content-Type: text/html", "Cache-Tag: " + kind}, map[string][]string{
		"plain":   {"Cache-Control: max-age=600, stale-while-revalidate=600"},
		"shared":  {"Cache-Control: public, max-age=600", `ETag: "1"`},
		"varies":  {"Cache-Control: public, max-age=600", "Vary: Accept-Language"},
		"zipped":  {"Cache-Control: public, max-age=600", "Content-Encoding: gzip"},
		"cookie":  {"Cache-Control: max-age=600", "Set-Cookie: a=b"},
		"private": {"Cache-Control: private, max-age=600"},
	}[kind]...)
	switch kind {
	case "zipped":
		body = zippedBody
	case "esi":
		body = `<esi:include src="/edge/plain"/><esi:include src="/shared"/>`
	}
	respond(w, 200, body, header...)
}

var zippedBody = func() string {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	z.Write([]byte(text("body", 1000)))
	z.Close()
	return zipped.String()
}()

// explainedTraffic sends seeded requests to the nodes, between invalidations and waits.
func explainedTraffic(seed uint64, nodes []*rig, send func(r *rig, method, target string, header []string)) {
	random := rand.New(rand.NewPCG(seed, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	kinds := []string{"plain", "shared", "varies", "zipped", "cookie", "private", "esi"}
	targets := []string{"/page/esi", "/varies", "/plain"}
	for range 5 {
		targets = append(targets, pick("/", "/", "/public/", "/edge/", "/auto/", "/user/", "/never/", "/page/")+pick(kinds...))
	}
	for _, r := range nodes {
		r.serve(explainedOrigin)
	}
	for range 120 {
		r := nodes[random.IntN(len(nodes))]
		switch random.IntN(24) {
		case 0:
			r.invalidate(pick(kinds...))
		case 1:
			r.expire(pick(kinds...))
		case 2, 3, 4:
			advance(time.Duration(random.IntN(40_000)) * time.Millisecond)
		case 5:
			advance(time.Duration(random.IntN(12)) * time.Minute)
		}
		var header []string
		for range random.IntN(5) / 2 {
			header = append(header, pick("Authorization: ann", "Authorization: ann", "Cookie: currency=EUR", "Cookie: admin=1", "Cookie: _ga=1", "Accept-Language: de",
				"Accept-Encoding: gzip", "Accept-Encoding: br", "Cache-Control: no-store", "Cache-Control: only-if-cached", "Larder-Refresh: 1",
				"Larder-Warm: 1", "If-Match: *", `If-None-Match: "1"`, "Range: bytes=0-9", "X-Store: eu"))
		}
		send(r, pick(append(strings.Fields(strings.Repeat("GET ", 20)), "HEAD", "POST")...), pick(targets...)+pick("", "", "", "?utm_source=a"), header)
	}
}

// answerTo lets the clock run while a request waits for another node.
func (r *rig) answerTo(method, target string, header []string) http.Header {
	c := r.do(method, target, header...)
	<-c.done
	advance(0)
	return c.complete().header
}

var explainSeeds = flag.Uint64("explain-seeds", 4, "how many seeds TestExplainPredictsTheNextAnswer tries")

// overSeeds runs a test alone and in a fleet, as a proxy and in an application.
func overSeeds(t *testing.T, seeds uint64, test func(seed uint64, nodes ...*rig)) {
	for seed := range seeds {
		s := explained
		if s.memory, s.pages = 16<<20, (seed+1)%4 >= 2; seed%2 == 0 {
			s.sub(t, fmt.Sprint(seed), func(r *rig) { test(seed, r) })
		} else {
			s.inFleet(t, fmt.Sprint(seed), func(a, b *rig, _ *fleetStore) { test(seed, a, b) })
		}
	}
}

func TestExplainPredictsTheNextAnswer(t *testing.T) {
	seen := map[string]int{}
	overSeeds(t, *explainSeeds, func(seed uint64, nodes ...*rig) {
		explainedTraffic(seed, nodes, func(r *rig, method, target string, header []string) {
			e := r.explain(method, target, header...)
			got := r.answerTo(method, target, header)
			status := got.Get("Cache-Status")
			_, forward, _ := strings.Cut(status+";", "fwd=")
			forward, _, _ = strings.Cut(forward, ";")
			_, detail, _ := strings.Cut(status, "detail=")
			label := got.Get("X-Cache")

			ok := forward == e.Forward && label == e.Status && (detail == e.Reason || detail == "")
			switch {
			case e.Status == "MISS" && e.Forward != "" && label == "BYPASS":
				// Nothing says beforehand that a response will be refused. Once one has been, it must be known.
				ok = forward == e.Forward
				r.explain(method, target, header...).has("BYPASS " + detail)
			case strings.HasPrefix(target, "/page/esi") && len(e.Headers) == 0:
				ok = ok || (forward == e.Forward && (label == "STALE" || got.Get("Cache-Control") == "no-store")) // made stale or broken by a fragment of a part that had yet to be fetched
			}
			for name, value := range e.Headers {
				ok = ok && strings.Join(got[name], ", ") == value
			}
			if e.Status == "HIT" && !strings.Contains(e.String(), "Fragments/") {
				ok = ok && e.Headers["Cache-Control"] == got.Get("Cache-Control") && e.Headers["Age"] != ""
			}
			if why, fix := reasons.Of(e.Reason); !ok || (e.Status != "HIT" && (why == "" || fix == "")) {
				r.Fatalf("%s %s %q: got %v, but was told fwd=%s %v\n%s", method, target, header, got, e.Forward, e.Headers, e)
			}
			seen[e.Status+" "+e.Reason]++
		})
	})
	for want := range strings.SplitSeq("HIT ,STALE aged,STALE expired,MISS cold,MISS invalidated,MISS aged,MISS split-key,MISS vary-miss,MISS request,"+
		"MISS only-if-cached,BYPASS set-cookie,BYPASS private,BYPASS credentials,BYPASS rule,BYPASS cookie,BYPASS no-user,BYPASS method", ",") {
		if seen[want] == 0 {
			t.Errorf("no request was a %s: %v", want, seen)
		}
	}
}

// The same traffic runs twice, once with every request explained on every node. Whatever Explain left behind would show in an answer or a count.
func TestExplainChangesNothing(t *testing.T) {
	var transcripts [2][]string
	for run := range transcripts {
		overSeeds(t, 2, func(seed uint64, nodes ...*rig) {
			state := func(r *rig) string {
				stats := r.cache.Stats()
				counts, _ := json.Marshal([]any{stats.Queries, stats.Routes, stats.Invalidations, stats.InFlightBytes, stats.Advice})
				return fmt.Sprint(string(counts), len(r.requests), r.logged())
			}
			explainedTraffic(seed, nodes, func(r *rig, method, target string, header []string) {
				for _, node := range nodes[:run*len(nodes)] {
					before := state(node)
					node.explain(method, target, header...)
					if advance(0); state(node) != before {
						r.Fatalf("%s %s %q changed\n%s\nto\n%s", method, target, header, before, state(node))
					}
				}
				if h := r.answerTo(method, target, header); len(nodes) == 1 { // in a fleet a lease moves the clock
					transcripts[run] = append(transcripts[run], fmt.Sprint(target, header, h["X-Cache"], h["Cache-Status"], len(r.requests)))
				}
			})
		})
	}
	for i, want := range transcripts[0] {
		if got := transcripts[1][i]; got != want {
			t.Fatalf("request %d got %s after Explain, and %s without", i, got, want)
		}
	}
}
