package larder_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

var errStore = errors.New("the store is down")

// A pair is two nodes with one store and one origin.
type pair struct {
	store          *shelf
	origin         *origin
	log            journal
	cacheA, cacheB *larder.Cache
	a, b           *textQuery
}

func newPair(t *testing.T, policy larder.Policy) *pair {
	p := &pair{store: newShelf(), origin: newOrigin()}
	config := larder.Config{Store: p.store, Logger: p.log.logger()}
	p.cacheA, p.a = p.origin.node(t, config, policy)
	p.cacheB, p.b = p.origin.node(t, config, policy)
	return p
}

func TestTwoNodes(t *testing.T) {
	inBubble(t, "a copy keeps its age, load time and windows", func(t *testing.T) {
		p := newPair(t, resilient)
		p.origin.slow(time.Second)
		loaded := <-start(t.Context(), p.a, "k")
		same(t, "TTL in the store", p.store.ttl(p.store.onlyKey(t)), time.Minute+time.Hour)
		pass(10 * time.Minute)
		p.origin.slow(0)
		p.origin.fail(errDown)
		got := wantStale(t, get(t.Context(), p.b, "k"), "v1", errDown)
		same(t, "age", got.Age, 10*time.Minute)
		same(t, "load time", got.LoadTime, time.Second)
		same(t, "loaded at", got.LoadedAt.Equal(loaded.LoadedAt), true)
		pass(51 * time.Minute)
		wantFailure(t, get(t.Context(), p.b, "k"), errDown)
	})

	inBubble(t, "a refresh that another node has done is taken", func(t *testing.T) {
		p := newPair(t, revalid)
		<-start(t.Context(), p.a, "k")
		pass(time.Minute - time.Millisecond)
		get(t.Context(), p.b, "k")
		pass(time.Millisecond)
		p.origin.set("v2")
		<-start(t.Context(), p.a, "k")
		wantStale(t, <-start(t.Context(), p.b, "k"), "v1", larder.ErrAged)
		want(t, get(t.Context(), p.b, "k"), larder.Hit, "v2")
		same(t, "loads", p.origin.count(), 2)
	})

	inBubble(t, "writes are seen within a second, and memory answers in between", func(t *testing.T) {
		p := newPair(t, minute)
		<-start(t.Context(), p.b, "k")
		noError(t, p.a.Set(t.Context(), "k", "set"))
		pass(time.Second - 1)
		want(t, get(t.Context(), p.b, "k"), larder.Hit, "v1")
		same(t, "reads of the store", p.store.count("Get"), 1)
		pass(1)
		want(t, get(t.Context(), p.b, "k"), larder.Hit, "set")

		p.origin.set("v2")
		noError(t, checked(p.a.Refresh(t.Context(), "k")).Err)
		pass(time.Second)
		want(t, peek(t, p.b, "k"), larder.Hit, "v2")

		noError(t, p.a.Delete(t.Context(), "k"))
		pass(time.Second)
		want(t, get(t.Context(), p.b, "k"), larder.Miss, "v2")
	})

	inBubble(t, "tags are invalidated in this process only, and the store's copy stays out", func(t *testing.T) {
		p := newPair(t, resilient)
		p.store.put("another program's", []byte("value"))
		<-startMany(t.Context(), p.a, "own")
		<-startMany(t.Context(), p.b, "theirs")
		wantError(t, p.cacheA.Invalidate(t.Context(), larder.Everything), larder.ErrNoLedger)
		p.origin.fail(errDown)
		pass(5 * time.Second)
		same(t, "this node", getMany(t.Context(), p.a, "own", "theirs"), "error error")
		same(t, "the other node", getMany(t.Context(), p.b, "own", "theirs"), "hit:v1 hit:v1")
		same(t, "another program's value", string(p.store.value("another program's")), "value")
	})

	inBubble(t, "a copy is placed among many marks, before or after", func(t *testing.T) {
		p := newPair(t, larder.Long)
		<-start(t.Context(), p.a, "before")
		_ = p.cacheB.Invalidate(t.Context(), "t")
		for i, tag := range numbered(3000) {
			if i == 1000 {
				get(t.Context(), p.a, "after")
			}
			pass(300 * time.Millisecond)
			_ = p.cacheB.Invalidate(t.Context(), tag)
		}
		same(t, "results", getMany(t.Context(), p.b, "before", "after"), "miss:v1 hit:v1")
	})

	inBubble(t, "an expired value stands in with the origin's error on each node", func(t *testing.T) {
		p := newPair(t, resilient)
		<-start(t.Context(), p.a, "k")
		p.origin.fail(errDown)
		for cache, q := range map[*larder.Cache]*textQuery{p.cacheA: p.a, p.cacheB: p.b} {
			wantError(t, cache.Expire(t.Context(), "t"), larder.ErrNoLedger)
			wantStale(t, get(t.Context(), q, "k"), "v1", errDown)
		}
	})

	for name, remove := range removals {
		inBubble(t, name+" invalidated during a copy", func(t *testing.T) {
			p := newPair(t, minute)
			<-start(t.Context(), p.a, "k")
			pass(5 * time.Second)
			release := p.store.hang(t, "Get")
			start(t.Context(), p.b, "k")
			p.origin.set("v2")
			if err := remove(t.Context(), p.cacheB, p.b); err != nil {
				wantError(t, err, larder.ErrNoLedger)
			}
			late := start(t.Context(), p.b, "k")
			release()
			same(t, "value", (<-late).Value, "v2")
			want(t, get(t.Context(), p.b, "k"), larder.Hit, "v2")
		})

		inBubble(t, name+" invalidated on both starts no rally of reloads", func(t *testing.T) {
			p := newPair(t, larder.Long)
			_ = remove(t.Context(), p.cacheA, p.a)
			_ = remove(t.Context(), p.cacheB, p.b)
			for range 100 {
				same(t, "value", (<-start(t.Context(), p.a, "k")).Value, "v1")
				pass(150 * time.Millisecond)
				same(t, "value", (<-start(t.Context(), p.b, "k")).Value, "v1")
			}
			if loads := p.origin.count(); loads > 3 {
				t.Errorf("%d loads", loads)
			}
		})
	}

	for _, answer := range []error{larder.ErrNotFound, larder.ErrDenied} {
		inBubble(t, answer.Error()+" is final even before the store has heard", func(t *testing.T) {
			p := newPair(t, resilient)
			<-start(t.Context(), p.a, "k")
			p.origin.fail(answer)
			pass(time.Minute)
			release := p.store.hang(t, "Delete")
			wantFailure(t, <-start(t.Context(), p.a, "k"), answer)
			p.origin.fail(errDown)
			wantFailure(t, get(t.Context(), p.a, "k"), errDown)
			release()
			same(t, "stored keys", len(p.store.keys()), 0)
		})
	}

	inBubble(t, "a slow write does not undo a later Set", func(t *testing.T) {
		p := newPair(t, minute)
		time.AfterFunc(500*time.Millisecond, p.store.hang(t, "Set"))
		<-start(t.Context(), p.a, "k")
		noError(t, p.a.Set(t.Context(), "k", "set"))
		pass(2 * time.Second)
		want(t, get(t.Context(), p.a, "k"), larder.Hit, "set")
		want(t, get(t.Context(), p.b, "k"), larder.Hit, "set")
	})

	inBubble(t, "a slow write does not undo a later Delete, even for a moment", func(t *testing.T) {
		p := newPair(t, minute)
		time.AfterFunc(500*time.Millisecond, p.store.hang(t, "Set"))
		<-start(t.Context(), p.a, "k")
		noError(t, p.a.Delete(t.Context(), "k"))
		p.store.hang(t, "Delete")
		pass(600 * time.Millisecond)
		want(t, peek(t, p.b, "k"), 0, "")
	})

	inBubble(t, "a slow copy does not displace a newer load", func(t *testing.T) {
		p := newPair(t, resilient)
		<-start(t.Context(), p.a, "k")
		pass(time.Minute)
		p.origin.set("v2")
		release := p.store.hang(t, "Get")
		go func() { _, _, _ = p.b.Peek(t.Context(), "k") }()
		pass(0)
		want(t, <-start(t.Context(), p.b, "k"), larder.Miss, "v2")
		release()
		pass(0)
		want(t, peek(t, p.b, "k"), larder.Hit, "v2")
	})

	inBubble(t, "MemoryOnly leaves the store alone", func(t *testing.T) {
		store := newShelf()
		_, q, _ := newQuery(t, larder.Config{Store: store}, minute, textOptions{MemoryOnly: true, RefreshInterval: -1})
		noError(t, errors.Join(useEveryMethod(t.Context(), q)...))
		pass(0)
		same(t, "calls", store.count("Get")+store.count("Set")+store.count("Delete"), 0)
	})
}

