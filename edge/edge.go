// Package edge keeps CDNs in step with a cache: each invalidation, made on any node, becomes a purge.
//
//	cdn, err := fastly.New(fastly.Config{...})
//	edges, err := edge.New(cache, cdn)
//	pages, err := httpcache.New(cache, httpcache.Config{Edge: edges, Rules: rules})
//
// The middleware then gives each response the tag and lifetime headers that those CDNs obey,
// and marks private whatever they must not keep. With a shared store one node purges for all,
// and another takes over from where it stopped. docs/cdn.md has the details.
package edge

import (
	"context"
	"fmt"
	"slices"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/grant"
	"github.com/larder-cache/larder/internal/ledger"
)

type handle = grant.Handle

// Edge is the CDNs in front of a cache. It is safe for concurrent use.
type Edge struct {
	handle
	purgers []*purger
}

// New starts to purge CDNs, until the cache is closed. Unless a shared store says how far
// they have been purged, it begins with all of the cache's responses. If one stands in front of another, give it first.
func New(cache *larder.Cache, cdns ...CDN) (*Edge, error) {
	e := new(Edge)
	edges := &grant.Edges{Engine: engine.Of(cache), Salt: ledger.Hash("edge " + engine.Of(cache).Name), Serves: e.serves}
	if err := describe(edges, cdns); err != nil {
		return nil, err
	}
	e.handle = grant.NewHandle(edges)
	for i, cdn := range cdns {
		p := newPurger(edges, cdn)
		// Those of one kind are taken to stand side by side.
		for j, other := range cdns {
			if other.Headers != cdn.Headers && j > i {
				p.behind = append(p.behind, ledger.Hash(other.lateTag()))
			}
			p.behindAnother = p.behindAnother || (other.Headers != cdn.Headers && j < i)
		}
		if e.purgers = append(e.purgers, p); p.paths != nil {
			edges.Reaches = e.reaches
		}
		if p.start(); !edges.Engine.AddPurger(p) {
			p.Close()
			return nil, larder.ErrClosed
		}
	}
	return e, nil
}

// Flush waits until every CDN has accepted a purge for each invalidation so far.
// Call it on a host that freezes a process once it has answered; elsewhere purges follow by themselves.
func (e *Edge) Flush(ctx context.Context) error {
	for _, p := range e.purgers {
		if err := p.flush(ctx); err != nil {
			return fmt.Errorf("edge: %s has not been purged yet: %w", p.Name, err)
		}
	}
	return nil
}

func (e *Edge) serves(deploy ledger.Tag) (withdraw func()) {
	for _, p := range e.purgers {
		p.serves(deploy)
	}
	return func() {
		served := false
		for _, p := range e.purgers {
			served = p.withdraw(deploy)
		}
		// With a store too: the roster never hears of a deploy that is shorter than a tick.
		if !served {
			e.purgers[0].engine.MarkForEdges(deploy)
		}
	}
}

func (e *Edge) reaches(tags []string, target string, learn bool) bool {
	return !slices.ContainsFunc(e.purgers, func(p *purger) bool { return p.paths != nil && !p.paths.reaches(tags, target, learn) })
}
