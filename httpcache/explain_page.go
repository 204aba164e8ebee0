package httpcache

import (
	"net/http"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/esi"
)

// This file explains a page that is assembled from fragments.

// A pageForecast adds up the parts of a page as an assembly does.
type pageForecast struct {
	assembly
	e *Explanation
	// incomplete is set if some part would have to come from the origin.
	incomplete bool
	// broken is set if one that the page cannot do without is sure to fail.
	broken bool
}

// describePage is for a stored response under an ESI rule. It returns the header of the page, which is h unless it has ESI.
func (f *forecast) describePage(e *Explanation, h http.Header) http.Header {
	if !mayHaveESI(f.found.object.contentType) {
		return h
	}
	nodes, marked, err := esi.Parse(f.plainBody(f.found.object))
	if err != nil {
		f.outcome, f.reason, f.particulars = outcome{status: engine.Miss}, string(detailFragment), "its ESI is malformed"
		return nil
	} else if !marked {
		return h
	}
	p := &pageForecast{Middleware: f.Middleware, outcome: f.outcome, e: e}
	if p.follow(f, nodes, 0); p.broken {
		f.outcome, f.reason, f.particulars = outcome{status: engine.Miss}, string(detailFragment), ""
		return nil
	}
	if p.outcome.detail != f.outcome.detail {
		f.reason, f.particulars = string(p.outcome.detail), "that of a fragment"
	}
	if f.outcome = p.outcome; p.incomplete {
		return nil
	}
	r, h := p.reply(&f.request, f.found.object), make(http.Header)
	r.setFields(h, r.lines())
	return h
}

func (p *pageForecast) follow(f *forecast, nodes []esi.Node, depth int) {
	p.note(&part{entry: f.found.entry, object: f.found.object, outcome: f.outcome})
	for _, node := range nodes {
		if node.Src == "" {
			continue
		}
		s := p.resolve(&f.request, node.Src)
		path, _, _ := strings.Cut(s.target, "?")
		needed := depth == 0 && node.Alt == "" && !node.Optional // a deeper one's failure may be made up for above it
		if p.includes++; s.err != nil || depth == maxDepth || p.includes > esi.MaxIncludes {
			p.e.Add("Fragments", "an include", "refused: its src is not allowed, or the page has too many")
			p.incomplete, p.broken = true, p.broken || needed || s.err == nil
			continue
		}
		q := p.inspect(fragmentRequest(f.Context(), f.Request, s))
		fragment := p.forecast(q)
		p.e.Add("Fragments", s.host+path, strings.TrimSpace(fragment.outcome.label()+" "+fragment.reason))
		if !fragment.served || !succeeded(fragment.found.object.status) {
			p.incomplete, p.broken = true, p.broken || (needed && (fragment.served || fragment.outcome.detail == detailOnlyIfCached))
			continue
		}
		var inner []esi.Node
		if o := fragment.found.object; q.route.esi && mayHaveESI(o.contentType) {
			inner, _, _ = esi.Parse(p.plainBody(o))
		}
		p.follow(fragment, inner, depth+1)
	}
}
