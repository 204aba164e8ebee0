package httpcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/esi"
	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/router"
)

// This file fetches the template and the fragments of a page under an ESI rule.

const (
	// maxDepth is how deep includes may nest.
	maxDepth = 5
	// fragmentsAtOnce bounds the includes of one template that are fetched at a time.
	fragmentsAtOnce = 32
)

// A part is a page's template or one of its fragments.
type part struct {
	entry    *engine.Entry // nil if it came as bytes
	object   *object
	outcome  outcome
	template *template
	// included has, for each piece that is an include, its fragment or nil if that is left out.
	included []*part
}

// A pageJob is what the requests for one page's parts have in common.
type pageJob struct {
	*Middleware
	includes, held, reserved atomic.Int64
	// refusal is the first limit that was passed. It ends the page whatever onerror says,
	// since which fragment meets a limit is a matter of chance.
	refusal atomic.Pointer[error]
}

// A nesting is in the context of a fragment's request.
type nesting struct {
	job   *pageJob
	depth int
}

type nestingKey struct{}

var (
	errTooDeep  = fmt.Errorf("includes are nested more than %d deep, or include each other", maxDepth)
	errTooMany  = fmt.Errorf("the page has more than %d includes", esi.MaxIncludes)
	errTooLarge = errors.New("the page is larger than the largest object that is stored")
	errNoRoom   = errors.New("bodies in flight hold half of the memory")
)

func (j *pageJob) refuse(err error) error {
	j.refusal.CompareAndSwap(nil, &err)
	return err
}

