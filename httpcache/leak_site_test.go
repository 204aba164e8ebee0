package httpcache_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

// This file builds the application and the gateways of a leakPlan.

type leakSite struct {
	*leakPlan
	t      *rapid.T
	store  store.Store
	caches []*larder.Cache
	// nodes are where visitors arrive.
	nodes []http.Handler

	version, tickets atomic.Int64
}

func newLeakSite(t *rapid.T, plan *leakPlan) *leakSite {
	s := &leakSite{leakPlan: plan, t: t}
	node := s.newApplication
	if plan.Store {
		s.store = memstore.New(1000)
	}
	if plan.Proxy {
		origin := leakProxy(s.newApplication())
		node = func() http.Handler { return s.newMiddleware(s.newCache(), true).Handler(origin) }
	}
	if s.nodes = append(s.nodes, node()); plan.Store {
		s.nodes = append(s.nodes, node())
	}
	return s
}

func (s *leakSite) newCache() *larder.Cache {
	cache, err := larder.New(larder.Config{Memory: 2 << 20, Store: s.store, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { cache.Close() })
	s.caches = append(s.caches, cache)
	return cache
}

func (s *leakSite) newMiddleware(cache *larder.Cache, proxy bool) *httpcache.Middleware {
	config := httpcache.Config{Name: fmt.Sprint("proxy ", proxy), Proxy: proxy}
	for i, page := range s.Pages {
		rule := page.App
		if proxy {
			rule = page.Gateway
		}
		if rule.Kind != "" {
			config.Rules = append(config.Rules, rule.forPage(i))
		}
	}
	middleware, err := httpcache.New(cache, config)
	if err != nil {
		s.t.Fatal(err)
	}
	return middleware
}

func (s *leakSite) newApplication() http.Handler {
	cache := s.newCache()
	account := larder.Define(cache, "account", leakPolicies["private policy"], func(ctx context.Context, _ string) (string, error) {
		return leakUserOf(ctx), nil
	})
	cached := s.newMiddleware(cache, false).Handler
	mux, router := http.NewServeMux(), chi.NewRouter()
	if s.Mount == "chi Use" {
		router.Use(cached)
	}
	for i := range s.Pages {
		page := &leakHandler{leakPage: &s.Pages[i], site: s, index: i, account: account}
		switch s.Mount {
		case "chi Use":
			router.Handle(leakPattern(i), page)
		case "chi With":
			router.With(cached).Handle(leakPattern(i), page)
		case "inside ServeMux":
			mux.Handle(leakPattern(i), cached(page))
		default:
			mux.Handle(leakPattern(i), page)
		}
	}
	server := new(http.Server) // fragments are requested through its Handler
	switch s.Mount {
	case "chi Use", "chi With":
		server.Handler = s.signIn(router)
	case "around ServeMux":
		server.Handler = s.signIn(cached(mux))
	default:
		server.Handler = s.signIn(mux)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server.Handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, server)))
	})
}

type leakUserKey struct{}

func leakUserOf(ctx context.Context) string {
	user, _ := ctx.Value(leakUserKey{}).(string)
	return user
}

// signIn is the application's outer middleware. It removes X-Sso, so that only the context says who those users are.
func (s *leakSite) signIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := r.Header.Get("X-Sso")
		if user == "" && s.WithUser {
			_, session, _ := strings.Cut(r.Header.Get("Cookie"), "session=")
			user = leakMarker.FindString(session + r.Header.Get("Authorization") + r.Header.Get("X-Member"))
		}
		if user != "" {
			r = r.Clone(context.WithValue(larder.WithUser(r.Context(), user), leakUserKey{}, user))
			r.Header.Del("X-Sso")
		}
		next.ServeHTTP(w, r)
	})
}

type leakHandler struct {
	*leakPage
	site    *leakSite
	index   int
	account *larder.Query[string, string]
}