func TestFailingStore(t *testing.T) {
	inBubble(t, "frozen for 25 s, it costs a few short waits", func(t *testing.T) {
		p := newPair(t, minute)
		<-start(t.Context(), p.a, "warm")
		thaw := p.store.freeze(t)
		var waited time.Duration
		for _, key := range numbered(250) {
			waited += timed(func() {
				want(t, get(t.Context(), p.a, "warm"), larder.Hit, "v1")
				want(t, get(t.Context(), p.a, key), larder.Miss, "v1")
			})
			pass(100 * time.Millisecond)
		}
		// Three open the breaker, and one probes it every five seconds.
		same(t, "all waits", waited <= 8*100*time.Millisecond, true)
		p.log.want(t, 1, "level=ERROR", "keeps failing", "calls=reads")

		thaw()
		pass(6 * time.Second)
		<-start(t.Context(), p.a, "after")
		want(t, get(t.Context(), p.b, "after"), larder.Hit, "v1")
		p.log.want(t, 1, "level=INFO", "works again", "calls=reads")
	})

	inBubble(t, "frozen, it costs a batch one wait", func(t *testing.T) {
		store := newShelf()
		_, q, o := newBatched(t, larder.Config{Store: store}, minute)
		store.freeze(t)
		same(t, "wait", timed(func() { getMany(t.Context(), q, numbered(200)...) }), 100*time.Millisecond)
		same(t, "loads", o.count(), 1)
	})

	for name, fault := range map[string]func(string) error{
		"failing":   func(string) error { return errStore },
		"panicking": func(string) error { panic(errStore) },
	} {
		inBubble(t, name+", it fails writes but no read", func(t *testing.T) {
			p := newPair(t, minute)
			noError(t, p.a.Set(t.Context(), "set", "old"))
			noError(t, p.a.Set(t.Context(), "deleted", "old"))
			pass(time.Second)
			p.store.misbehave(fault)
			wantMention(t, p.a.Set(t.Context(), "set", "new"), errStore.Error())
			wantMention(t, p.a.Delete(t.Context(), "deleted"), errStore.Error())
			want(t, peek(t, p.a, "k"), 0, "")
			want(t, <-start(t.Context(), p.a, "k"), larder.Miss, "v1")
			same(t, "store errors", p.cacheA.Stats().StoreErrors, 5)

			p.store.misbehave(nil)
			pass(10 * time.Second)
			// One at a time: the breaker lets only one of several calls through.
			want(t, get(t.Context(), p.a, "set"), larder.Hit, "new")
			want(t, get(t.Context(), p.a, "deleted"), larder.Miss, "v1")
			want(t, get(t.Context(), p.a, "k"), larder.Miss, "v1") // its write had failed
		})
	}

	inBubble(t, "slow, its backlog of writes stays in the budget", func(t *testing.T) {
		store := newShelf()
		cache, q, _ := newQuery(t, larder.Config{Store: store, Memory: 1 << 20}, minute)
		store.misbehave(func(method string) error {
			time.Sleep(map[string]time.Duration{"Set": 900 * time.Millisecond}[method])
			return nil
		})
		for _, key := range numbered(500) {
			want(t, <-start(t.Context(), q, key), larder.Miss, "v1")
		}
		stats, writes := cache.Stats(), int64(store.count("Set"))
		if writes == 0 || stats.InFlightBytes == 0 || stats.InFlightBytes > stats.MemoryBudget/3 || stats.StoreErrors != 500-writes {
			t.Errorf("%d writes hold %d bytes, and %d were skipped", writes, stats.InFlightBytes, stats.StoreErrors)
		}
		noError(t, checked(q.Refresh(t.Context(), "refreshed")).Err)
		pass(time.Second)
		same(t, "stored keys", int64(len(store.keys())), writes+1)
		same(t, "bytes in flight", cache.Stats().InFlightBytes, 0)
	})

	inBubble(t, "full, it is still read and deleted from", func(t *testing.T) {
		p := newPair(t, minute)
		noError(t, p.a.Set(t.Context(), "k", "set"))
		p.store.misbehave(func(method string) error { return map[string]error{"Set": errStore}[method] })
		for _, key := range numbered(10) {
			<-start(t.Context(), p.b, key)
		}
		same(t, "writes tried", p.store.count("Set"), 1+3)
		want(t, get(t.Context(), p.b, "k"), larder.Hit, "set")
		noError(t, p.b.Delete(t.Context(), "k"))
		same(t, "stored keys", len(p.store.keys()), 0)
	})
}

