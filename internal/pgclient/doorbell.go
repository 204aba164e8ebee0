package pgclient

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	probeWait      = time.Second      // for a notification of our own
	probeEvery     = 10 * time.Second // on a quiet connection, which may have died unnoticed
	reconnectAfter = time.Second
	reprobeAfter   = time.Minute // where notifications have been found not to arrive
)

var errUnheard = errors.New("notifications do not arrive")

// A Doorbell listens on a connection of its own, which it takes from Pool.
type Doorbell struct {
	Pool    *pgxpool.Pool
	Channel string
	// Wake gets a value, if it has room, for each notification and whenever one may have been missed.
	Wake chan struct{}
	// NextProbe is when to try again where notifications do not arrive. Doorbells on one pool share it.
	NextProbe *atomic.Pointer[time.Time]

	works atomic.Bool
}

// Works reports whether there is proof that notifications arrive.
func (d *Doorbell) Works() bool { return d.works.Load() }

// Run listens, and reconnects, until ctx is done.
func (d *Doorbell) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if due := d.NextProbe.Load(); due == nil || time.Now().After(*due) {
			if err := d.listen(ctx); errors.Is(err, errUnheard) && !d.works.Load() {
				d.NextProbe.Store(new(time.Now().Add(reprobeAfter)))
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

func (d *Doorbell) ring() {
	select {
	case d.Wake <- struct{}{}:
	default:
	}
}

// listen rings for each notification, until the connection fails.
func (d *Doorbell) listen(ctx context.Context) error {
	pooled, err := d.Pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)

	// A transaction pooler accepts LISTEN and then lends that session to other clients, who would
	// get our notifications. So the real channel waits until one that nobody else uses has worked.
	probe := "larder_probe_" + rand.Text()
	if err := command(ctx, conn, "LISTEN", probe); err != nil {
		if IsRefusal(err) {
			return errUnheard
		}
		return err
	}
	if err := d.prove(ctx, conn, probe); err != nil {
		return errors.Join(err, command(ctx, conn, "UNLISTEN", probe))
	}
	if err := command(ctx, conn, "LISTEN", d.Channel); err != nil {
		return err
	}
	d.works.Store(true)
	d.ring() // for what happened between the last poll and LISTEN

	for {
		err := d.await(ctx, conn, d.Channel, probeEvery)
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
func (d *Doorbell) prove(ctx context.Context, conn *pgx.Conn, probe string) error {
	sending, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := WithConn(sending, d.Pool, func(other *pgx.Conn) error { return command(sending, other, "NOTIFY", probe) }); err != nil {
		return err
	}
	return d.await(ctx, conn, probe, probeWait)
}

// await waits for a notification on a channel, and rings for the doorbell's whichever it waits for.
func (d *Doorbell) await(ctx context.Context, conn *pgx.Conn, channel string, wait time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, wait, errUnheard)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(ctx)
		switch {
		case err != nil:
			return errors.Join(err, context.Cause(ctx))
		case notification == nil:
			continue // the pool's owner has a handler of their own, which took it
		case notification.Channel == d.Channel:
			d.ring()
		}
		if notification.Channel == channel {
			return nil
		}
	}
}

func command(ctx context.Context, conn *pgx.Conn, verb, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return conn.PgConn().Exec(ctx, verb+" "+pgx.Identifier{channel}.Sanitize()).Close()
}
