// Package httpcache is an HTTP cache (RFC 9111): as net/http [Middleware] for a
// server, and as a [Transport] for a client.
//
// A [Rule], a handler's [larder.SetPolicy] or else the response's own headers
// decide what is stored and for how long.
// Responses live in a [larder.Cache] beside its values, and are invalidated by
// the same tags: those in their Cache-Tag, Surrogate-Key and xkey headers, those
// given to [larder.Tag], and [URLTag].
package httpcache

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/internal/urltag"
)

// Config configures a Middleware. The zero Config works.
type Config struct {
	// MaxObjectSize is the largest body that is stored; larger ones pass through.
	// It can be at most a quarter of the cache's memory. The default is that or
	// 16 MiB, whichever is less.
	MaxObjectSize int64

	// StaleIfUnreachable is how long a stale response stands in for a 502, a 504,
	// a broken body or a load that times out, unless it forbids that or has its
	// own stale-if-error. The default is 10 minutes; a negative value means never.
	StaleIfUnreachable time.Duration

	// Name says whose responses these are in a shared store. Middlewares with one
	// name, in any process, serve each other's, so they must wrap the same handler.
	// Each Middleware of a Cache needs a different one.
	Name string

	// Deploy names the build whose responses these are in a shared store. The default is
	// larder.Config.Deploy, which covers values too, or else this program's VCS revision.
	Deploy string

	// Rules say how requests are cached. Without one that matches, the response decides.
	Rules []Rule
	// BypassCookies are added to those of every rule, and also apply where there is none.
	BypassCookies []string
	// Refresh is for the rules that allow it.
	Refresh Refresh
	// Edge is the CDNs in front of the Middleware, made for the same Cache. With it, a response gets their tag and
	// lifetime headers if its rule has an EdgeMaxAge or its own header gives a lifetime, and is otherwise private.
	Edge *edge.Edge
	// EdgeObeysVary says that the CDN keys on the headers that Vary names. Most do not by
	// default, so a response that depends on one is marked private for them.
	EdgeObeysVary bool
	// EdgeSets names the forwarding headers, such as X-Forwarded-Host, that the CDN or a proxy always
	// overwrites. A visitor could send any other, so a response to a request that has one is kept from the CDN.
	EdgeSets []string
	// OriginURL is as in a Rule, for the wrapped handler.
	OriginURL string

	// Proxy says that the handler passes requests on to another program. A response that
	// says nothing is then not given larder.Short, responses outlive this program's build,
	// and a Middleware in that program, on the same ledger, is asked for their tags.
	Proxy bool
}

type handle = hit.Handle

// Middleware caches the responses of the handlers that it wraps. Those handlers
// share its entries; two Middlewares share only their Cache's memory and tags.
type Middleware struct {
	handle
	engine *engine.Engine
	coder  *coder

	routes []*route
	// patterns has those of the routes, in the same order.
	patterns pattern.Index
	// plain is the route where no rule matches.
	plain *route

	maxObjectSize      int64
	staleIfUnreachable time.Duration
	// urlTag names the tag of a target on one site.
	urlTag func(site, target string) string
}

// New returns middleware that keeps its responses in cache.
func New(cache *larder.Cache, config Config) (*Middleware, error) {
	m, err := newCore(engine.Of(cache), config)
	if err != nil {
		return nil, err
	}
	if err := m.report(&config); err != nil {
		return nil, err
	}
	name := config.Name
	if len(config.BypassCookies) > 0 || config.OriginURL != "" {
		name += fmt.Sprintf("\n%q %t %q", config.BypassCookies, config.EdgeObeysVary, config.OriginURL)
	}
	if len(config.EdgeSets) > 0 {
		name += fmt.Sprintf("\nset %q", config.EdgeSets)
	}
	if m.plain = config.plainRoute(); m.plain.edges != nil {
		if m.plain.edges.Engine != m.engine {
			return nil, errors.New("httpcache: Config.Edge was made for another Cache, so it would not purge these responses")
		}
		name += fmt.Sprintf("\nedge %v %v %t", m.plain.edges.Controls, m.plain.edges.Tags, config.EdgeObeysVary)
	}
	if m.plain.space = m.newSpace(&config, name, false); m.plain.space == nil {
		return nil, fmt.Errorf("httpcache: the cache has a shared store and already has a Middleware named %q; give each its own Config.Name", config.Name)
	}
	includeRouting := sync.OnceValue(config.includeRouting)
	for i := range config.Rules {
		rule := &config.Rules[i]
		route, identity := config.newRoute(rule), name+"\n"+rule.fingerprint(&config)
		if rule.ESI {
			identity += includeRouting()
		}
		// Nil for a rule that repeats an earlier one, and so never matches.
		if route.space = m.newSpace(&config, identity, rule.AcrossDeploys); route.space != nil {
			m.routes = append(m.routes, route)
			m.patterns.Add(route.pattern)
		}
	}
	if m.plain.edges != nil {
		m.tagDeploy(&config, name)
	}
	for _, r := range append(slices.Clip(m.routes), m.plain) {
		m.engine.SetRoute(r.space, r.label())
	}
	m.handle = hit.NewHandle(m.answerHit)
	return m, nil
}

