package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Transaction is one payment.
type Transaction struct {
	ID       int64             `json:"id"`
	User     int64             `json:"user"`
	Provider string            `json:"provider"`
	Cents    int64             `json:"cents"`
	Status   string            `json:"status"`
	Metadata map[string]string `json:"metadata"`
	Created  time.Time         `json:"created"`
}

const columns = "id, user_id, provider, cents, status, metadata, created"

// A Page is a part of a user's history. The first is 1, and has the newest transactions.
type Page struct {
	User   int64
	Number int
}

const pageSize = 20

// Stats are the totals of some transactions.
type Stats struct {
	Count          int64 `json:"count"`
	Completed      int64 `json:"completed"`
	CompletedCents int64 `json:"completed_cents"`
}

const totals = `count(t.id), count(*) FILTER (WHERE status = 'completed'),
	coalesce(sum(cents) FILTER (WHERE status = 'completed'), 0)::bigint`

// database has the application's SQL, and knows of no cache. Each read names itself in a comment, for pg_stat_statements.
type database struct{ *pgxpool.Pool }

func (db database) history(ctx context.Context, p Page) ([]Transaction, error) {
	rows, _ := db.Query(ctx, `SELECT /* history */ `+columns+` FROM payments.transactions
		WHERE user_id = $1 ORDER BY id DESC LIMIT $2 OFFSET $3`, p.User, pageSize, (p.Number-1)*pageSize)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Transaction]) // rows has Query's error too
}

func (db database) userStats(ctx context.Context, ids []int64, each func(int64, Stats)) error {
	rows, _ := db.Query(ctx, `SELECT /* user-stats */ u.id, s.* FROM payments.users u,
		LATERAL (SELECT `+totals+` FROM payments.transactions t WHERE user_id = u.id) s WHERE u.id = ANY($1)`, ids)
	var id int64
	var s Stats
	_, err := pgx.ForEachRow(rows, []any{&id, &s.Count, &s.Completed, &s.CompletedCents}, func() error {
		each(id, s)
		return nil
	})
	return err
}

func (db database) providerStats(ctx context.Context, name string) (Stats, error) {
	rows, _ := db.Query(ctx, `SELECT /* provider-stats */ s.* FROM payments.providers p,
		LATERAL (SELECT `+totals+` FROM payments.transactions t WHERE provider = p.name) s WHERE p.name = $1`, name)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Stats])
}

func (db database) globalStats(ctx context.Context) (Stats, error) {
	rows, _ := db.Query(ctx, `SELECT /* global-stats */ `+totals+` FROM payments.transactions t`)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Stats])
}

// active returns the users of the latest transactions, and every provider.
func (db database) active(ctx context.Context) (users []int64, providers []string, err error) {
	err = db.QueryRow(ctx, `SELECT /* active */
		ARRAY(SELECT DISTINCT user_id FROM (SELECT user_id FROM payments.transactions ORDER BY id DESC LIMIT 1000) latest),
		ARRAY(SELECT name FROM payments.providers)`).Scan(&users, &providers)
	return users, providers, err
}

// An Order asks for a new transaction.
type Order struct {
	Provider string `json:"provider"`
	Cents    int64  `json:"cents"`
}

var errOverLimit = errors.New("the payment is over your limit")

func create(ctx context.Context, tx pgx.Tx, user int64, o Order) (Transaction, error) {
	rows, _ := tx.Query(ctx, `INSERT INTO payments.transactions (user_id, provider, cents) VALUES ($1, $2, $3)
		RETURNING `+columns, user, o.Provider, o.Cents)
	t, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Transaction])
	if err != nil {
		return t, err
	}
	spent, err := tx.Exec(ctx, `UPDATE payments.users SET allowance = allowance - $2 WHERE id = $1 AND allowance >= $2`, user, o.Cents)
	if err == nil && spent.RowsAffected() == 0 {
		err = errOverLimit
	}
	return t, err
}

// A Change replaces a transaction's status, its metadata or both.
type Change struct {
	Status   *string           `json:"status"`
	Metadata map[string]string `json:"metadata"`
}

func update(ctx context.Context, tx pgx.Tx, user, id int64, c Change) (Transaction, error) {
	rows, _ := tx.Query(ctx, `UPDATE payments.transactions SET status = coalesce($3, status), metadata = coalesce($4, metadata)
		WHERE id = $1 AND user_id = $2 RETURNING `+columns, id, user, c.Status, c.Metadata)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Transaction])
}
