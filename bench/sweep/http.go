//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func httpTable() table {
	server := []string{"Transport"}
	var rows []row
	for _, s := range []struct {
		name   string
		n      int
		growth float64
		shape  func(n int) exchange
		not    []string
	}{
		{"KB", 100, linear, withBody, nil},
		{"request headers", 30, linear, withRequestHeaders, nil},
		{"response headers", 30, linear, withResponseHeaders, nil},
		{"query parameters", 50, linear, withParameters, nil},
		{"cookies", 30, linear, withCookies, nil},
		{"tags", 200, linear, withTags, nil},
		{"rules", 10, flat, withRules, server},
		{"rules", 100, flat, withRules, server},
	} {
		rows = append(rows,
			row{"hit, " + s.name, s.n, s.growth, func(t *trial, n int) func() { return s.shape(n).hits(t) }, s.not},
			row{"miss, " + s.name, s.n, s.growth, func(t *trial, n int) func() { return s.shape(n).misses(t) }, s.not})
	}
	rows = append(rows,
		row{"hit, Vary variants", 100, flat, variants, nil},
		row{"hit, ESI fragments", 20, linear, fragments("HIT"), server},
		row{"miss, ESI fragments", 20, linear, fragments("MISS"), server},
		row{"POST with a query, rules", 100, flat, writes, server},
		row{"1 KB range, KB", 300, flat, ranges, nil})
	for _, coding := range []string{"gzip", "br", "zstd"} {
		rows = append(rows,
			row{"hit as " + coding + ", KB", 30, linear, coded(coding, false), server},
			row{"miss and hit as " + coding + ", KB", 30, linear, coded(coding, true), server})
	}
	return table{"HTTP", fronts, rows}
}

// An exchange is a request for /pages/ID, its response, and the rules that they meet.
type exchange struct {
	query    string
	request  []string
	response http.Header
	body     []byte
	rules    []httpcache.Rule
}

func withBody(kb int) exchange {
	return exchange{
		response: http.Header{"Cache-Control": {"public, max-age=3600"}, "Content-Type": {"application/json"}},
		body:     must(json.Marshal(orderLines(10 * kb))),
		rules:    []httpcache.Rule{{Path: "/pages/{id}", Policy: larder.Long}},
	}
}

func withRequestHeaders(n int) exchange {
	e := withBody(1)
	for _, name := range numbered("X-Setting-%d", n) {
		e.request = append(e.request, name, "the value of "+name)
	}
	return e
}

func withResponseHeaders(n int) exchange {
	e := withBody(1)
	for _, name := range numbered("X-Fact-%d", n) {
		e.response.Set(name, "the value of "+name)
	}
	return e
}

func withParameters(n int) exchange {
	e := withBody(1)
	e.query = "?" + strings.Join(numbered("f%d=on", n), "&")
	return e
}

func withCookies(n int) exchange {
	e := withBody(1)
	e.request = []string{"Cookie", strings.Join(numbered("c%d=0123456789", n), "; ")}
	return e
}

func withTags(n int) exchange {
	e := withBody(1)
	e.response.Set("Cache-Tag", strings.Join(numbered("product:%d", n), ","))
	return e
}

// withRules puts the one that matches last.
func withRules(n int) exchange {
	e := withBody(1)
	e.rules = append(sections(n-1), e.rules...)
	return e
}

func sections(n int) (rules []httpcache.Rule) {
	for _, path := range numbered("/section%d/{id}", n) {
		rules = append(rules, httpcache.Rule{Path: path, Policy: larder.Long, Scope: httpcache.ScopePublic, Tags: []string{"page:{id}"}})
	}
	return rules
}

func (e exchange) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	maps.Copy(w.Header(), e.response)
	w.Header().Set("Content-Length", strconv.Itoa(len(e.body)))
	w.Write(e.body)
}

func (e exchange) get(id int) *http.Request {
	return get("/pages/"+strconv.Itoa(id)+e.query, e.request...)
}

func (e exchange) hits(t *trial) func() {
	ask, r := t.front(e, e.rules...), e.get(0)
	t.want("the body", ask(r).body.String(), string(e.body))
	return func() { t.expect(ask(r), "HIT", len(e.body)) }
}