type gobCodec struct{}

func (gobCodec) Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(value)
	return out.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}

type panickingCodec struct{ gobCodec }

func (panickingCodec) Unmarshal([]byte, any) error { panic("boom") }

func TestStoredValues(t *testing.T) {
	for name, damage := range map[string]func(own, another []byte) []byte{
		"empty":           func(_, _ []byte) []byte { return []byte{} },
		"cut short":       func(own, _ []byte) []byte { return own[:len(own)-1] },
		"a changed value": func(own, _ []byte) []byte { return bytes.Replace(own, []byte(`"v1"`), []byte(`"v9"`), 1) },
		"a later version": func(own, _ []byte) []byte { return append([]byte{2}, own[1:]...) },
		"another key's":   func(_, another []byte) []byte { return another },
	} {
		inBubble(t, name+" is a logged miss, and is repaired", func(t *testing.T) {
			p := newPair(t, minute)
			getMany(t.Context(), p.a, "a", "b")
			keys := p.store.keys()
			p.store.put(keys[0], damage(p.store.value(keys[0]), p.store.value(keys[1])))
			p.origin.set("v2")
			pass(time.Second)
			want(t, get(t.Context(), p.b, "a"), larder.Miss, "v2")
			p.log.want(t, 1, "level=ERROR", "damaged", keys[0])
			pass(0)
			want(t, get(t.Context(), p.a, "a"), larder.Hit, "v2")
		})
	}

	inBubble(t, "a codec that panics is a miss", func(t *testing.T) {
		config, o := larder.Config{Store: newShelf()}, newOrigin()
		for range 2 {
			_, q := o.node(t, config, minute, textOptions{Codec: panickingCodec{}})
			want(t, <-start(t.Context(), q, "k"), larder.Miss, "v1")
		}
	})

	// Not in a bubble: the compressor is shared by the whole process.
	t.Run("a large value is compressed, and limited by its decoded size", func(t *testing.T) {
		var log journal
		store, large := newShelf(), strings.Repeat("<larder> ", 15_000)
		config := larder.Config{Store: store, StoreTimeout: time.Minute}
		_, q, o := newQuery(t, config, larder.Long)
		noError(t, q.Set(t.Context(), "k", large))
		for _, value := range store.values {
			same(t, "compressed", len(value) < len(large)/10, true)
		}
		_, other := o.node(t, config, larder.Long)
		same(t, "read back", get(t.Context(), other, "k").Value == large, true)

		config.MaxStoredSize, config.Logger = 100_000, log.logger()
		_, strict := o.node(t, config, larder.Long)
		want(t, peek(t, strict, "k"), 0, "")
		log.want(t, 1, "damaged", "the limit is 100000")
	})

	for mention, value := range map[string]string{"the limit is 1000": strings.Repeat("x", 1000), "not UTF-8": "\xff"} {
		inBubble(t, "a value stays in memory if "+mention, func(t *testing.T) {
			var log journal
			store := newShelf()
			_, q, o := newQuery(t, larder.Config{Store: store, MaxStoredSize: 1000, Logger: log.logger()}, minute)
			noError(t, q.Set(t.Context(), "set", "old"))
			wantMention(t, q.Set(t.Context(), "set", value), mention)
			o.set(value)
			get(t.Context(), q, "loaded")
			pass(5 * time.Second)
			want(t, get(t.Context(), q, "set"), larder.Hit, value)
			want(t, get(t.Context(), q, "loaded"), larder.Hit, value)
			same(t, "stored keys", len(store.keys()), 0)
			log.want(t, 1, "level=ERROR", mention)
		})
	}

	inBubble(t, "awkward values come back as they were", func(t *testing.T) {
		type value struct {
			Text string
			Big  uint64
			Raw  json.RawMessage
			None *int
		}
		config := larder.Config{Store: newShelf()}
		sent := value{"\ufffd \\ufffd \u2028 \x00", math.MaxUint64, json.RawMessage(`{"a":"<b>"}`), nil}
		noError(t, larder.Define[int, value](newCache(t, config), "q", minute, nil).Set(t.Context(), 1, sent))
		got := get(t.Context(), larder.Define[int, value](newCache(t, config), "q", minute, nil), 1).Value
		if got.Text != sent.Text || got.Big != sent.Big || !slices.Equal(got.Raw, sent.Raw) || got.None != nil {
			t.Errorf("got %+v", got)
		}
	})

	inBubble(t, "a type that would lose data is refused, if it would be stored", func(t *testing.T) {
		type hidden struct{ Shown, hidden int }
		type skipped struct {
			Token string `json:"-"`
		}
		config := larder.Config{Store: newShelf()}
		cache := newCache(t, config)
		load := func(context.Context, int) (hidden, error) { return hidden{1, 2}, nil }
		wantMention(t, larder.Define(cache, "q", minute, load).Err(), "field hidden is not exported")
		wantMention(t, larder.Define(cache, "q", minute, load, larder.Options[int, hidden]{Codec: gobCodec{}}).Err(), "not exported")
		wantMention(t, larder.Define[int, map[string]any](cache, "q", minute, nil).Err(), "interface")
		wantMention(t, larder.Define[int, skipped](cache, "q", minute, nil).Err(), `json:"-"`)
		noError(t, larder.Define(cache, "q", minute, load, larder.Options[int, hidden]{MemoryOnly: true}).Err())
		noError(t, larder.Define(newCache(t, larder.Config{}), "q", minute, load).Err())

		gobbed := larder.Options[int, skipped]{Codec: gobCodec{}}
		noError(t, larder.Define(cache, "q", minute, nil, gobbed).Set(t.Context(), 1, skipped{"kept"}))
		want(t, get(t.Context(), larder.Define(newCache(t, config), "q", minute, nil, gobbed), 1), larder.Hit, skipped{"kept"})
	})
}

