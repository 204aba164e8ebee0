package storetest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

// mapStore has only the three methods, and ignores TTLs and contexts.
type mapStore struct{ values sync.Map }

func (m *mapStore) Get(_ context.Context, key string) ([]byte, bool, error) {
	value, found := m.values.Load(key)
	data, _ := value.([]byte)
	return data, found, nil
}

func (m *mapStore) Set(_ context.Context, key string, value []byte, _ time.Duration) error {
	m.values.Store(key, value)
	return nil
}

func (m *mapStore) Delete(_ context.Context, key string) error {
	m.values.Delete(key)
	return nil
}

func TestPlainStorePasses(t *testing.T) {
	s := new(mapStore)
	Run(t, func(*testing.T) *mapStore { return s })
}

// faulty changes what goes into a sound store and what comes out.
type faulty struct {
	store.Shared
	lock    func(*store.Lock)
	write   func(*store.Write)
	request func(*store.Request)
	update  func(*store.Update) // from Sync
	found   func(*store.Update)
	name    func(string) string
	ring    func(u store.Update, ring func(store.Update))
	// renewTakes makes Renew a Lock, and renewLost makes it nothing.
	renewTakes, renewLost, leaseless bool
}

func changed[T any](item T, change func(*T)) T {
	if change != nil {
		change(&item)
	}
	return item
}

func allChanged[T any](items []T, change func(*T)) (out []T) {
	for _, item := range items {
		out = append(out, changed(item, change))
	}
	return out
}

func (f faulty) Traits() store.Traits {
	return store.Traits{Timeout: time.Second, Leaseless: f.leaseless}
}

func (f faulty) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	return f.Shared.Lock(ctx, allChanged(locks, f.lock))
}

func (f faulty) Renew(ctx context.Context, locks []store.Lock) (err error) {
	if f.renewTakes {
		_, err = f.Lock(ctx, locks)
	} else if !f.renewLost {
		err = f.Shared.Renew(ctx, locks)
	}
	return err
}

func (f faulty) Write(ctx context.Context, writes []store.Write) error {
	return f.Shared.Write(ctx, allChanged(writes, f.write))
}

func (f faulty) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	if f.name != nil {
		name = f.name(name)
	}
	update, err := f.Shared.Sync(ctx, name, changed(request, f.request))
	return changed(update, f.update), err
}

func (f faulty) Find(ctx context.Context, name string, tags []store.Tag) (store.Update, error) {
	update, err := f.Shared.Find(ctx, name, tags)
	return changed(update, f.found), err
}

func (f faulty) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	if f.ring == nil {
		return f.Shared.Listen(ctx, name, ring)
	}
	return f.Shared.Listen(ctx, name, func(u store.Update) { f.ring(u, ring) })
}

func eachMark(change func(*store.Mark)) func(*store.Update) {
	return func(u *store.Update) { u.Marks = allChanged(u.Marks, change) }
}

const smallCap = 20

// failures runs the checks whose names begin with prefix, on synctest's clock.
func failures(t *testing.T, f faulty, prefix string) (failed []error) {
	synctest.Test(t, func(t *testing.T) {
		ran := false
		try := func(maxMarks int, checks []check) {
			f.Shared = memstore.New(maxMarks)
			for _, c := range checks {
				if !strings.HasPrefix(c.name, prefix) {
					continue
				}
				ran = true
				if err := c.try(t.Context(), f, f); err != nil {
					failed = append(failed, err)
				}
			}
		}
		try(10_000, checksFor(f))
		try(smallCap, trimmingChecks(smallCap))
		if !ran {
			t.Fatalf("there is no check %q", prefix)
		}
	})
	return failed
}

