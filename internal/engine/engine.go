// Package engine is Larder's one read path: look an entry up, begin or join its
// load, then commit or abandon that load. [Engine.Read] runs these steps for
// values; the HTTP cache runs the same steps itself so that it can stream.
package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/pace"
	"github.com/larder-cache/larder/store"
)

// ErrClosed ends the loads of a closed engine.
var ErrClosed = fleet.ErrClosed

// Options configure an engine. None has a default.
type Options struct {
	Memory         int64
	LoadTimeout    time.Duration
	RefreshWorkers int
	Logger         *slog.Logger
	// MaxEntries is zero for no limit.
	MaxEntries int

	// Store is nil if there is none.
	Store         store.Store
	StoreTimeout  time.Duration
	MaxStoredSize int
	Name, Deploy  string
	Leaseless     bool
	// Carry may be nil.
	Carry func(caller, clean context.Context) context.Context
}

// Instant is a time on the engine's monotonic clock.
type Instant = time.Duration

// Engine holds one cache's entries, loads and marks.
type Engine struct {
	Log *slog.Logger
	// Markers remembers the keys whose loads cannot be shared.
	Markers *Markers
	// Memos remembers what the keys of URLs were made of.
	Memos *Memos
	// Name and Deploy are the cache's.
	Name, Deploy string

	carry   func(caller, clean context.Context) context.Context
	started time.Time
	// trustedUntil is when the node's lease ends: never, without a shared ledger.
	trustedUntil atomic.Int64
	loadTimeout  time.Duration
	ledger       *ledger.Ledger
	memory       *memory
	// At most one of store and shared is set: the first for a store without a ledger.
	store  *guardedStore
	shared *sharedTier
	format *envelope.Format
	// backlog is the memory held by the writes of finished loads.
	backlog atomic.Int64

	tracer    atomic.Pointer[Tracer]
	debugging atomic.Bool
	flights   flights
	waits     waits
	watched   *watchList
	fates     fates
	refreshes workers
	reloads   reloads
	sequence  atomic.Uint64

	invalidations, expirations atomic.Int64
	recent                     recent
	operations                 operations
	census                     census
	// repeating is the memory held by invalidations that wait to be repeated.
	repeating atomic.Int64

	spacesMu sync.Mutex
	spaces   map[any]*Space
	pacers   []*pace.Pacer
	former   map[label]*Counts // of retired spaces
	letting  atomic.Pointer[Tenancy]

	purgers purgers

	closing, closed atomic.Bool
	open            context.Context // ends with Close
	shut            context.CancelFunc
	sweeper         sync.WaitGroup
}

// New starts an engine, which must be closed.
func New(o Options) *Engine {
	e := &Engine{
		Log:         o.Logger,
		Markers:     newMarkers(o.Memory / 512),
		Memos:       newMemos(o.Memory / 512),
		carry:       o.Carry,
		started:     time.Now(),
		loadTimeout: o.LoadTimeout,
		ledger:      ledger.New(o.Memory / ledgerShare),
		Name:        o.Name, Deploy: o.Deploy,
		format:    envelope.NewFormat(o.MaxStoredSize),
		watched:   newWatchList(o.Memory / 512),
		fates:     newFates(o.Memory / 512),
		refreshes: workers{limit: o.RefreshWorkers},
		spaces:    map[any]*Space{},
		former:    map[label]*Counts{},
	}
	e.open, e.shut = context.WithCancel(context.Background())
	e.memory = newMemory(o.Memory, e.Markers.bytes()+e.Memos.bytes()+e.watched.bytes()+e.fates.bytes(), o.MaxEntries, e.ledger,
		func(key Key) { e.NoteFate(key, ReasonEvicted) })
	e.noteLogLevel()
	e.trustedUntil.Store(int64(never))
	if shared, ok := o.Store.(store.Shared); ok {
		e.connect(shared, o)
	} else if o.Store != nil {
		e.store = newGuardedStore(o)
	}
	e.sweeper.Go(e.sweepUntilClosed)
	if e.shared != nil {
		e.sweeper.Go(e.describeUntilClosed)
	}
	return e
}

// refreshGrace is how long Close waits for background refreshes whose values will outlive the process.
// A tool that exits once it has its stale answer would otherwise never get a new one.
const refreshGrace = 3 * time.Second

// Close ends every shared load and every load of Read with ErrClosed, and empties the
// memory. It waits for writes to the store but not for loaders, which see their context cancelled.
func (e *Engine) Close() (err error) {
	if (e.store != nil || e.shared != nil) && !e.Closed() {
		select {
		case <-e.refreshes.drained():
		case <-time.After(refreshGrace):
		}
	}
	e.closePurgers()
	if e.closed.Swap(true) {
		return nil
	}
	e.shut()
	for _, load := range e.flights.all() {
		load.interrupt(ErrClosed)
	}
	e.sweeper.Wait()
	e.closePacers()
	if e.store != nil {
		e.store.drain()
	}
	if e.shared != nil {
		err = e.shared.close()
	}
	e.memory.close()
	return err
}

