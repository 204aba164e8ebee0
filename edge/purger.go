package edge

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/grant"
	"github.com/larder-cache/larder/internal/ledger"
)

const (
	// itemBytes is what an item costs, with its name, its slot and its place in line.
	itemBytes = 320
	// closeGrace is how long Close waits for what has not been purged once.
	closeGrace = 4 * time.Second
)

// A purger serves one CDN. One goroutine follows the ledger into its queue, and another sends from there.
type purger struct {
	CDN
	edges  *grant.Edges
	engine *engine.Engine
	paths  *pathBook // nil for a CDN that knows tags
	// everything is the name of the target that reaches all responses.
	everything string
	maxItems   int
	// behind has the lateTag of each CDN that this one may refill from, and behindAnother is set if it is such a one.
	behind        []ledger.Tag
	behindAnother bool

	// source is where the marks come from.
	source source
	open   context.Context
	shut   context.CancelFunc
	ended  sync.WaitGroup
	wake   chan struct{}

	mu    sync.Mutex
	queue queue
	// The queue has had every mark of the epoch through this position. The waves come after that.
	epoch   uint64
	through position
	waves   []wave
	// counts has the counters, the CDN's error, and whether this node is the one that purges.
	counts engine.EdgeStats
	// theirs is what the node that does has last stored, if it is another.
	theirs     record
	storeError string
	// late is set while the backlog has had a purge that waited for longer than the load timeout.
	late    bool
	deploys []ledger.Tag
	// moved is closed, if there is one, when a flush may have ended.
	moved chan struct{}
}

// A source brings a purger its marks.
type source interface {
	follow(ctx context.Context)
	// head returns the position of the latest mark.
	head(ctx context.Context) (epoch uint64, at position, err error)
	// leave is called last.
	leave()
}

// A wave is marks that some node may not have yet. It could give the CDN its old response again.
type wave struct {
	marks         ledger.Set
	from, through position
	seenAt        time.Time
	// once is as in an item.
	once bool
	// sentAt, unless it is zero, is when an earlier holder of the lock had purged them once.
	sentAt time.Time
}

func newPurger(edges *grant.Edges, cdn CDN) *purger {
	e, l := edges.Engine, &cdn.Limits
	p := &purger{
		CDN: cdn, edges: edges, engine: e, through: lost, wake: make(chan struct{}, 1),
		everything: string(edges.AppendTag(nil, ledger.Everything)), maxItems: max(100, int(e.Budget()/32/itemBytes)),
	}
	p.counts.Name, p.theirs.Sent = cdn.Name, lost
	p.queue.passes = []time.Duration{l.Gather, max(l.Gather, l.Echo), max(l.Gather, l.Echo) + min(e.LoadTimeout(), 24*time.Hour)}
	p.open, p.shut = context.WithCancel(context.Background())
	if cdn.Paths != nil {
		p.paths, p.everything = newPathBook(e, &cdn, p.storeKey()), allPaths
	}
	if shared := e.SharedStore(); shared != nil {
		p.source = newFleetSource(p, shared)
	} else {
		p.source = newLocalSource(p)
	}
	return p
}

func (p *purger) start() {
	p.ended.Go(func() { p.source.follow(p.open) })
	p.ended.Go(func() { p.send(p.open) })
	if p.paths != nil {
		p.ended.Go(func() { p.paths.publish(p.open) })
	}
}

// Close implements engine.Purger.
func (p *purger) Close() {
	if stats := p.Stats(); stats.Purging && stats.Error == "" {
		ctx, cancel := context.WithTimeout(p.open, closeGrace)
		_ = p.flush(ctx) // the next node to purge, or the next start, sees to the rest
		cancel()
	}
	p.shut()
	p.ended.Wait()
	p.source.leave()
}

// Marking implements engine.Purger.
func (p *purger) Marking(tags []string) {
	if p.paths != nil {
		p.paths.learn(tags)
	}
}