func (j *pageJob) refused() error {
	if err := j.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// hold accounts for n more bytes of the parts that are not stored. As with any response, the first few need no room.
func (j *pageJob) hold(n int) error {
	switch held := j.held.Add(int64(n)); {
	case held > j.maxObjectSize:
		return j.refuse(errTooLarge)
	case held < pinnedSize:
	case !j.engine.Reserve(int64(n)):
		return j.refuse(errNoRoom)
	default:
		j.reserved.Add(int64(n))
	}
	return nil
}

// servePage answers a request under an ESI rule.
func (m *Middleware) servePage(w http.ResponseWriter, q request, next http.Handler) {
	at, nested := q.Context().Value(nestingKey{}).(nesting)
	if !nested {
		at.job = &pageJob{Middleware: m}
		defer func() { m.engine.Release(at.job.reserved.Load()) }()
	}
	whole, c := at.job.fetchTemplate(w, &q, next)
	if c.passed {
		if c.err != nil {
			panic(http.ErrAbortHandler)
		}
		return
	}

	x := exchange{Middleware: m, request: q, w: w}
	page, err := c.finish()
	if err == nil && mayHaveESI(page.object.contentType) {
		page.template = m.templateOf(&whole, page, true)
		err = page.template.err
	}
	if err == nil && (page.template == nil || !page.template.marked) {
		x.deliver(page.entry, page.object, page.outcome, m.engine.Now())
		return
	}
	if err == nil {
		err = at.include(&whole, page, next)
	}
	if err = cmp.Or(at.job.refused(), err); err == nil {
		err = x.sendAssembled(page)
	}
	if err != nil {
		if q.Context().Err() == nil && !nested {
			m.engine.WarnOnce(q.route.space, "", 10*time.Second, "larder: a page could not be assembled", "route", q.route.name, "path", q.URL.Path, "error", err)
		}
		x.writeRefusal(http.StatusBadGateway, outcome{status: engine.Miss, forward: page.outcome.forward, detail: detailFragment})
	}
}

// whole returns the request without what asks for less than the whole of the plain body.
func (q *request) whole() request {
	whole := *q
	whole.accepts, whole.prefers, whole.conditional, whole.ranged = identity.set(), identity.set(), false, false
	return whole
}

// fetchTemplate asks first as the client did, since the response may be a download. If it
// is a part of a template instead, or only its head, it asks again for the whole.
func (j *pageJob) fetchTemplate(w http.ResponseWriter, q *request, next http.Handler) (asked request, c *capture) {
	pristine := router.Fork(q.Context())
	asked = *q
	asked.Request, asked.accepts, asked.prefers = q.WithContext(q.Context()), identity.set(), identity.set()
	asked.Header = maps.Clone(q.Header)
	delete(asked.Header, acceptEncoding)
	c = &capture{job: j, ctx: q.Context(), client: w, header: make(http.Header), matched: q.Header["If-None-Match"] != nil}
	j.exchange(c, asked, next)
	partial := c.status == http.StatusPartialContent || c.status == http.StatusRequestedRangeNotSatisfiable || c.status == http.StatusNotModified
	if c.passed || c.object != nil || !isRead(q.Method) || (!partial && q.Method == http.MethodGet) {
		return asked, c
	}
	asked = q.whole()
	asked.Request = q.WithContext(pristine)
	asked.Method, asked.Header = http.MethodGet, withoutHandled(q.Header)
	c = &capture{job: j, ctx: q.Context(), client: w, header: make(http.Header)}
	j.exchange(c, asked, next)
	return asked, c
}

func withoutHandled(h http.Header) http.Header {
	kept := make(http.Header, len(h))
	for name, values := range h {
		if roles[name] != roleHandled {
			kept[name] = values
		}
	}
	return kept
}

// include fetches the fragments of a part that was the answer to q, and theirs.
func (at nesting) include(q *request, p *part, next http.Handler) error {
	var includes []int
	for i := range p.template.pieces {
		if p.template.pieces[i].sources != nil {
			includes = append(includes, i)
		}
	}
	switch {
	case len(includes) == 0:
		return nil
	case at.depth == maxDepth:
		return at.job.refuse(errTooDeep)
	case at.job.includes.Add(int64(len(includes))) > esi.MaxIncludes:
		return at.job.refuse(errTooMany)
	}
	p.included = make([]*part, len(p.template.pieces))
	// The first failure ends the page, so the other fragments need not be waited for.
	ctx, fail := context.WithCancelCause(context.WithValue(q.Context(), nestingKey{}, nesting{at.job, at.depth + 1}))
	defer fail(nil)
	parallel.Each(len(includes), fragmentsAtOnce, func(n int) {
		piece, err := &p.template.pieces[includes[n]], error(nil)
		for i, s := range piece.sources {
			if err = cmp.Or(at.job.refused(), context.Cause(ctx), s.err); err == nil {
				p.included[includes[n]], err = nesting{at.job, at.depth + 1}.fetch(fragmentRequest(ctx, q.Request, s), next)
			}
			if err == nil {
				fragment := &p.included[includes[n]].outcome
				fragment.degraded = fragment.degraded || i > 0
				return
			}
		}
		if path, _, _ := strings.Cut(piece.sources[0].target, "?"); !piece.optional { // a query may hold a secret
			fail(fmt.Errorf("the fragment %s: %w", path, err))
		}
	})
	return context.Cause(ctx)
}

// fragmentRequest asks for a fragment as the page's client would. Another host gets nothing that may be a credential.
func fragmentRequest(ctx context.Context, page *http.Request, s source) *http.Request {
	h := withoutHandled(page.Header)
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		if s.host != "" && (roles[name] == roleUnknown || roles[name] == roleRouting || name == "Referer") {
			return true
		}
		return name == hopHeader || strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-") || name == "Expect"
	})
	u, _ := url.ParseRequestURI(s.target) // resolve made it
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: s.target, Host: cmp.Or(s.host, page.Host), Header: h, Body: http.NoBody,
		Proto: page.Proto, ProtoMajor: page.ProtoMajor, ProtoMinor: page.ProtoMinor, RemoteAddr: page.RemoteAddr, TLS: page.TLS,
	}
	return r.WithContext(router.Reset(ctx))
}

// fetch gets one fragment.
func (at nesting) fetch(r *http.Request, next http.Handler) (p *part, err error) {
	m, c := at.job.Middleware, &capture{job: at.job, ctx: r.Context(), header: make(http.Header)}
	defer func() {
		// This goroutine may not be net/http's.
		if panicked := recover(); panicked != nil {
			(&exchange{Middleware: m, Request: r}).logPanic(panicked)
			p, err = nil, errors.New("its response broke off")
		}
	}()
	q, asESI := request{Request: r}, false
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && m.plain.renders {
		// An application's outer middleware must have its say, and this one may wrap a single route.
		cmp.Or[http.Handler](server.Handler, http.DefaultServeMux).ServeHTTP(c, r)
	} else {
		q = m.inspect(r)
		asESI = q.route.esi
		m.exchange(c, q, next)
	}
	if p, err = c.finish(); err != nil {
		return nil, err
	}
	if !succeeded(p.object.status) {
		return nil, fmt.Errorf("its status is %d", p.object.status)
	}
	p.template = m.templateOf(&q, p, asESI && mayHaveESI(p.object.contentType))
	if err = p.template.err; err == nil {
		err = at.include(&q, p, next)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}