// report logs a Config's warnings, and returns its errors.
func (m *Middleware) report(config *Config) (err error) {
	for _, p := range config.Check() {
		where := "Config"
		if p.Rule >= 0 {
			where = fmt.Sprintf("Rules[%d] (%s)", p.Rule, config.Rules[p.Rule].Host+config.Rules[p.Rule].Path)
		}
		if p.Fatal {
			err = errors.Join(err, fmt.Errorf("httpcache: %s: %s", where, p.Text))
		} else if !config.Proxy {
			m.engine.Log.Warn("larder: "+p.Text, "rule", where)
		}
	}
	return err
}

// newSpace returns nil if a shared store already has one of that name.
func (m *Middleware) newSpace(config *Config, name string, acrossDeploys bool) *engine.Space {
	e := m.engine
	if !e.Shared() && !e.Letting() {
		return e.Space("http", new(byte))
	}
	deploy := ""
	if !acrossDeploys {
		deploy = m.deploy(config)
	}
	prefix := m.storePrefix("http", name, deploy)
	if e.Letting() {
		return e.TenantSpace("http", prefix, storeCodec, m)
	}
	return e.SharedSpace("http", prefix, storeCodec)
}

func (m *Middleware) deploy(config *Config) string {
	if deploy := cmp.Or(config.Deploy, m.engine.Deploy); deploy != "" || config.Proxy {
		return deploy
	}
	return thisBuild()
}

// newCore returns what a Middleware and a Transport have in common. It has no route yet.
func newCore(e *engine.Engine, config Config) (*Middleware, error) {
	largest := e.Budget() / 4
	if config.MaxObjectSize < 0 || config.MaxObjectSize > largest {
		return nil, fmt.Errorf("httpcache: the object limit is %d bytes; it must be between 0 and a quarter of the memory budget (%d)",
			config.MaxObjectSize, largest)
	}
	m := &Middleware{
		engine:             e,
		urlTag:             urltag.For,
		maxObjectSize:      cmp.Or(config.MaxObjectSize, min(16<<20, largest)),
		staleIfUnreachable: max(0, cmp.Or(config.StaleIfUnreachable, 10*time.Minute)),
	}
	m.coder = newCoder(e, m.maxObjectSize)
	return m, nil
}

// storePrefix tells apart whatever would store another response, or the same one for longer.
func (m *Middleware) storePrefix(layer, name, deploy string) string {
	fingerprint := keys.Hash(fmt.Sprintf("%q %q %d", name, deploy, m.staleIfUnreachable))
	return fmt.Sprintf("%s:%s:v1:%s:", m.engine.Name, layer, fingerprint[:12])
}

// Handler returns next behind the cache.
//
// While other requests may be waiting for its response, next runs with the
// request's context values but not its cancellation. A stale-while-revalidate
// refresh runs after the request that caused it has ended, so wrap a whole router
// rather than its routes if it recycles its context values. chi's are taken care of.
func (m *Middleware) Handler(next http.Handler) http.Handler {
	return m.entrance(func(w http.ResponseWriter, r *http.Request) {
		if m.engine.Shared() && r.Header[hopHeader] != nil {
			m.serveHop(w, r, next)
		} else {
			m.serve(w, r, next)
		}
	})
}

func (m *Middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	q := m.inspect(r)
	if q.noteOuter(w.Header()); q.route.esi && r.Header["Upgrade"] == nil {
		m.servePage(w, q, next)
	} else {
		m.exchange(w, q, next)
	}
}

func (m *Middleware) exchange(w http.ResponseWriter, q request, next http.Handler) {
	x := exchange{Middleware: m, next: q.route.handler(next), w: w, request: q}
	x.serve()
}

// answerHit is the first step of serve, rendered as bytes.
func (m *Middleware) answerHit(r *http.Request, dst []byte) (hit.Response, bool) {
	q := m.inspect(r)
	if m.engine.Shared() && r.Header[hopHeader] != nil {
		return hit.Response{}, false
	}
	var found finding
	var ok bool
	if !q.route.esi {
		found, ok = m.findFresh(&q)
	} else if page, fresh := m.freshPart(&q); fresh {
		switch t := page.template; {
		case !mayHaveESI(page.object.contentType) || (t != nil && t.err == nil && !t.marked):
			found, ok = finding{entry: page.entry, object: page.object, now: m.engine.Now()}, true
		case t != nil && t.err == nil:
			return m.answerPage(&q, &page, dst)
		}
	}
	if !ok {
		return hit.Response{}, false
	}
	reply := m.reply(&q, found.entry, found.object, outcome{status: engine.Hit}, found.now)
	q.route.space.CountHit()
	return hit.Response{Head: reply.appendHead(dst), Body: reply.body, Done: m.pinWhileSent(&reply)}, true
}

// findFresh reports whether memory can answer a request with nothing else to be done.
func (m *Middleware) findFresh(q *request) (finding, bool) {
	if q.bypass != "" || q.need == engine.NeedReload {
		return finding{}, false
	}
	var buffer keyBuffer
	trustedUntil := m.engine.TrustedUntil()
	found, _ := m.find(q, buffer[:0])
	return found, found.object != nil && found.entry.Fresh(found.now) && found.now < trustedUntil && !found.entry.Doubted()
}
