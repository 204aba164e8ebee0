package pace

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/store"
)

// Limits are the configured ones. Zero is no limit.
type Limits struct {
	Requests    int
	Per         time.Duration
	Concurrency int
}

// Options configure a Pacer.
type Options struct {
	// Name is for statistics.
	Name string
	Limits
	// PerCredential gives each credential the Limits to itself.
	PerCredential bool
	// Unstated is the scope of a report that names none. If it is Unstated too, a refusal holds back only its key.
	Unstated Scope
	// Queue bounds the calls that wait in one lane, and MaxWait how long each does.
	Queue   int
	MaxWait time.Duration

	// Store is nil if there is none. Its keys start with Prefix.
	Store   store.Shared
	Prefix  string
	Timeout time.Duration
	// Usable reports whether the store is worth calling, and Slow is told of a call that timed out.
	Usable func() bool
	Slow   func(error)

	Log       *slog.Logger
	ErrClosed error
}

// A Pacer is one budget on one node.
type Pacer struct {
	Options
	node string

	open    context.Context // ends with Close
	shut    context.CancelFunc
	tendMu  sync.Mutex
	tending sync.WaitGroup

	mu    sync.Mutex
	lanes map[laneID]*lane
	// sweepAt is the number of lanes at which the useless ones are next removed.
	sweepAt  int
	breakers map[[2]string]*breaker // while calls are failing
	// heldKeys holds the refusals that may be about one visitor.
	heldKeys           map[[2]string]instant
	lastHold, warnedAt instant
}

type laneID struct {
	scope            Scope // Unstated is for the configured limits
	site, credential string
}

// maxTracked bounds the lanes, breakers and held keys, which visitors can make any number of.
const maxTracked = 4096

// New returns a pacer, which must be closed.
func New(o Options) *Pacer {
	p := &Pacer{
		Options: o, node: rand.Text()[:12], lanes: map[laneID]*lane{}, breakers: map[[2]string]*breaker{}, heldKeys: map[[2]string]instant{},
	}
	p.open, p.shut = context.WithCancel(context.Background())
	return p
}

// Close ends the waits, and gives the node's share back to the fleet.
func (p *Pacer) Close() {
	p.tendMu.Lock()
	p.shut()
	p.tendMu.Unlock()
	p.tending.Wait()
}

// start runs f on a goroutine that Close waits for, unless it is too late for that.
func (p *Pacer) start(f func()) bool {
	p.tendMu.Lock()
	defer p.tendMu.Unlock()
	if p.open.Err() == nil {
		p.tending.Go(f)
	}
	return p.open.Err() == nil
}

func (p *Pacer) use(id laneID, limits Limits, at instant) *lane {
	l := p.lanes[id]
	if l == nil {
		if len(p.lanes) >= p.sweepAt {
			p.sweep(at)
		}
		l = p.newLane(p.Prefix+keys.Hash(string(rune('0'+id.scope))+id.site+" "+id.credential), limits)
		p.lanes[id] = l
	}
	l.users++
	return l
}

// sweep removes the lanes that know nothing and, past the limit, some credentials' that will have to learn again.
func (p *Pacer) sweep(at instant) {
	maps.DeleteFunc(p.lanes, func(_ laneID, l *lane) bool { return l.users == 0 && l.knowsNothing(at) })
	for _, sitesToo := range [...]bool{false, true} {
		maps.DeleteFunc(p.lanes, func(id laneID, l *lane) bool {
			return len(p.lanes) > maxTracked && l.users == 0 && (id.credential != "" || (sitesToo && id.site != ""))
		})
	}
	p.sweepAt = len(p.lanes) + max(64, len(p.lanes)/4)
}

func (p *Pacer) holdKey(call *Call, at, until instant) {
	if len(p.heldKeys) >= 2*maxTracked {
		maps.DeleteFunc(p.heldKeys, func(_ [2]string, until instant) bool { return until <= at || len(p.heldKeys) > maxTracked })
	}
	if call.Identify != nil {
		key, visitor := call.Identify()
		p.heldKeys[[2]string{key}], p.heldKeys[[2]string{key, visitor}], p.lastHold = until, until, max(p.lastHold, until)
	}
}

// heldUntil holds back anyone's refresh of a key, but lets a visitor with nothing to be served try for themselves.
func (p *Pacer) heldUntil(call *Call, at instant) instant {
	if at >= p.lastHold || call.Identify == nil {
		return 0
	}
	key, visitor := call.Identify()
	if call.Priority > Read {
		visitor = ""
	}
	return p.heldKeys[[2]string{key, visitor}]
}

func (p *Pacer) noteHealth(caller [2]string, failed bool, at instant) {
	b := p.breakers[caller]
	switch {
	case !failed:
		if delete(p.breakers, caller); b != nil && b.failures >= spareAfter {
			p.Log.Info("larder: the origin answers again")
		}
		return
	case b == nil:
		maps.DeleteFunc(p.breakers, func([2]string, *breaker) bool { return len(p.breakers) >= maxTracked })
		b = new(breaker)
		p.breakers[caller] = b
	}
	if b.fail(at); b.failures == spareAfter {
		p.Log.Warn("larder: the origin keeps failing, so stale values are served without asking it")
	}
}
