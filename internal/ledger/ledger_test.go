package ledger

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A model keeps every mark for ever. A mark's position is its index plus one.
type model []modelMark

type modelMark struct {
	kind Kind
	at   time.Duration
	tags []Tag
}

func (m model) check(tags []Tag, since Position) (verdict Verdict) {
	for _, mark := range m[since:] {
		switch {
		case !slices.ContainsFunc(tags, func(tag Tag) bool { return slices.Contains(mark.tags, tag) }):
		case mark.kind == Hard:
			return Verdict{Kind: Hard}
		case verdict.Kind == None || mark.at < verdict.At:
			verdict = Verdict{Soft, mark.at}
		}
	}
	return verdict
}

func TestAgreesWithAModel(t *testing.T) {
	exact, trimmed := map[Kind]int{}, 0
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		limit, universe := int64(1024<<r.IntN(6)), uint64(4<<r.IntN(8))
		someTags := func(most int) []Tag {
			tags := make([]Tag, r.IntN(most+1))
			for i := range tags {
				tags[i] = Tag(r.Uint64N(universe))
			}
			return tags
		}
		l, m := New(limit), model{}
		for step := range 500 {
			tags := someTags(3)
			since := Position(len(m) - r.IntN(min(len(m), 1<<r.IntN(9))+1))
			got, want := l.Check(tags, since), m.check(tags, since)
			switch {
			case got == want:
				exact[got.Kind]++
			case since < l.Floor() && got.Kind == Hard:
				trimmed++
			default:
				t.Fatalf("seed %d, step %d: Check(%v, %d) = %v, want %v (floor %d)", seed, step, tags, since, got, want, l.Floor())
			}

			// Callers read the clock before they take the lock, so times arrive out of order.
			mark := modelMark{Soft, time.Duration(step + r.IntN(20)), someTags(4)}
			switch n := r.IntN(100); {
			case n < 15:
				own, installed := Tag(r.Uint64N(universe)), false
				l.Replace([]Tag{own}, tags, since, func(at Position, verdict Verdict) {
					installed = true
					if at != Position(len(m)+1) || l.Position() != at-1 || verdict != want {
						t.Fatalf("seed %d, step %d: install(%d, %v) at position %d, want (%d, %v)", seed, step, at, verdict, l.Position(), len(m)+1, want)
					}
				})
				if installed != (got.Kind != Hard) {
					t.Fatalf("seed %d, step %d: installed is %t after %v", seed, step, installed, got)
				}
				if installed {
					m = append(m, modelMark{kind: Hard, tags: []Tag{own}})
				}
			case n < 17:
				mark.tags = someTags(100) // enough to trim in the middle of one mark
				fallthrough
			default:
				if r.IntN(3) == 0 {
					mark.kind = Hard
				}
				if m = append(m, mark); l.Mark(mark.kind, mark.at, mark.tags...) != Position(len(m)) {
					t.Fatalf("seed %d, step %d: Mark did not return %d", seed, step, len(m))
				}
			}
			if l.Position() != Position(len(m)) || l.Bytes() > limit {
				t.Fatalf("seed %d, step %d: position %d, want %d; %d bytes of %d", seed, step, l.Position(), len(m), l.Bytes(), limit)
			}
		}
	}
	if min(exact[None], exact[Soft], exact[Hard], trimmed) < 100 {
		t.Errorf("too few cases of some kind: %v exact, %d below the floor", exact, trimmed)
	}
}

func TestASecondSoftMarkDoesNotLengthenAWindow(t *testing.T) {
	l, tags := New(1<<16), []Tag{Hash("product:42")}
	first := l.Mark(Soft, time.Second, tags...)
	l.Mark(Soft, time.Minute, tags...)
	for since, want := range map[Position]time.Duration{0: time.Second, first: time.Minute} {
		if got := l.Check(tags, since); got != (Verdict{Soft, want}) {
			t.Errorf("since %d: %v, want soft at %v", since, got, want)
		}
	}
}

