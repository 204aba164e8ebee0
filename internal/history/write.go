//go:build linux

package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/larder-cache/larder"
)

// Writes do not wait for each other, or there would be hardly any during a fault.
const maxWriting = 128

// Wide invalidations are rare, because each removes the old values that a fault could bring back.
var shares = [counters]int{
	callInvalidate: 400, callExpire: 150, callDelete: 150, callSet: 150, callRefresh: 135,
	callGroup: 12, callClear: 2, callEverything: 1,
}

func (n *node) keepWriting(ctx context.Context, random *rand.Rand) {
	var deck, first []counter
	for call := callInvalidate; call < counters; call++ {
		for range shares[call] {
			deck = append(deck, call)
		}
		if n.Calm {
			first = append(first, call) // so that even a short run makes every call
		}
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	room := make(chan struct{}, maxWriting)
	n.every(n.WriteEvery, func() {
		call, k := deck[random.IntN(len(deck))], key{query(random.IntN(int(queries))), pick(random)}
		if random.IntN(2) == 0 {
			// Left to chance, two nodes would seldom write to one item at once.
			k.item = int(n.board.contested.Load())
		}
		n.board.contested.Store(int32(k.item))
		if len(first) > 0 {
			call, first = first[0], first[1:]
		}
		if call == callSet && k.query == nested {
			k.query = strict // Set cannot be given the tags of nested reads.
		}
		if len(room) == maxWriting || (call == callRefresh && n.post.idle.Load()) {
			return
		}
		room <- struct{}{}
		writing.Go(func() {
			n.write(ctx, call, k)
			<-room
		})
	})
}

// covers reports whether a call that is made for k invalidates other.
func covers(call counter, k, other key) bool {
	switch call {
	case callInvalidate, callExpire:
		return other.item == k.item
	case callGroup:
		return other.item%groups == k.item%groups
	case callClear:
		return other.query == k.query
	case callEverything:
		return true
	}
	return other == k
}

// write changes the origin and tells the cache. If that returns nil, it raises the floors and reports true.
func (n *node) write(ctx context.Context, call counter, k key) bool {
	var versions [items]uint64
	for i := range items {
		if !covers(call, k, key{k.query, i}) {
			continue
		}
		item := &n.board.items[i]
		switch {
		case !item.claim(n.ID):
			if call == callSet {
				return false
			}
		case call == callSet:
			// Set stores what it is given, so that must stay the newest version until it returns.
			defer item.release(n.ID)
			item.version.Add(1)
		default:
			item.version.Add(1)
			item.release(n.ID)
		}
		versions[i] = item.version.Load()
	}

	if err := n.call(ctx, call, k, versions[k.item]); err != nil {
		if !errors.Is(err, errNotStored) && !fromOrigin(err) {
			n.count(failedWrites)
			slog.Warn("a write failed", "call", call, "key", k, "error", err)
		}
		return false
	}
	for i, version := range versions {
		for q := range queries {
			if !covers(call, k, key{q, i}) {
				continue
			}
			lowest := &n.board.items[i].gone[q]
			if call == callExpire {
				lowest = &n.board.items[i].expired[q]
			}
			raise(lowest, uint64(newFloor(version, call, n.ID)))
		}
	}
	n.board.latest.Store(int32(k.item))
	n.count(writes)
	n.count(call)
	return true
}

var errNotStored = errors.New("the refresh had no fresh value to store")

func (n *node) call(ctx context.Context, call counter, k key, version uint64) error {
	q := n.queries[k.query]
	switch call {
	case callInvalidate:
		return n.cache.Invalidate(ctx, itemTag(k.item))
	case callGroup:
		return n.cache.Invalidate(ctx, groupTag(k.item))
	case callEverything:
		return n.cache.Invalidate(ctx, larder.Everything)
	case callExpire:
		return n.cache.Expire(ctx, itemTag(k.item))
	case callDelete:
		return q.Delete(ctx, k.item)
	case callClear:
		return q.Clear(ctx)
	case callSet:
		return q.Set(ctx, k.item, newValue(k.item, version), tagsOf(k.item)...)
	}
	result, err := q.Refresh(ctx, k.item)
	if err == nil && result.Status == larder.Stale { // It was built from a stale value.
		return errNotStored
	}
	return err
}
