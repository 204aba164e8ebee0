package outbox

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/pgclient"
)

const (
	// Writers that commit together ring once, maybe before the last of them is done. So a ring or
	// a batch is followed by further looks, after pauses that double from the first to the last.
	firstPause, lastPause = 2 * time.Millisecond, 128 * time.Millisecond
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
	// rest lets the next batch gather. A round for every write would cost the database more than the write.
	rest = 5 * time.Millisecond
	// callTimeout leaves room for waiting behind another drainer's turn at a large backlog.
	callTimeout = 2 * pgclient.Patience
)

// run drains until ctx is done. first gets the outcome of the first round.
func (d *Drainer) run(ctx context.Context, first chan<- error) {
	bell := &pgclient.Doorbell{Pool: d.pool, Channel: channel, Wake: make(chan struct{}, 1), NextProbe: new(atomic.Pointer[time.Time])}
	var listening sync.WaitGroup
	listening.Go(func() { bell.Run(ctx) })
	defer listening.Wait()
	defer d.leave(ctx)

	pause, retry := firstPause, firstRetry
	for {
		drained, err := d.round(ctx)
		if ctx.Err() != nil || d.engine.Closed() {
			return
		}
		d.report(drained, err)
		select {
		case first <- err:
		default:
		}

		wait, wake := d.poll, bell.Wake
		switch {
		case err != nil:
			// Rings are ignored, or each write would bring another attempt.
			wait, wake, retry = retry, nil, min(2*retry, lastRetry)
		case drained > 0:
			wait, wake, pause = rest, nil, firstPause
		case pause <= lastPause:
			wait, pause = min(pause, d.poll), 2*pause
		}
		if err == nil {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
			pause = firstPause
		case <-time.After(wait):
		}
	}
}

// round drains one batch, and returns how many tags the ledger got.
func (d *Drainer) round(ctx context.Context) (drained int, err error) {
	claim := rand.Text()
	hard, soft, err := d.take(ctx, claim)
	if err != nil || len(hard)+len(soft) == 0 {
		return 0, err
	}
	// Any error keeps the rows. Marks that wait in memory for the ledger to come back would die with the process.
	if err = d.cache.Invalidate(ctx, hard...); err == nil {
		err = d.cache.Expire(ctx, soft...)
	}
	// Also when stopping, so that the next drainer need not wait for the claim to run out.
	settled := d.call(context.WithoutCancel(ctx), "CALL larder_outbox.settle($1, $2)", []any{claim, err == nil})
	if err != nil {
		return 0, err
	}
	d.noteRestart(ctx)
	return len(hard) + len(soft), settled
}

func (d *Drainer) take(ctx context.Context, claim string) (hard, soft []string, err error) {
	for {
		if err := d.enrol(ctx); err != nil {
			return nil, nil, err
		}
		var hardBytes, softBytes [][]byte
		err := d.call(ctx, "CALL larder_outbox.take($1, $2, $3)", []any{d.ledger, d.life().Milliseconds(), claim}, &d.enrolled, &hardBytes, &softBytes)
		if err != nil || d.enrolled {
			return texts(hardBytes), texts(softBytes), err
		}
	}
}

func texts(tags [][]byte) []string {
	all := make([]string, len(tags))
	for i, tag := range tags {
		all[i] = string(tag)
	}
	return all
}

// call runs a statement and scans its row, if it has one, into results.
func (d *Drainer) call(ctx context.Context, statement string, args []any, results ...any) error {
	return d.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return pgclient.Exchange(ctx, conn, statement, args, results)
	})
}

func (d *Drainer) withConn(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := pgclient.WithConn(ctx, d.pool, func(conn *pgx.Conn) error { return use(ctx, conn) })
	if pgclient.IsMissing(err) {
		d.ready, d.enrolled = false, false
	}
	return err
}

// report counts a round, and logs only the beginning and the end of an outage.
func (d *Drainer) report(drained int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	wasFailing := d.stats.Failing
	d.stats.Drained += int64(drained)
	if d.stats.Failing = err != nil; d.stats.Failing {
		d.stats.Failures++
		d.stats.LastError = failed(err).Error()
	}
	switch {
	case d.stats.Failing && !wasFailing:
		d.engine.Log.Warn("larder: the outbox cannot be drained, so its invalidations wait until it can", "error", d.stats.LastError)
	case wasFailing && !d.stats.Failing:
		d.engine.Log.Info("larder: the outbox is being drained again")
	}
}
