package sqlite

import (
	"context"
	"database/sql"
	"time"
)

// A session is one use of a connection. After its first error its methods do nothing,
// so that a transaction reads as its statements.
//
// The context is checked between statements, each of which does bounded work. Given
// to the driver it would cost a goroutine for each, and the connection once it ended.
type session struct {
	ctx  context.Context
	conn *conn
	err  error
	now  int64 // Unix microseconds, when the transaction began
}

func (t *session) ok() bool {
	if t.err == nil {
		t.err = t.ctx.Err()
	}
	return t.err == nil
}

func (t *session) transact(begin string, work func(*session)) {
	if t.exec(begin); t.err != nil {
		return
	}
	// Read under the write lock, so that the times in the file are in the order of their writes.
	t.now = time.Now().UnixMicro()
	work(t)
	if t.exec("COMMIT"); t.err != nil {
		_, _ = t.conn.db.Exec("ROLLBACK") // fails only if SQLite has rolled back already
	}
}

// script runs statements without keeping them prepared. Many a PRAGMA acts when it is prepared, not when it is run.
func (t *session) script(statements string) {
	if t.ok() {
		_, t.err = t.conn.db.Exec(statements)
	}
}

// exec returns the number of rows that the statement changed.
func (t *session) exec(query string, args ...any) (changed int64) {
	if statement := t.prepare(query); statement != nil {
		var result sql.Result
		if result, t.err = statement.Exec(args...); t.err == nil {
			changed, t.err = result.RowsAffected()
		}
	}
	return changed
}

// each scans every row into results and calls visit, until that returns false.
func (t *session) each(query string, args, results []any, visit func() bool) {
	statement := t.prepare(query)
	if statement == nil {
		return
	}
	var rows *sql.Rows
	if rows, t.err = statement.Query(args...); t.err != nil {
		return
	}
	defer rows.Close()
	for rows.Next() {
		if t.err = rows.Scan(results...); t.err != nil || !visit() {
			return
		}
	}
	t.err = rows.Err()
}

// row scans the first row, if there is one.
func (t *session) row(query string, args []any, results ...any) (found bool) {
	t.each(query, args, results, func() bool { found = true; return false })
	return found
}

// number returns the first row's only column, or zero.
func (t *session) number(query string, args ...any) int64 {
	var n sql.NullInt64
	t.row(query, args, &n)
	return n.Int64
}

func (t *session) prepare(query string) (statement *sql.Stmt) {
	if t.ok() {
		statement, t.err = t.conn.prepare(query)
	}
	return statement
}