func TestBrokenStoresFail(t *testing.T) {
	for _, c := range []struct {
		fault, check string
		store        faulty
	}{
		{"ignores TTLs", "TTL", faulty{write: func(w *store.Write) { w.TTL = time.Hour }}},
		{"cuts long keys", "AwkwardKeys", faulty{lock: func(l *store.Lock) { l.Key = l.Key[:min(len(l.Key), 1000)] }}},
		{"cuts large values", "LargeValues", faulty{write: func(w *store.Write) { w.Value = w.Value[:min(len(w.Value), 1<<20)] }}},
		{"lets a former owner write", "LockOver", faulty{write: func(w *store.Write) { w.Owner = "" }}},
		{"ignores Over", "LockOver", faulty{lock: func(l *store.Lock) { l.Over = "" }}},
		{"grants every lock", "LockContention", faulty{lock: func(l *store.Lock) { l.Key += l.Owner }}},
		{"takes locks in Renew", "RenewTakesNone", faulty{renewTakes: true}},
		{"does not renew locks", "LockIsRenewed", faulty{renewLost: true}},
		{"misses a rollback", "Rollback", faulty{request: func(r *store.Request) { r.Position = min(r.Position, 2) }}},
		{"rounds tags", "Marks", faulty{update: eachMark(func(m *store.Mark) { m.Tag &^= 1 })}},
		{"forgets Earlier", "Marks", faulty{update: eachMark(func(m *store.Mark) { m.Earlier = 0 })}},
		{"forgets Age", "Age", faulty{found: eachMark(func(m *store.Mark) { m.Age = 0 })}},
		{"hides a gap", "NewNode", faulty{update: func(u *store.Update) { u.From = 0 }}},
		{"hides the floor", "Floor", faulty{found: func(u *store.Update) { u.From = 0 }}},
		{"confuses names", "NamesAreKeptApart", faulty{name: strings.ToLower}},
		{"stops within a position", "Paging", faulty{update: func(u *store.Update) {
			if len(u.Marks) > store.MaxTags {
				u.Marks = u.Marks[:store.MaxTags]
				u.Through = u.Marks[store.MaxTags-1].Position
			}
		}}},
		{"passes a mark by", "ConcurrentAppends", faulty{update: func(u *store.Update) {
			u.Marks = slices.DeleteFunc(u.Marks, func(m store.Mark) bool { return m.Position == 50 && u.Head > 50 })
		}}},
		{"keeps no leases", "LowestLease", faulty{request: func(r *store.Request) { r.Lease = "" }}},
		{"releases no leases", "LowestLease", faulty{request: func(r *store.Request) { r.Release = false }}},
		{"forgets lost leases", "LostLeasesAreWaitedOut", faulty{update: func(u *store.Update) { u.Acknowledged = u.Head }}},
		{"never rings", "ListenRingsForMarks", faulty{ring: func(store.Update, func(store.Update)) {}}},
		{"rings without the marks", "ListenRingsForMarks", faulty{ring: func(u store.Update, ring func(store.Update)) {
			u.Marks = nil
			ring(u)
		}}},
		{"rings an acknowledgement early", "ListenRingsForAcknowledgements", faulty{ring: func(u store.Update, ring func(store.Update)) {
			u.Acknowledged = u.Head
			ring(u)
		}}},
	} {
		if len(failures(t, c.store, c.check)) == 0 {
			t.Errorf("a store that %s passes %s", c.fault, c.check)
		}
	}
}

func TestSoundStoresPass(t *testing.T) {
	for what, f := range map[string]faulty{
		"has no fault":                      {},
		"rings only the zero Update":        {ring: func(_ store.Update, ring func(store.Update)) { ring(store.Update{}) }},
		"is leaseless, and never rings":     {leaseless: true, ring: func(store.Update, func(store.Update)) {}},
		"leaves out what Find need not say": {found: eachMark(withoutHardEarlier)},
	} {
		for _, err := range failures(t, f, "") {
			t.Errorf("a store that %s fails: %v", what, err)
		}
	}
}

// Whichever call is held up for longer than a period, the store is not to blame.
func TestStallsAreNotFailures(t *testing.T) {
	var calls atomic.Int64
	for stalled := range int64(24) {
		stall := func() {
			if calls.Add(1) == stalled+1 {
				time.Sleep(store.LeasePeriod + time.Second)
			}
		}
		f := faulty{lock: func(*store.Lock) { stall() }, write: func(*store.Write) { stall() }, request: func(*store.Request) { stall() }}
		for _, c := range slices.Concat(lockChecks, leaseChecks, leaseLossChecks, listenChecks) {
			calls.Store(0)
			for _, err := range failures(t, f, c.name) {
				t.Errorf("a store that stalls at step %d fails %s: %v", stalled, c.name, err)
			}
		}
	}
}

func withoutHardEarlier(m *store.Mark) {
	if !m.Soft {
		m.Earlier = 0
	}
}
