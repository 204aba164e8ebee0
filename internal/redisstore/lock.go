package redisstore

import (
	"context"

	"github.com/larder-cache/larder/store"
)

func keyOfLock(l store.Lock) string { return l.Key }

// Lock implements [store.Shared].
func (s *Store) Lock(ctx context.Context, locks []store.Lock) ([]store.Locked, error) {
	if len(locks) == 0 {
		return nil, nil
	}
	conn, err := s.transport.Conn(Values)
	if err != nil {
		return nil, s.named(err)
	}
	b := divide(conn, locks, keyOfLock)
	replies, err := b.run(ctx, conn, func(locks []store.Lock) Command {
		args := make([]string, 0, 2*len(locks))
		for _, l := range locks {
			args = append(args, l.Owner, l.Over)
		}
		return s.scripts.lock.call(entryAndLockKeys(locks, keyOfLock), args)
	})
	if err != nil {
		return nil, s.named(err)
	}
	answers := make([]store.Locked, len(locks))
	for g, reply := range replies {
		n := len(b.groups[g])
		if err := reply.check(2 * n); err != nil {
			return nil, s.named(err)
		}
		for i, l := range b.groups[g] {
			answer := store.Locked{Holder: l.Owner, Value: s.decode(reply.Values[i])}
			if other := reply.Values[n+i]; len(other) > 0 {
				answer.Holder = string(other)
			}
			answers[b.place(g, i)] = answer
		}
	}
	return answers, nil
}

// Renew implements [store.Shared].
func (s *Store) Renew(ctx context.Context, locks []store.Lock) error {
	if len(locks) == 0 {
		return nil
	}
	conn, err := s.transport.Conn(Control)
	if err != nil {
		return s.named(err)
	}
	replies, err := divide(conn, locks, keyOfLock).run(ctx, conn, func(locks []store.Lock) Command {
		owners := make([]string, len(locks))
		for i, l := range locks {
			owners[i] = l.Owner
		}
		return s.scripts.renew.call(entryKeys(locks, keyOfLock, lockSuffix), owners)
	})
	for _, reply := range replies {
		if reply.Err != nil {
			return s.named(reply.Err)
		}
	}
	return s.named(err)
}
