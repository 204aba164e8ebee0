package graphql

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// A core is what a Middleware and a Transport have in common: all but the way to the origin.
type core struct {
	config Config
	cache  *larder.Cache
	engine *engine.Engine
	// plans holds each document's plan, in the cache's own memory.
	plans *engine.Space
	schemas
	// proxy is set if the origin is across a network.
	proxy bool
	// maxAnswer is the largest answer that is read.
	maxAnswer int64
	// glancing is set if requests are only explained, so that nothing is kept or counted.
	glancing bool

	// matched says for each rule whether an operation has had its name.
	matched []atomic.Bool
	audit   sync.Once
	auditor *time.Timer
}

func newCore(cache *larder.Cache, config Config, settings httpcache.Config) (*core, error) {
	e := engine.Of(cache)
	schema, problems := config.check(settings)
	log := e.Log
	if settings.Proxy {
		log = nil // the gateway reports them with their lines
	}
	if err := config.report(problems, log); err != nil {
		return nil, err
	}
	config.Rules, config.Schema, config.OriginHeaders = slices.Clone(config.Rules), nil, maps.Clone(config.OriginHeaders)
	config.MaxBodySize = cmp.Or(config.MaxBodySize, 8<<20)
	config.MaxTokens, config.MaxDepth = cmp.Or(config.MaxTokens, 100_000), cmp.Or(config.MaxDepth, 200)
	if len(config.IDFields) == 0 {
		config.IDFields = []string{"id"}
	}
	g := &core{config: config, cache: cache, engine: e, proxy: settings.Proxy, maxAnswer: max(32<<20, settings.MaxObjectSize), matched: make([]atomic.Bool, len(config.Rules))}
	g.plans = e.OwnSpace("graphql documents", g)
	e.AtTenancyEnd(g.cancelAudit)
	g.beginSchemas(schema)
	return g, nil
}

// storeName tells apart, in a shared store, whatever would store another answer or the same one for longer.
func (g *core) storeName(name string) string {
	return name + " graphql " + keys.Hash(fmt.Sprintf("%#v %q %t", g.config.Rules, g.config.IDFields, g.config.Verbatim))
}

// auditAfter is how long after the first operation the rules that have matched none are reported.
const auditAfter = 10 * time.Minute

func (g *core) noteOperation(name string) {
	for i := range g.config.Rules {
		if g.config.Rules[i].Operation == name {
			g.matched[i].Store(true)
		}
	}
	g.audit.Do(func() {
		g.auditor = time.AfterFunc(auditAfter, func() {
			if names := g.unmatched(); len(names) > 0 && !g.engine.Closed() {
				g.engine.Log.Warn("larder: no GraphQL operation has had the name in these rules; has a client renamed it?", "operations", names)
			}
		})
	})
}

// cancelAudit is for rules that have been replaced.
func (g *core) cancelAudit() {
	if g.audit.Do(func() {}); g.auditor != nil {
		g.auditor.Stop()
	}
}

func (g *core) unmatched() (names []string) {
	for i, rule := range g.config.Rules {
		if rule.Operation != "" && !g.matched[i].Load() && !slices.Contains(names, rule.Operation) {
			names = append(names, rule.Operation)
		}
	}
	return names
}
