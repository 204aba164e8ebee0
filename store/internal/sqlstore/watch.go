package sqlstore

import (
	"context"
	"time"

	"github.com/larder-cache/larder/store"
)

// Watch is store.Ledger's Listen. It looks at the ledger after each pause, or
// sooner if woken, and rings if that has changed.
//
// look returns the ledger's Epoch, Head and Acknowledged, and the next pause.
func Watch(ctx context.Context, look func() (store.Update, time.Duration, error), wake <-chan struct{}, ring func(store.Update)) error {
	var last store.Update
	for first := true; ; first = false {
		now, pause, err := look()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case first || now.Epoch != last.Epoch || now.Head != last.Head:
			// The node has to call Sync anyway, to acknowledge.
			ring(store.Update{})
		case now.Acknowledged != last.Acknowledged:
			ring(store.Update{Epoch: now.Epoch, From: now.Head, Through: now.Head, Head: now.Head, Acknowledged: now.Acknowledged})
		}
		last = now

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		case <-time.After(pause):
		}
	}
}
