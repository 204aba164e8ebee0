package httpcache

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/flate"

	"github.com/larder-cache/larder/internal/esi"
)

// A template is a body cut into the pieces that pages are assembled from. It is made once, and kept with its body.
type template struct {
	// marked is set if the body has ESI.
	marked bool
	pieces []piece
	err    error

	deflating sync.Once
	size      atomic.Int64
}

// A piece is text or an include.
type piece struct {
	text []byte
	// deflated is text as whole blocks, none of them final, so that pieces join into one gzip stream.
	// Compressed apart, a user's fragment also cannot be guessed from the length of the page.
	deflated []byte

	// sources are an include's src and, if it has one, its alt.
	sources  []source
	optional bool
}

// A source is where a fragment comes from.
type source struct {
	// host is empty for the page's own.
	host, target string
	err          error
}

// pieceBytes covers a piece and its sources, without their texts.
const pieceBytes = 192

var errUndecodable = errors.New("the body cannot be decoded")

// templateOf returns the template of a part that was the answer to q. Unless asESI is set, it is one piece.
func (m *Middleware) templateOf(q *request, p *part, asESI bool) *template {
	b := p.object.body
	if t := b.template.Load(); t != nil {
		return t
	}
	plain := m.form(p.entry, p.object, identity)
	if plain == nil && len(b.original) > 0 {
		return &template{err: errUndecodable} // not kept: memory may only be full for now
	}
	b.parsing.Lock()
	defer b.parsing.Unlock()
	if t := b.template.Load(); t != nil {
		return t
	}
	t, nodes := new(template), []esi.Node{{Text: plain}}
	if asESI {
		nodes, t.marked, t.err = esi.Parse(plain)
	}
	t.pieces = make([]piece, len(nodes))
	for i, node := range nodes {
		t.pieces[i] = piece{text: node.Text, optional: node.Optional}
		for _, reference := range [...]string{node.Src, node.Alt} {
			if reference != "" {
				s := m.resolve(q, reference)
				t.pieces[i].sources = append(t.pieces[i].sources, s)
				t.size.Add(int64(len(s.host) + len(s.target)))
			}
		}
	}
	t.size.Add(int64(len(nodes)) * pieceBytes)
	b.template.Store(t)
	m.reweigh(p.entry, b)
	return t
}

// mayHaveESI reports whether a media type is one of documents. A script or a style sheet may well quote a tag.
func mayHaveESI(contentType string) bool {
	name := mediaType(contentType)
	return name == "" || isOneOf(name, "text/html", "text/plain", "application/json") || hasSuffixFold(name, "xml") || hasSuffixFold(name, "+json")
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

var (
	errBadSource     = errors.New("its URL is not valid")
	errForeignSource = errors.New("its host is not the page's own, a rule's, or the origin that the rules send its path to")
)

// includeRouting is all that resolve reads of the other rules, for a rule whose templates are kept with what it returned.
func (c *Config) includeRouting() string {
	var text strings.Builder
	last := 0
	for i := range c.Rules {
		r := &c.Rules[i]
		p, _ := r.pattern()
		if fmt.Fprintf(&text, "\n%q %q %q", r.Host, r.Path, r.OriginURL); p.Host != "" || r.Origin != nil {
			last = text.Len()
		}
	}
	return text.String()[:last] // the rules after it send every path where no rule would
}

// resolve reads an include's URL. Whatever it names is asked of this cache and its rules, never of the network.
func (m *Middleware) resolve(q *request, reference string) source {
	base, err := url.ParseRequestURI(q.normal(q.target()))
	if err != nil {
		return source{err: errBadSource}
	}
	u, err := base.Parse(reference)
	if err != nil || u.User != nil || u.Opaque != "" || (u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https") {
		return source{err: errBadSource}
	}
	s := source{target: strings.ReplaceAll(u.RequestURI(), " ", "%20")}
	if u.Host == "" || site(u.Host) == q.site() || site(u.Host) == site(q.Host) {
		return s
	}
	for _, r := range append(slices.Clip(m.routes), m.plain) {
		rest, under := strings.CutPrefix(s.target, strings.TrimRight(r.originURL.EscapedPath(), "/")+"/")
		if under && site(u.Host) == site(r.originURL.Host) {
			// Or another origin would answer it.
			if *m.routeOf(&http.Request{Method: http.MethodGet, Host: q.Host, RequestURI: "/" + rest}).originURL == *r.originURL {
				return source{target: "/" + rest}
			}
		}
	}
	if s.host = u.Host; !slices.ContainsFunc(m.routes, func(r *route) bool { return strings.EqualFold(r.pattern.Host, hostname(u.Host)) }) {
		s.err = errForeignSource
	}
	return s
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // fails only on a bad level
	return w
}}

// deflate gives each piece of a part's template its deflated form.
func (m *Middleware) deflate(p *part) {
	t, entry, b := p.template, p.entry, p.object.body
	t.deflating.Do(func() {
		w := deflaters.Get().(*flate.Writer)
		defer deflaters.Put(w)
		var out bytes.Buffer
		for i := range t.pieces {
			if piece := &t.pieces[i]; len(piece.text) > 0 {
				out.Reset()
				w.Reset(&out)
				_, _ = w.Write(piece.text) // a Buffer takes everything
				_ = w.Flush()
				piece.deflated = bytes.Clone(out.Bytes())
				t.size.Add(int64(cap(piece.deflated)))
			}
		}
		out = bytes.Buffer{} // the pooled writer still points at it
		m.reweigh(entry, b)
	})
}