// flood marks new tags, all in bucket 1, until the ledger signals a turnover.
func flood(t *testing.T, l *Ledger) {
	t.Helper()
	for range 100_000 {
		l.Mark(Hard, 0, Tag(l.Position()+1)*maxBuckets+1)
		select {
		case <-l.Turnover():
			return
		default:
		}
	}
	t.Fatal("no turnover")
}

func TestTrimming(t *testing.T) {
	const marked, neighbour, elsewhere Tag = 2, 1, 3
	l := New(1 << 16)
	l.Mark(Soft, time.Second, marked)
	flood(t, l)
	swept := l.Position()
	if got := l.Check([]Tag{marked, neighbour}, 0); got != (Verdict{Soft, time.Second}) {
		t.Errorf("at the first turnover: %v, want nothing lost yet", got)
	}
	flood(t, l)
	for _, c := range []struct {
		name  string
		tag   Tag
		since Position
		want  Kind
	}{
		{"a trimmed mark", marked, 0, Hard},
		{"a tag that may have had a trimmed mark", neighbour, 0, Hard},
		{"a tag whose bucket was never marked", elsewhere, 0, None},
		{"an entry that was checked at the turnover", neighbour, swept, None},
	} {
		if got := l.Check([]Tag{c.tag}, c.since).Kind; got != c.want {
			t.Errorf("%s: kind %d, want %d", c.name, got, c.want)
		}
	}
}

func TestInvalidatingOneTagAgainAndAgainTrimsNothing(t *testing.T) {
	l := New(1 << 12)
	for range 10_000 {
		l.Mark(Hard, 0, 7)
	}
	if l.Floor() != 0 {
		t.Errorf("the floor rose to %d", l.Floor())
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestBytesIsHonest(t *testing.T) {
	const limit, noise = 4 << 20, 16 << 10
	for _, c := range []struct {
		name   string
		kind   Kind
		perTag int
	}{{"hard", Hard, 1}, {"soft", Soft, 1}, {"soft, three to a tag", Soft, 3}, {"soft, many to a tag", Soft, 1100}} {
		t.Run(c.name, func(t *testing.T) {
			before := liveHeap()
			l := New(limit)
			// Small steps, so that some land just after the maps have grown.
			for marks, next := 0, 1000; marks < 130_000; marks++ {
				l.Mark(c.kind, 0, Tag(marks/c.perTag))
				if l.Bytes() > limit {
					t.Fatalf("after %d marks: %d bytes, over the limit", marks, l.Bytes())
				}
				if marks == next {
					next += next / 12
					if heap := liveHeap() - before; heap > l.Bytes()+noise || heap < l.Bytes()/3 {
						t.Fatalf("after %d marks: Bytes is %d, and the heap holds %d", marks, l.Bytes(), heap)
					}
				}
			}
		})
	}
}

func TestAPublishedMarkIsSeenByEveryGoroutine(t *testing.T) {
	const marks = 20_000
	// The tag of a mark is its position, so a reader knows what it must find.
	l := New(1 << 12)
	var installed atomic.Uint64
	var group sync.WaitGroup
	group.Go(func() {
		for tag := Tag(1); tag <= marks; tag++ {
			if tag%2 == 0 {
				l.Replace([]Tag{tag}, nil, 0, func(at Position, _ Verdict) { installed.Store(uint64(at)) })
			} else {
				l.Mark(Soft, 0, tag)
			}
		}
	})
	for range 2 {
		group.Go(func() {
			for at := Position(0); at < marks; runtime.Gosched() {
				at = l.Position()
				if at > 0 && (l.Check([]Tag{Tag(at)}, at-1).Kind == None || installed.Load() < uint64(at&^1)) {
					t.Errorf("position %d was published before its mark or its entry", at)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestConcurrentReplacesHaveOneWinner(t *testing.T) {
	l := New(1 << 16)
	for round := range Tag(200) {
		since, winners := l.Position(), 0
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { l.Replace([]Tag{round}, []Tag{round}, since, func(Position, Verdict) { winners++ }) })
			group.Go(func() { l.Mark(Soft, 0, round) })
		}
		group.Wait()
		if winners != 1 || l.Position() != since+5 {
			t.Fatalf("%d winners and %d marks, want 1 and 5", winners, l.Position()-since)
		}
	}
}
