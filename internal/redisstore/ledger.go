package redisstore

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/larder-cache/larder/store"
)

// Sync implements [store.Ledger].
func (s *Store) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	release := "0"
	if request.Release {
		release = "1"
	}
	// Lua has no randomness to rely on, so each call brings an epoch in case one is needed.
	spareEpoch := rand.Uint64N(math.MaxUint64) + 1
	args := append(make([]string, 0, 6+len(request.Hard)+len(request.Soft)),
		strconv.FormatUint(request.Epoch, 16), strconv.FormatUint(request.Position, 10),
		request.Lease, release, strconv.FormatUint(spareEpoch, 16), s.maxMarks)
	args = appendMembers(appendMembers(args, hard, request.Hard), soft, request.Soft)

	update, err := s.askLedger(ctx, s.scripts.sync, name, args)
	if err == nil && !s.isKnown(name, update.Epoch) {
		s.epochs.Store(name, update.Epoch)
	}
	return update, err
}

// Find implements [store.Ledger].
func (s *Store) Find(ctx context.Context, name string, tags []store.Tag) (store.Update, error) {
	tags = slices.Compact(slices.Sorted(slices.Values(tags)))
	members := appendMembers(appendMembers(make([]string, 0, 2*len(tags)), hard, tags), soft, tags)
	update, err := s.askLedger(ctx, s.scripts.find, name, members)
	slices.SortFunc(update.Marks, func(a, b store.Mark) int { return cmp.Compare(a.Position, b.Position) })
	return update, err
}

func (s *Store) askLedger(ctx context.Context, script *script, name string, args []string) (store.Update, error) {
	conn, err := s.transport.Conn(Control)
	if err != nil {
		return store.Update{}, s.named(err)
	}
	text, err := runForText(ctx, conn, script.call([]string{ledgerKey(name)}, args))
	if err != nil {
		return store.Update{}, s.named(err)
	}
	update, err := parseUpdate(text)
	return update, s.named(err)
}

// Listen implements [store.Ledger].
func (s *Store) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	return s.named(s.transport.Subscribe(ctx, ledgerKey(name), func(message string) {
		// A server's databases share their channels, so a message may be about another
		// ledger of this name. Only the epoch tells them apart.
		update, err := parseUpdate(message)
		if err != nil || !s.isKnown(name, update.Epoch) {
			update = store.Update{}
		}
		ring(update)
	}))
}

func (s *Store) isKnown(name string, epoch uint64) bool {
	known, ok := s.epochs.Load(name)
	return ok && known.(uint64) == epoch
}