func TestCompressionWorksInOneBubbleAfterAnother(t *testing.T) {
	large := strings.Repeat("compressible ", 1000)
	for _, name := range []string{"first", "second"} {
		inBubble(t, name, func(t *testing.T) {
			config := larder.Config{Store: newShelf()}
			_, q, o := newQuery(t, config, minute)
			_, other := o.node(t, config, minute)
			noError(t, q.Set(t.Context(), "k", large))
			want(t, get(t.Context(), other, "k"), larder.Hit, large)
		})
	}
}

func TestValueExpiredDuringItsLoadComesBackFromTheStoreAsExpired(t *testing.T) {
	inBubble(t, "on another node", func(t *testing.T) {
		config := larder.Config{Store: newShelf()}
		cache, q, o := newQuery(t, config, larder.Long)
		_, other := o.node(t, config, larder.Long)
		o.slow(time.Second)
		first := start(t.Context(), q, "k")
		wantError(t, cache.Expire(t.Context(), larder.Everything), larder.ErrNoLedger)
		<-first
		pass(0)
		wantStale(t, get(t.Context(), other, "k"), "v1", larder.ErrExpired)
		pass(time.Minute)
	})
}

func TestOtherProcessesWritesAreSeen(t *testing.T) {
	type pair struct {
		*shelf
		*origin
		a, b *textQuery
	}
	twoNodes := func(t *testing.T, options ...textOptions) pair {
		p := pair{shelf: newShelf(), origin: newOrigin()}
		_, p.a = p.node(t, larder.Config{Store: p.shelf}, larder.Long, options...)
		_, p.b = p.node(t, larder.Config{Store: p.shelf}, larder.Long, options...)
		return p
	}

	inBubble(t, "just after a write of this one's", func(t *testing.T) {
		p := twoNodes(t)
		noError(t, p.a.Set(t.Context(), "k", "a's"))
		pass(500 * time.Millisecond)
		noError(t, p.b.Set(t.Context(), "k", "b's"))
		pass(time.Second)
		want(t, get(t.Context(), p.a, "k"), larder.Hit, "b's")
	})

	inBubble(t, "after a write of this one's has failed, at the cost of one load", func(t *testing.T) {
		p := twoNodes(t)
		p.misbehave(func(method string) error { return map[string]error{"Set": errors.New("busy")}[method] })
		get(t.Context(), p.a, "k")
		pass(0)
		p.set("v2")
		noError(t, p.b.Delete(t.Context(), "k"))
		for _, status := range []larder.Status{larder.Miss, larder.Hit, larder.Hit} {
			pass(time.Second)
			want(t, get(t.Context(), p.a, "k"), status, "v2")
		}
	})

	inBubble(t, "at the end of a large batch", func(t *testing.T) {
		o, keys := newOrigin(), numbered(500)
		p := twoNodes(t, textOptions{LoadMany: o.loadMany})
		_, err := p.a.GetMany(t.Context(), keys)
		noError(t, err)
		pass(time.Second)
		for _, key := range keys {
			noError(t, p.b.Set(t.Context(), key, "b's"))
		}
		p.misbehave(func(string) error { time.Sleep(5 * time.Millisecond); return nil })
		results, err := p.a.GetMany(t.Context(), keys)
		noError(t, err)
		for _, result := range results {
			want(t, result, larder.Hit, "b's")
		}
	})
}