func (p *leakHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := ""
	// Each visit moves the clock on by a microsecond. A count of calls would leave it to the scheduler which fragment fails.
	if time.Now().UnixMicro()%2 == 0 {
		fault = p.Fault
	}
	time.Sleep(p.Think)
	// Read late, when a router may have given its state to another request.
	id := cmp.Or(chi.URLParam(r, "id"), r.PathValue("id"))
	larder.Tag(r.Context(), "item:"+id)
	p.describe(w.Header(), r)
	version := fmt.Sprint(p.site.version.Load())
	if p.OwnVersion {
		version += r.Header.Get("X-Member") + leakUserOf(r.Context())
	}
	if p.Validator && fault == "" && httpcache.NotModified(w, r, version) {
		return
	}

	language := r.Header.Get("Accept-Language")
	if p.OneLanguage {
		language = "any"
	}
	top := fmt.Sprintf("<page /p%d/%s %s>%s%s", p.index, id, language, p.read(r, "before the header"), p.echo(r))
	bottom := strings.Repeat("<p>enough to be compressed</p>", 40)
	for _, page := range p.Includes {
		bottom += fmt.Sprintf(`<esi:include src="/p%d/%s" onerror="continue"/>`, page, id)
	}
	if p.Length {
		w.Header().Set("Content-Length", strconv.Itoa(len(top)+2*leakSlot+len(bottom)))
	}
	status, _ := strconv.Atoi(fault)
	w.WriteHeader(cmp.Or(status, 200))
	io.WriteString(w, top)
	io.WriteString(w, p.read(r, "after the header"))
	if p.Query == "after a flush" {
		w.(http.Flusher).Flush()
	}
	if time.Sleep(p.Dribble); fault == "panic" {
		panic(http.ErrAbortHandler)
	}
	io.WriteString(w, p.read(r, "after a flush")+bottom)
}

func (p *leakHandler) describe(h http.Header, r *http.Request) {
	h.Set("Content-Type", "text/html")
	if policy, ok := leakPolicies[p.Says]; ok {
		larder.SetPolicy(r.Context(), policy)
	} else if p.Says != "" {
		addLines(h, lines(p.Says))
	}
	if p.Vary {
		h.Set("Vary", "Accept-Language")
	}
	if p.SetCookie {
		h.Set("Set-Cookie", fmt.Sprint("ticket=", p.site.tickets.Add(1)))
	}
	if p.Echo {
		h.Set("X-Echo", p.echo(r))
	}
}

func (p *leakHandler) echo(r *http.Request) string {
	if !p.Echo {
		return ""
	}
	seen := fmt.Sprint(r.Header, r.RemoteAddr)
	// No scope can take a value out of the context, so under a public one it is the handler that must leave it alone.
	if p.App.Kind != "public" {
		seen += leakUserOf(r.Context())
	}
	return seen
}

// leakSlot is the width of a user's name in a page, whose length can thus be known before the name is.
const leakSlot = 16

func (p *leakHandler) read(r *http.Request, when string) string {
	name := ""
	if p.Query == when {
		result, _ := p.account.Get(r.Context(), "name") // a guest has none
		name = result.Value
	}
	return fmt.Sprintf("%*s", leakSlot, name)
}

// leakProxy passes on only what a connection would: no context value, and no ResponseWriter that the origin could recognise.
func leakProxy(origin http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)()
		wire := &leakWire{to: w, header: http.Header{}}
		origin.ServeHTTP(wire, r.Clone(ctx))
		wire.WriteHeader(200)
	})
}

type leakWire struct {
	to     http.ResponseWriter
	header http.Header
	begun  bool
}

func (w *leakWire) Header() http.Header { return w.header }

func (w *leakWire) WriteHeader(status int) {
	if !w.begun {
		w.begun = true
		maps.Copy(w.to.Header(), w.header.Clone())
		w.to.WriteHeader(status)
	}
}

func (w *leakWire) Write(p []byte) (int, error) {
	w.WriteHeader(200)
	return w.to.Write(p)
}

func (w *leakWire) Flush() {
	w.WriteHeader(200)
	w.to.(http.Flusher).Flush()
}
