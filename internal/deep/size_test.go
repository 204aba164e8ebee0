package deep

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
)

type owner struct {
	Login string
	id    int64
}

type item struct {
	ID      int
	Title   string
	Labels  []string
	Created time.Time
	Owner   *owner
	Closed  *bool
	body    []byte
}

func text(n int) string { return strings.Repeat("x", n) }

func newItem(i int) item {
	return item{i, text(40), []string{text(16), text(20)}, time.Now(), &owner{text(16), 1}, nil, make([]byte, 100)}
}

func listOf[T any](n int, made func(int) T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = made(i)
	}
	return list
}

func mapOf[T any](n int, made func(int) T) map[string]T {
	m := map[string]T{}
	for i := range n {
		m[fmt.Sprintf("key number %05d", i)] = made(i)
	}
	return m
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves pools' contents alive
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func matchesHeap[T any](t *testing.T, name string, made func() T) {
	t.Helper()
	first := made()
	size := Size(&first)
	// Enough of them for the runtime's own allocations not to show.
	held := make([]*T, min(20_000, 1+(1<<20)/size))
	before := liveHeap()
	for i := range held {
		held[i] = new(made())
	}
	heap := (liveHeap() - before) / int64(len(held))
	runtime.KeepAlive(held)
	if ratio := float64(size) / float64(heap); ratio < 0.75 || ratio > 1.5 {
		t.Errorf("%s: Size is %d, and the heap holds %d", name, size, heap)
	}
}

func TestSizeIsNearTheHeap(t *testing.T) {
	matchesHeap(t, "string", func() string { return text(200) })
	matchesHeap(t, "spare capacity", func() []byte { return make([]byte, 10, 5000) })
	matchesHeap(t, "struct", func() item { return newItem(1) })
	matchesHeap(t, "structs", func() []item { return listOf(100, newItem) })
	matchesHeap(t, "pointers", func() []*item { return listOf(100, func(i int) *item { return new(newItem(i)) }) })
	for _, n := range []int{0, 1, 8, 9, 15, 100, 1000, 5000} {
		matchesHeap(t, fmt.Sprint("map of ", n), func() map[string]int { return mapOf(n, func(i int) int { return i }) })
	}
	matchesHeap(t, "map of structs", func() map[string]item { return mapOf(50, newItem) })
	matchesHeap(t, "map of large values", func() map[string][1000]byte { return mapOf(2, func(int) (v [1000]byte) { return v }) })
	matchesHeap(t, "url.Values", func() url.Values { return mapOf(4, func(int) []string { return []string{text(30)} }) })
	matchesHeap(t, "big.Int", func() *big.Int { return new(big.Int).Lsh(big.NewInt(1), 5000) })
	matchesHeap(t, "addresses", func() []netip.Addr { return listOf(100, func(int) netip.Addr { return netip.IPv6Loopback() }) })
	matchesHeap(t, "one string many times", func() []string {
		shared := text(10_000)
		return listOf(100, func(int) string { return shared })
	})
	matchesHeap(t, "slices of one buffer", func() [][]byte {
		buffer := make([]byte, 100_000)
		return listOf(100, func(i int) []byte { return buffer[(i*37%100)*1000:][:1000] })
	})
	document, err := json.Marshal(listOf(20, newItem))
	if err != nil {
		t.Fatal(err)
	}
	matchesHeap(t, "decoded JSON", func() (v any) {
		if err := json.Unmarshal(document, &v); err != nil {
			t.Fatal(err)
		}
		return v
	})
}

const claimed = 1 << 20

type (
	byValue   struct{ _ int }
	byPointer struct {
		mu   sync.Mutex
		data map[int]int
	}
	wild int
)

func (byValue) CacheSize() int    { return claimed }
func (*byPointer) CacheSize() int { return claimed }
func (w wild) CacheSize() int     { return int(w) }

func TestSizersAreAskedWhereverTheyAre(t *testing.T) {
	shared := &byPointer{}
	for i, c := range []struct{ size, sizers int64 }{
		{Size(&byValue{}), 1},
		{Size(shared), 1},
		{Size(&[]*byPointer{shared, nil, shared}), 1},
		{Size(&[]byPointer{{}, {}}), 2},
		{Size(&[2]byValue{}), 2},
		{Size(&map[int]byValue{1: {}, 2: {}}), 2},
		{Size(&struct{ hidden byValue }{}), 1},
		{Size(&struct{ hidden map[int]any }{map[int]any{1: byValue{}, 2: shared}}), 2},
		{Size(&[]any{struct{ hidden *byPointer }{shared}}), 1},
		{Size(&[]Sizer{nil, (*byValue)(nil)}), 0},
		{Size(&struct{ *byValue }{}), 0},
		{Size(new(wild(-claimed))), 0},
	} {
		if c.size <= 0 || c.size/claimed != c.sizers {
			t.Errorf("case %d: %d bytes, want those of %d Sizers", i, c.size, c.sizers)
		}
	}
	if size := Size(&[]wild{math.MaxInt, math.MaxInt}); size < math.MaxInt32 {
		t.Errorf("two huge values come to %d", size)
	}
}

type (
	link struct {
		next *link
		data []byte
	}
	boxed  struct{ next any }
	nest   []nest
	branch map[int]branch
)

// nested returns values that are each n levels deep in a different way.
func nested(n int) []any {
	l, b, s, m := &link{}, boxed{}, nest{}, branch{}
	for range n {
		l, b, s, m = &link{next: l}, boxed{b}, nest{s}, branch{0: m, 1: nil}
	}
	return []any{l, b, s, m}
}

// smallStack makes a walk that recurses to the bottom of a value crash.
func smallStack(t *testing.T) {
	old := debug.SetMaxStack(1 << 20)
	t.Cleanup(func() { debug.SetMaxStack(old) })
}

func TestSizeOfDeepValues(t *testing.T) {
	smallStack(t)
	shallow := nested(20)
	for i, v := range nested(20_000) {
		if ratio := Size(&v) / Size(&shallow[i]); ratio < 800 || ratio > 1000 {
			t.Errorf("%T: 1000 times as deep is %d times as large", v, ratio)
		}
	}
}

func TestSizeCountsACycleOnce(t *testing.T) {
	ring := listOf(50, func(int) *link { return &link{data: make([]byte, 1000)} })
	for i, l := range ring {
		l.next = ring[(i+1)%len(ring)]
	}
	s, m, held := make(nest, 1), branch{}, new(any)
	s[0], m[0], *held = s, m, held
	if size := Size(&[]any{ring, s, m, held}); size < 50_000 || size > 60_000 {
		t.Errorf("got %d bytes, want a little over 50,000", size)
	}
}

type (
	base       struct{ Mu sync.Mutex }
	customLock struct{ held chan struct{} }
)

func (l *customLock) Lock()   { l.held <- struct{}{} }
func (l *customLock) Unlock() { <-l.held }

// The race detector, or the runtime's own check on maps, fails this test too.
func TestWhatALockGuardsIsLeftAlone(t *testing.T) {
	data := map[int]int{}
	guarded := []any{
		&struct {
			sync.RWMutex
			data map[int]int
		}{data: data},
		&struct {
			base
			data map[int]int
		}{data: data},
		&struct {
			mu   customLock
			data map[int]int
		}{data: data},
		&struct{ inner byPointer }{byPointer{data: data}},
		&[1]byPointer{{data: data}},
	}
	shards := []byPointer{{data: data}}
	var group sync.WaitGroup
	group.Go(func() {
		shards[0].mu.Lock()
		defer shards[0].mu.Unlock()
		for i := range 1000 {
			data[i] = i
		}
	})
	for _, v := range guarded {
		if Size(&v) <= 0 || Copy(v) != v {
			t.Errorf("%T was copied", v)
		}
	}
	if &Copy(shards)[0] != &shards[0] {
		t.Error("a slice of locks was copied")
	}
	group.Wait()
}

func TestBuffersBesideALockAreCounted(t *testing.T) {
	type page struct {
		mu    sync.Mutex
		body  []byte
		about struct{ title string }
	}
	p := &page{body: make([]byte, 0, 1<<20)}
	p.about.title = string(make([]byte, 1<<20))
	var group sync.WaitGroup
	group.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.body = p.body[: 1 : 1<<20-1]
	})
	if size := Size(&p); size < 2<<20 || size > 3<<20 {
		t.Errorf("two buffers of 1 MiB were counted as %d bytes", size)
	}
	group.Wait()
}
