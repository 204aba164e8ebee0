//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// The origin fails one call in faultEvery, in each of these ways in turn.
var faults = []string{"500", "503", "hang", "reset", "reset of a stream", "429"}

const faultEvery = 30

// partSeparator is between the parts of an ESI page.
const partSeparator = "|"

type origin struct {
	catalog *catalog
	tally   *tally
	calls   atomic.Int64
}

func newOrigin(c *catalog, t *tally) http.Handler {
	o, mux := &origin{catalog: c, tally: t}, http.NewServeMux()
	mux.HandleFunc("GET /{section}/{item}", o.servePage)
	mux.HandleFunc("POST /graphql", o.serveQuery)
	mux.HandleFunc("GET /generation", func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Header.Get("X-Generation")) })
	return mux
}

// userOf takes any credential that gets through, so that one that a public rule should have removed shows in the body.
func userOf(r *http.Request) string {
	if cookie, err := r.Cookie("session"); err == nil {
		return cookie.Value
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func etagOf(version int64) string { return fmt.Sprintf(`"v%d"`, version) }

func (o *origin) servePage(w http.ResponseWriter, r *http.Request) {
	p := page{r.RequestURI, userOf(r)}
	section, item := p.parts()
	version := o.catalog[item].version.Load()
	body := p.body(version)

	h := w.Header()
	h.Set("Content-Type", "text/html")
	h.Set("Etag", etagOf(version))
	h.Set("Cache-Tag", fmt.Sprintf("item:%d, page:%s", item, p.target))
	switch section {
	case "plain":
		h.Set("Cache-Control", "max-age=1, stale-while-revalidate=30, stale-if-error=60")
	case "template":
		for _, fragment := range fragmentsOf(item) {
			body = fmt.Appendf(body, `%s<esi:remove>hidden</esi:remove><esi:include src="%s"/>`, partSeparator, fragment)
		}
	}
	if o.fail(w, r, body) {
		return
	}
	// The version has been read, so an invalidation can overtake the answer.
	time.Sleep(time.Duration(o.calls.Load()%4) * 10 * time.Millisecond)
	if section != "streamed" {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
		return
	}
	for chunk := range slices.Chunk(body, 32<<10) {
		w.Write(chunk)
		w.(http.Flusher).Flush()
		time.Sleep(10 * time.Millisecond)
	}
}

// fragmentsOf returns a template's shared fragment and its user's.
func fragmentsOf(item int) [2]string {
	return [2]string{fmt.Sprint("/public/", (item+1)%items), fmt.Sprint("/user/", (item+2)%items)}
}

// fail reports whether it was this call's turn to fail.
func (o *origin) fail(w http.ResponseWriter, r *http.Request, body []byte) bool {
	call := int(o.calls.Add(1))
	if call%faultEvery != 0 {
		return false
	}
	fault := faults[call/faultEvery%len(faults)]
	o.tally.count("origin " + fault)
	switch fault {
	case "hang":
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case "reset":
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		fallthrough
	case "reset of a stream":
		w.Write(body[:len(body)/2])
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	clear(w.Header())
	status, _ := strconv.Atoi(fault)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	w.Write(body[:100]) // an error can be one user's too
	return true
}

const (
	schema    = "type Query { item(id: ID!): Item }  type Item { id: ID!  text: String! }"
	itemQuery = "query Item($id: ID!) { item(id: $id) { text } }"
)

// serveQuery answers itemQuery, with whatever fields the gateway has added to it.
func (o *origin) serveQuery(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Query     string
		Variables struct{ ID int }
	}
	raw, _ := io.ReadAll(r.Body) // to its end, or a hang would not notice the gateway leave
	err := json.Unmarshal(raw, &request)
	document, malformed := parser.ParseQuery(&ast.Source{Input: request.Query})
	if err != nil || malformed != nil || len(document.Operations) != 1 {
		o.tally.failf("the origin was sent the query %q", raw)
		return
	}
	item := request.Variables.ID
	text := page{fmt.Sprint("/graphql/", item), userOf(r)}.body(o.catalog[item].version.Load())
	values := map[string]string{"__typename": "Item", "id": strconv.Itoa(item), "text": string(text)}
	var resolve func(ast.SelectionSet) map[string]any
	resolve = func(selections ast.SelectionSet) map[string]any {
		object := map[string]any{}
		for _, selection := range selections {
			if field := selection.(*ast.Field); field.Name == "item" {
				object[field.Alias] = resolve(field.SelectionSet)
			} else {
				object[field.Alias] = values[field.Name]
			}
		}
		return object
	}
	body, _ := json.Marshal(map[string]any{"data": resolve(document.Operations[0].SelectionSet)}) // it has only strings
	if w.Header().Set("Content-Type", "application/json"); !o.fail(w, r, body) {
		w.Write(body)
	}
}

// newCDN stands in for a Varnish that refuses one purge in ten.
func newCDN(t *tally) http.Handler {
	var calls atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if w.Header().Set("X-Varnish", "1"); calls.Add(1)%10 == 2 {
			t.count("CDN failure")
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			t.count("CDN purge")
		}
	})
}
