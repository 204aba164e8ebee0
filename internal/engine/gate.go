package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// A gate is the breaker of a shared store. One slow call shuts it, and it is
// opened by a probe in the background, so no second read has to wait.
type gate struct {
	log   *slog.Logger
	probe func(context.Context) error
	shut  atomic.Bool

	mu       sync.Mutex
	rest     time.Duration
	openedAt time.Time
}

const (
	minRest = 50 * time.Millisecond
	// maxRest is reached by a store that passes its probes and goes on being slow for real calls.
	maxRest       = 5 * time.Second
	maxProbePause = time.Second
)

// trip shuts the gate until a probe succeeds or ctx is done.
func (g *gate) trip(ctx context.Context, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut.Swap(true) {
		return
	}
	if g.rest = min(2*g.rest, maxRest); time.Since(g.openedAt) > maxRest {
		g.rest = minRest
		g.log.Warn("larder: the store is slow, so it is skipped until it answers in time", "error", cause)
	}
	go g.reopen(ctx, g.rest)
}

func (g *gate) reopen(ctx context.Context, pause time.Duration) {
	for ; ; pause = min(2*pause, maxProbePause) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if g.probe(ctx) == nil {
			break
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.openedAt = time.Now()
	g.shut.Store(false)
}