// admit queues the marks of the first wave, once every node has them.
func (p *purger) admit(ctx context.Context) {
	w := p.waves[0] // only the caller changes the waves
	targets := p.targets(ctx, w.marks)

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, t := range targets {
		if !w.sentAt.IsZero() {
			p.queue.recall(t, w.from, w.sentAt)
			continue
		}
		it := p.queue.mark(t, w.from, now)
		if it.once = w.once; w.seenAt.Before(it.owedAt) {
			it.owedAt = w.seenAt
		}
	}
	if len(p.queue.items) > p.maxItems {
		p.collapse(now)
	}
	p.through, p.waves = w.through, slices.Delete(p.waves, 0, 1)
	p.changed()
}

func (p *purger) targets(ctx context.Context, marks ledger.Set) (targets []target) {
	if marks[ledger.Everything] == ledger.Hard || slices.ContainsFunc(p.behind, func(late ledger.Tag) bool { return marks[late] != ledger.None }) {
		return []target{{name: p.everything}}
	}
	if p.paths != nil {
		return p.paths.targets(ctx, marks)
	}
	worst := ledger.None
	for tag, kind := range marks {
		targets, worst = append(targets, p.tagTarget(tag, kind)), max(worst, kind)
	}
	if worst > marks[ledger.Everything] {
		targets = append(targets, p.tagTarget(grant.Overflow, worst))
	}
	return targets
}

func (p *purger) tagTarget(tag ledger.Tag, kind ledger.Kind) target {
	return target{string(p.edges.AppendTag(nil, tag)), kind == ledger.Soft}
}

// collapse needs p.mu.
func (p *purger) collapse(now time.Time) {
	if p.counts.Collapses++; p.counts.Collapses&(p.counts.Collapses-1) == 0 { // ever more rarely
		p.engine.Log.Warn("larder: there is more to purge than the CDN's limits allow, so all of the cache's responses are purged instead",
			"cdn", p.Name, "items", len(p.queue.items), "times", p.counts.Collapses)
	}
	p.queue.collapse(p.everything, now)
}

// changed wakes the sender and the flushes. It needs p.mu.
func (p *purger) changed() {
	signal(p.wake)
	if p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// state returns how far the CDN has been purged, by whichever node does it. It needs p.mu.
func (p *purger) state() record {
	if !p.counts.Purging {
		return p.theirs
	}
	at := p.queue.progress(p.through)
	for _, w := range p.waves {
		if w.sentAt.IsZero() {
			at.wait(len(w.marks), w.seenAt)
		}
	}
	r := record{Epoch: p.epoch, Sent: at.sent, Done: at.done, Stats: p.counts}
	if r.Stats.Pending = at.pending; at.pending > 0 {
		r.Stats.Lag = time.Since(at.oldest)
	}
	return r
}

// Stats implements engine.Purger.
func (p *purger) Stats() engine.EdgeStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.state().Stats
	if stats.Name, stats.Purging = p.Name, p.counts.Purging; p.storeError != "" {
		stats.Error = p.storeError
	}
	return stats
}

func (p *purger) flush(ctx context.Context) error {
	epoch, head, err := p.source.head(ctx)
	for err == nil {
		p.mu.Lock()
		at := p.state()
		if p.moved == nil {
			p.moved = make(chan struct{})
		}
		moved := p.moved
		p.mu.Unlock()
		if at.Epoch == epoch && at.Sent >= head {
			return nil
		}
		select {
		case <-moved:
		case <-p.open.Done():
			return larder.ErrClosed
		case <-ctx.Done():
			if failure := p.Stats().Error; failure != "" {
				return errors.Join(ctx.Err(), errors.New(failure))
			}
			return ctx.Err()
		}
		if at.Epoch != epoch { // the ledger may have started again
			epoch, head, err = p.source.head(ctx)
		}
	}
	return err
}
