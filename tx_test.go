package larder_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

// A tinyDatabase is a driver whose one row is an origin's value, and whose every statement sets that.
type tinyDatabase struct {
	origin      *origin
	uncommitted string
	commitErr   error
}

func (d *tinyDatabase) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *tinyDatabase) Driver() driver.Driver                        { return nil }
func (d *tinyDatabase) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *tinyDatabase) Close() error                                 { return nil }
func (d *tinyDatabase) Begin() (driver.Tx, error)                    { return d, nil }
func (d *tinyDatabase) Rollback() error                              { return nil }

func (d *tinyDatabase) ExecContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	d.uncommitted = args[0].Value.(string)
	return driver.RowsAffected(1), nil
}

func (d *tinyDatabase) Commit() error {
	d.origin.set(d.uncommitted)
	return d.commitErr
}

func TestTx(t *testing.T) {
	update := func(t *testing.T, database *tinyDatabase) *sql.Tx {
		db := sql.OpenDB(database)
		t.Cleanup(func() { db.Close() })
		tx, err := db.BeginTx(t.Context(), nil)
		noError(t, err)
		_, err = tx.ExecContext(t.Context(), "UPDATE t SET value = ?", "v2")
		noError(t, err)
		return tx
	}

	inBubble(t, "invalidates after the commit", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, revalid)
		tx, pending := update(t, &tinyDatabase{origin: o}), cache.Begin()
		pending.Invalidate("t:hard")
		pending.Expire("t:soft")
		getMany(t.Context(), q, "hard", "soft", "other")
		noError(t, pending.Commit(t.Context(), func() error {
			same(t, "just before", getMany(t.Context(), q, "hard", "soft"), "hit:v1 hit:v1")
			return tx.Commit()
		}))
		same(t, "after", getMany(t.Context(), q, "hard", "soft", "other"), "miss:v2 stale:v1 hit:v1")
		wantError(t, pending.Commit(t.Context(), tx.Commit), sql.ErrTxDone)
		want(t, get(t.Context(), q, "hard"), larder.Hit, "v2")
	})

	inBubble(t, "does nothing on a rollback", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, minute)
		get(t.Context(), q, "k")
		tx := update(t, &tinyDatabase{origin: o})
		cache.Begin().Invalidate("t")
		noError(t, tx.Rollback())
		want(t, get(t.Context(), q, "k"), larder.Hit, "v1")
	})

	inBubble(t, "invalidates if the commit's answer is lost", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, minute)
		get(t.Context(), q, "k")
		pending := cache.Begin()
		pending.Invalidate("t")
		err := pending.Commit(t.Context(), update(t, &tinyDatabase{origin: o, commitErr: errDown}).Commit)
		wantError(t, err, errDown)
		same(t, "said to be committed", errors.Is(err, larder.ErrCommitted), false)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})

	inBubble(t, "tells a failed invalidation from a failed commit, and is repeated", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{Store: newShelf(), RepeatInvalidationAfter: time.Second}, minute)
		pending := cache.Begin()
		pending.Invalidate("t")
		err := pending.Commit(t.Context(), update(t, &tinyDatabase{origin: o}).Commit)
		wantError(t, err, larder.ErrCommitted)
		wantError(t, err, larder.ErrNoLedger)
		get(t.Context(), q, "k")
		pass(time.Second)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v2")
	})
}