func (e exchange) misses(t *trial) func() {
	ask, r, next := t.front(e, e.rules...), e.get(0), counter()
	return func() {
		// The header is shared, since building it would cost as much as the miss.
		another := *r
		another.URL = r.URL.Clone()
		another.URL.Path += strconv.Itoa(next())
		t.expect(ask(&another), "MISS", len(e.body))
	}
}

// writes checks once that a POST removes its URL's page.
func writes(t *trial, n int) func() {
	e := withRules(n)
	e.query = "?size=large&colour=plum"
	ask, post := t.front(e, e.rules...), e.get(0)
	post.Method = http.MethodPost
	ask(e.get(0))
	ask(post)
	t.expect(ask(e.get(0)), "MISS", len(e.body))
	return func() { t.expect(ask(post), "BYPASS", len(e.body)) }
}

func variants(t *trial, n int) func() {
	ask := t.front(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=3600")
		w.Header().Set("Vary", "X-Store")
		io.WriteString(w, r.Header.Get("X-Store"))
	}))
	var requests []*http.Request
	for _, store := range numbered("%06d", n) {
		requests = append(requests, get("/prices", "X-Store", store))
		t.expect(ask(requests[len(requests)-1]), "MISS", 6)
	}
	next := counter()
	return func() {
		r := requests[next()%n]
		a := ask(r)
		t.expect(a, "HIT", 6)
		t.want("the variant", a.body.String(), r.Header.Get("X-Store"))
	}
}

// fragments asks for one page again and again, or for new pages with new fragments.
func fragments(outcome string) func(*trial, int) func() {
	return func(t *trial, n int) func() {
		part := strings.Repeat("<p>jam</p>", 50)
		ask := t.front(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			if id, isPage := strings.CutPrefix(r.URL.Path, "/pages/"); isPage {
				io.WriteString(w, strings.Join(numbered(`<esi:include src="/parts/`+id+`/%d"/>`, n), ""))
			} else {
				io.WriteString(w, part)
			}
		}), httpcache.Rule{Path: "/", Policy: larder.Long, Scope: httpcache.ScopePublic, ESI: true})
		r, next := get("/pages/0"), counter()
		t.want("the page", ask(r).body.String(), strings.Repeat(part, n))
		return func() {
			if outcome == "MISS" {
				r = get(fmt.Sprint("/pages/", next()))
			}
			t.expect(ask(r), outcome, n*len(part))
		}
	}
}

func ranges(t *trial, n int) func() {
	e := withBody(n)
	ask, from := t.front(e, e.rules...), len(e.body)/2
	t.expect(ask(e.get(0)), "MISS", len(e.body))
	length := min(1000, from)
	r := get("/pages/0", "Range", fmt.Sprintf("bytes=%d-%d", from, from+length-1))
	t.want("the range", ask(r).body.String(), string(e.body[from:from+length]))
	return func() { t.expect(ask(r), "HIT", length) }
}

// coded reads a page until it comes in a coding, which the cache may make in the background.
func coded(coding string, anew bool) func(*trial, int) func() {
	return func(t *trial, n int) func() {
		e := withBody(n)
		e.request = []string{"Accept-Encoding", coding}
		ask, r, next := t.front(e, e.rules...), e.get(0), counter()
		read := func() (a *answer) {
			t.await("a hit as "+coding, func() bool {
				a = ask(r)
				return a.header.Get("X-Cache") == "HIT" && a.header.Get("Content-Encoding") == coding
			})
			return a
		}
		plain, err := decode(coding, read().body.Bytes())
		t.check(err)
		t.want("the body", string(plain), string(e.body))
		return func() {
			if anew {
				r = e.get(next())
			}
			read()
		}
	}
}

func decode(coding string, body []byte) ([]byte, error) {
	switch coding {
	case "br":
		return io.ReadAll(brotli.NewReader(bytes.NewReader(body)))
	case "zstd":
		decoder := must(zstd.NewReader(nil))
		defer decoder.Close()
		return decoder.DecodeAll(body, nil)
	}
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
