package graphql

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/internal/router"
)

// This file keeps the schema, which may have to be asked of the origin.

const (
	// schemaPatience is how long the first requests wait for the schema.
	schemaPatience = 5 * time.Second
	// schemaMaxAge is how often it is asked for again, and schemaMinAge how soon if a document has what it lacks.
	schemaMaxAge = 10 * time.Minute
	schemaMinAge = time.Minute
)

// A knowledge is how documents are analysed at one time.
type knowledge struct {
	gqldoc.Options
	// id is in the keys of plans and answers, whose tags depend on the schema.
	id string
}

type schemas struct {
	current atomic.Pointer[knowledge]
	// tried is closed once the first requests need wait no longer. It is nil if the schema was given.
	tried   chan struct{}
	endWait func()

	mu      sync.Mutex
	asking  bool
	askedAt engine.Instant
	// pause is how long after askedAt it is asked for again.
	pause    time.Duration
	failures int
}

func (g *core) beginSchemas(given *gqldoc.Schema) {
	if g.learn(given); given == nil {
		g.tried = make(chan struct{})
		g.endWait = sync.OnceFunc(func() { close(g.tried) })
	}
}

func (g *core) learn(schema *gqldoc.Schema) {
	k := &knowledge{Schema: schema, IDFields: g.config.IDFields, MaxTokens: g.config.MaxTokens, MaxDepth: g.config.MaxDepth}
	if schema != nil {
		k.id = schema.Fingerprint()
	}
	k.id = keys.Hash(k.id)
	g.current.Store(k)
}

var errNoSchema = errors.New("its answer has no schema that can be read; introspection may be off, or need a credential")

// An introspector sends the origin a request's body, and returns its reply.
type introspector func(ctx context.Context, body []byte) (*reply, error)

// awaitSchema has the origin asked for its schema if that is due, and waits for the first attempt.
func (g *core) awaitSchema(ctx context.Context, prepare func() introspector) {
	if g.tried == nil {
		return
	}
	g.mu.Lock()
	due := !g.asking && g.engine.Now()-g.askedAt >= g.pause
	g.asking = g.asking || due
	g.mu.Unlock()
	if due {
		go g.introspect(router.Fork(detached(ctx)), prepare())
	}
	select {
	case <-g.tried:
	case <-ctx.Done():
	}
}

// detached returns a context that outlives its request, and in which reads are nobody's and part of nothing.
func detached(ctx context.Context) context.Context {
	return engine.WithScope(context.WithoutCancel(ctx), engine.Scope{})
}

func (g *core) introspect(ctx context.Context, ask introspector) {
	defer g.endWait()
	defer time.AfterFunc(schemaPatience, g.endWait).Stop()
	ctx, cancel := context.WithTimeout(engine.WithReadOnly(ctx), time.Minute)
	defer cancel()
	var schema *gqldoc.Schema
	err := protect.Call(func() error {
		r, err := ask(ctx, appendRequest(nil, gqldoc.IntrospectionQuery, "", nil, nil))
		if err != nil {
			return err
		}
		defer r.body.release()
		if r.status != http.StatusOK || r.body.err != nil {
			return fmt.Errorf("the origin answered with status %d, or with too much", r.status)
		}
		if schema, err = gqldoc.ParseSchema(r.body.data); err != nil {
			return errNoSchema // the other quotes the answer, which may repeat the credential that was refused
		}
		return nil
	})

	g.mu.Lock()
	defer g.mu.Unlock()
	g.asking, g.askedAt, g.pause = false, g.engine.Now(), schemaMaxAge
	if err != nil {
		if g.pause, g.failures = min(schemaMaxAge, schemaPatience<<min(g.failures, 10)), g.failures+1; g.failures == 1 {
			g.warnOfNoSchema(err)
		}
		return
	}
	before := g.current.Load()
	g.failures = 0
	if g.learn(schema); g.current.Load().id != before.id {
		for i := range g.config.Rules {
			if missing := g.config.Rules[i].missingFrom(schema); missing != "" {
				g.engine.Log.Warn("larder: a GraphQL rule can never match: " + missing)
			}
		}
	}
}

func (g *core) warnOfNoSchema(err error) {
	consequence := "the last one is kept"
	switch {
	case g.current.Load().Schema != nil:
	case g.hasTypeRules():
		consequence = "nothing is cached, since type rules need it; give it as a file"
	default:
		consequence = "entities are seen only where a document selects their id; give it as a file"
	}
	g.engine.Log.Warn("larder: the origin did not give its GraphQL schema, so "+consequence, "error", keys.RedactQuoted(protect.Loggable(err)))
}

func (g *core) hasTypeRules() bool {
	return slices.ContainsFunc(g.config.Rules, func(r Rule) bool { return r.Type != "" })
}

// doubtSchema is called for a document that has what the schema lacks. The origin may have been upgraded.
func (g *core) doubtSchema() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pause = min(g.pause, schemaMinAge)
}
