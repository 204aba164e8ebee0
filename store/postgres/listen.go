package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/internal/sqlstore"
)

const (
	pollEvery = 50 * time.Millisecond
	// checkEvery is the pause while notifications arrive. It bounds the cost of one that is lost.
	checkEvery = time.Second

	probeWait      = time.Second      // for a notification of our own
	probeEvery     = 10 * time.Second // on a quiet connection, which may have died unnoticed
	reconnectAfter = time.Second
	reprobeAfter   = time.Minute // where notifications have been found not to arrive
)

var errUnheard = errors.New("notifications do not arrive")

// Listen implements store.Ledger. It polls, except while it has proof that notifications arrive.
//
// A notification only prompts a look at the ledger. It carries nothing, because any role may send one.
func (s *Store) Listen(ctx context.Context, name string, ring func(store.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(s.life, cancel)()
	bell := &doorbell{store: s, channel: s.channel(name), wake: make(chan struct{}, 1)}
	var running sync.WaitGroup
	running.Go(func() { bell.run(ctx) })
	defer running.Wait()
	defer cancel()

	return sqlstore.Watch(ctx, func() (store.Update, time.Duration, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		state, err := s.Find(ctx, name, nil)
		// Nothing is sent when a lease runs out, so a head that is not acknowledged is polled for.
		if bell.works.Load() && state.Acknowledged == state.Head {
			return state, checkEvery, err
		}
		return state, pollEvery, err
	}, bell.wake, ring)
}

func (s *Store) channel(name string) string {
	return fmt.Sprintf("larder_%x", sqlstore.Digest(s.options.Schema + " " + name)[:16])
}

// A doorbell listens on a connection of its own.
type doorbell struct {
	store   *Store
	channel string
	wake    chan struct{}
	works   atomic.Bool
}

func (d *doorbell) run(ctx context.Context) {
	for ctx.Err() == nil {
		if due := d.store.nextProbe.Load(); due == nil || time.Now().After(*due) {
			if err := d.listen(ctx); errors.Is(err, errUnheard) && !d.works.Load() {
				d.store.nextProbe.Store(new(time.Now().Add(reprobeAfter)))
			}
			d.works.Store(false)
			d.ring()
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectAfter):
		}
	}
}

func (d *doorbell) ring() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// listen rings for each notification, until the connection fails.
func (d *doorbell) listen(ctx context.Context) error {
	pooled, err := d.store.ledger.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)

	// A transaction pooler accepts LISTEN and then lends that session to other clients, who would
	// get our notifications. So the real channel waits until one that nobody else uses has worked.
	probe := "larder_probe_" + rand.Text()
	if err := command(ctx, conn, "LISTEN", probe); err != nil {
		if isRefusal(err) {
			return errUnheard
		}
		return err
	}
	if err := d.prove(ctx, conn, probe); err != nil {
		return errors.Join(err, command(ctx, conn, "UNLISTEN", probe))
	}
	if err := command(ctx, conn, "LISTEN", d.channel); err != nil {
		return err
	}
	d.works.Store(true)
	d.ring() // for what happened between the last poll and LISTEN

	for {
		err := d.await(ctx, conn, d.channel, probeEvery)
		if errors.Is(err, errUnheard) {
			err = d.prove(ctx, conn, probe)
		}
		if err != nil {
			return err
		}
	}
}

// prove notifies from another connection while this one is idle. Even a
// transaction pooler delivers what a connection sends to itself.
func (d *doorbell) prove(ctx context.Context, conn *pgx.Conn, probe string) error {
	sending, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := withConn(sending, d.store.ledger, func(other *pgx.Conn) error { return command(sending, other, "NOTIFY", probe) }); err != nil {
		return err
	}
	return d.await(ctx, conn, probe, probeWait)
}

// await waits for a notification on a channel, and rings for the ledger's whichever it waits for.
func (d *doorbell) await(ctx context.Context, conn *pgx.Conn, channel string, wait time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, wait, errUnheard)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(ctx)
		switch {
		case err != nil:
			return errors.Join(err, context.Cause(ctx))
		case notification == nil:
			continue // the pool's owner has a handler of their own, which took it
		case notification.Channel == d.channel:
			d.ring()
		}
		if notification.Channel == channel {
			return nil
		}
	}
}

func command(ctx context.Context, conn *pgx.Conn, verb, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return conn.PgConn().Exec(ctx, verb+" "+pgx.Identifier{channel}.Sanitize()).Close()
}