// Closing is closed when Close is called.
func (e *Engine) Closing() <-chan struct{} { return e.open.Done() }

// Closed reports whether Close has been called.
func (e *Engine) Closed() bool { return e.closed.Load() }

// Budget returns the memory budget in bytes.
func (e *Engine) Budget() int64 { return e.memory.budget }

// Now reads the engine's clock.
func (e *Engine) Now() Instant { return time.Since(e.started) }

// Time returns the time of an instant.
func (e *Engine) Time(at Instant) time.Time { return e.started.Add(at) }

// Position returns the ledger's position: what a read that begins now has seen.
func (e *Engine) Position() ledger.Position { return e.ledger.Position() }

// Lookup returns the entry for a key unless there is none or it has been
// invalidated. The entry may be of any age.
func (e *Engine) Lookup(key Key) *Entry { return e.LookupAt(key, e.Now()) }

// LookupAt is Lookup for a caller that has just read the clock.
func (e *Engine) LookupAt(key Key, now Instant) *Entry {
	entry := e.memory.get(key, now)
	if entry == nil || e.valid(entry) {
		return entry
	}
	e.dropInvalid(entry)
	return nil
}

func (e *Engine) valid(entry *Entry) bool {
	return entry.checked.Load() == uint64(e.ledger.Position()) || e.validate(entry)
}

// validate applies the marks since the entry was last checked, and reports
// whether it may still be served.
func (e *Engine) validate(entry *Entry) bool {
	// Read before the check: a mark that lands during the check stays above it
	// and is looked at by the next reader.
	position := e.ledger.Position()
	checked := entry.checked.Load()
	if !e.validateBases(entry) || !e.applyMarks(entry, entry.marks, ledger.Position(checked)) {
		return false
	}
	// Never lowered: an entry that replaced another is ahead of the position until
	// its own mark is published, and would fall to that mark.
	if uint64(position) > checked {
		entry.checked.CompareAndSwap(checked, uint64(position))
	}
	return true
}

// applyMarks reports false if one of an entry's tags has a hard mark after since. It must
// be called before checked moves: a reader that sees the new position skips the ledger.
func (e *Engine) applyMarks(entry *Entry, tags []ledger.Tag, since ledger.Position) bool {
	switch verdict := e.ledger.Check(tags, since); verdict.Kind {
	case ledger.Hard:
		return false
	case ledger.Soft:
		entry.expire(verdict.At)
	case ledger.None:
	}
	if at, doubted := e.ledger.Doubted(since); doubted {
		entry.doubt(at)
	}
	return true
}

// Drop removes an entry, unless a newer one has taken its place.
func (e *Engine) Drop(entry *Entry) { e.memory.remove(entry) }

// Mark invalidates (Hard) or expires (Soft) every entry that has one of the tags.
// With a shared ledger it waits for the other nodes, and ctx can end that wait but not the mark.
func (e *Engine) Mark(ctx context.Context, kind ledger.Kind, tags ...string) error {
	made := recentMark{at: e.Now(), kind: kind}
	if made.err = e.mark(ctx, kind, made.at, tags); e.shared != nil {
		made.took = e.Now() - made.at
	}
	if len(tags) > 0 {
		e.recent.add(&made, tags)
	}
	return made.err
}

func (e *Engine) mark(ctx context.Context, kind ledger.Kind, now Instant, tags []string) error {
	if e.Closed() {
		return ErrClosed
	}
	if len(tags) == 0 {
		return nil
	}
	if kind == ledger.Hard {
		e.invalidations.Add(1)
	} else {
		e.expirations.Add(1)
	}
	for _, p := range e.purgers.all() {
		p.Marking(tags)
	}
	if e.shared != nil {
		return e.shared.Mark(ctx, kind, hashTags(nil, tags))
	}
	e.ledger.Mark(kind, now, hashTags(nil, tags)...)
	e.marked()
	return nil
}

func (e *Engine) marked() {
	if e.store != nil {
		e.store.timeline.record(e.Position())
	}
	e.memory.fit()
}

// MarkIfUsed is Mark for tags that loads declare with [Load.Watch]. It leaves a tag out
// if no such load is running or has ever stored, which it can know only without a fleet.
func (e *Engine) MarkIfUsed(ctx context.Context, kind ledger.Kind, tags []string) error {
	if e.shared == nil {
		tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !e.watched.used(ledger.Hash(tag)) })
	}
	return e.mark(ctx, kind, e.Now(), tags) // every write makes one, which would leave no room for others among the recent
}

func hashTags(hashes []ledger.Tag, tags []string) []ledger.Tag {
	for _, tag := range tags {
		hashes = append(hashes, ledger.Hash(tag))
	}
	return hashes
}

// Handle lets the module's other packages reach the engine of a larder.Cache,
// which embeds it, without an exported method.
type Handle struct{ e *Engine }

// NewHandle wraps an engine.
func NewHandle(e *Engine) Handle { return Handle{e} }

func (h Handle) engine() *Engine { return h.e }

// Of returns the engine of anything that embeds a Handle.
func Of(owner interface{ engine() *Engine }) *Engine { return owner.engine() }
