package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/pgclient"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

const (
	pollEvery = 50 * time.Millisecond
	// checkEvery is the pause while notifications arrive. It bounds the cost of one that is lost.
	checkEvery = time.Second
)

// Listen implements store.Ledger. It polls, except while it has proof that notifications arrive.
//
// A notification only prompts a look at the ledger. It carries nothing, because any role may send one.
func (s *Store) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(s.life, cancel)()
	bell := &pgclient.Doorbell{Pool: s.ledger, Channel: s.channel(name), Wake: make(chan struct{}, 1), NextProbe: &s.nextProbe}
	var running sync.WaitGroup
	running.Go(func() { bell.Run(ctx) })
	defer running.Wait()
	defer cancel()

	return sqlstore.Watch(ctx, func() (store.Update, time.Duration, error) {
		ctx, cancel := context.WithTimeout(ctx, pgclient.Patience)
		defer cancel()
		state, err := s.Find(ctx, name, nil)
		// Nothing is sent when a lease runs out, so a head that is not acknowledged is polled for.
		if bell.Works() && state.Acknowledged == state.Head {
			return state, checkEvery, err
		}
		return state, pollEvery, err
	}, bell.Wake, ring)
}

func (s *Store) channel(name string) string {
	return fmt.Sprintf("larder_%x", sqlstore.Digest(s.options.Schema + " " + name)[:16])
}
