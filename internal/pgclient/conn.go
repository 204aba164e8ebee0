// Package pgclient is how the Postgres store and the outbox reach their server: reading
// its URL, connecting, calling, listening, and wording errors without the password.
package pgclient

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// Patience bounds the work that no caller's context does: connecting, setting up, pruning and polling.
	Patience = 5 * time.Second
	// CloseGrace is how long connections are given to end politely.
	CloseGrace = 250 * time.Millisecond
)

// Bound keeps a pool from waiting long for a silent server, and closes its sockets when life ends.
func Bound(life context.Context, config *pgxpool.Config) {
	config.ConnConfig.DialFunc = dialUntil(life, config.ConnConfig.DialFunc)
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, Patience)
	config.BeforeClose = hangUpIfBroken(config.BeforeClose)
}

// WithConn lends use a connection, and drops it afterwards if it is of no further use.
func WithConn(ctx context.Context, pool *pgxpool.Pool, use func(*pgx.Conn) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()

	err = use(conn.Conn())
	switch {
	case conn.Conn().IsClosed():
		// pgx spends up to 15 s taking leave of a silent server, and the pool would keep its place for that long.
		conn.Hijack()
	case isReadOnly(err):
		// After a failover, a new connection may find the new primary.
		conn.Conn().Close(ctx)
	}
	return err
}

// hangUpIfBroken shortens the same wait for a connection that fails the pool's own ping.
func hangUpIfBroken(next func(*pgx.Conn)) func(*pgx.Conn) {
	return func(conn *pgx.Conn) {
		if next != nil {
			next(conn)
		}
		if conn.IsClosed() {
			conn.PgConn().Conn().Close()
		}
	}
}

// dialUntil makes connections that are closed when life ends, whatever pgx is waiting for on them.
func dialUntil(life context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &mortalConn{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
	}
}

type mortalConn struct {
	net.Conn
	forget func() bool
}

func (c *mortalConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
