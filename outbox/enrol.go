package outbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder"
)

// This file has the database keep a copy of every tag for the cache's ledger.

// How long tags are kept for a ledger that nobody drains. One in a process's memory ends with that process.
const sharedLife, privateLife = time.Hour, time.Minute

func (d *Drainer) life() time.Duration {
	if d.engine.Shared() {
		return sharedLife + 2*d.poll
	}
	return privateLife + 2*d.poll
}

func (d *Drainer) enrol(ctx context.Context) error {
	if d.enrolled {
		return nil
	}
	if err := d.setUp(ctx); err != nil {
		return err
	}
	name := d.nameLedger(ctx)
	// A node that is cut off may know no epoch, or one that the others have left.
	if d.cache.Stats().Ledger.State == "cut off" {
		return larder.ErrCutOff
	}
	if err := d.call(ctx, "CALL larder_outbox.enrol($1, $2, $3)", []any{name, d.ledger, d.life().Milliseconds()}); err != nil {
		return err
	}
	d.ledger, d.enrolled = name, true
	return nil
}

func (d *Drainer) setUp(ctx context.Context) error {
	if d.ready {
		return nil
	}
	err := d.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// Whoever waited for the script's lock must see what its holder created.
		return conn.PgConn().Exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\n"+SQL()).Close()
	})
	if err != nil {
		return fmt.Errorf("checking or creating schema larder_outbox: %w", err)
	}
	d.ready = true
	return nil
}

// nameLedger returns a name that two drainers have in common only if a mark by one reaches the other.
// The store's URL would not do: two can lead to one server, and localhost to many.
func (d *Drainer) nameLedger(ctx context.Context) string {
	switch {
	case d.engine.Shared():
		return fmt.Sprintf("%.64q in store %s", d.engine.Name, d.engine.Standing(ctx).Ledger("outbox"))
	case d.ledger != "":
		return d.ledger
	}
	return fmt.Sprintf("%.64q in memory %s", d.engine.Name, rand.Text())
}

// noteRestart has the ledger renamed if it has a new epoch, so that nodes that start later
// join it without invalidating everything. An idle drainer does not ask: that may cost a call to the store.
func (d *Drainer) noteRestart(ctx context.Context) {
	if d.nameLedger(ctx) != d.ledger {
		d.enrolled = false
	}
}

// leave spares the database from keeping tags for a ledger that nobody else can drain.
func (d *Drainer) leave(ctx context.Context) {
	if !d.engine.Shared() && d.ledger != "" {
		_ = d.call(context.WithoutCancel(ctx), "CALL larder_outbox.leave($1)", []any{d.ledger}) // or else its life runs out
	}
}
