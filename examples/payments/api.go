package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

func newAPI(c *cached) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(w http.ResponseWriter, r *http.Request, user int64) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if user, ok := signedIn(r); !ok {
				w.Header().Set("WWW-Authenticate", "Bearer")
				fail(w, refusal{http.StatusUnauthorized, "sign in, as with Authorization: Bearer user-1"})
			} else if err := serve(w, r, user); err != nil {
				fail(w, err)
			}
		})
	}
	handle("GET /transactions", func(w http.ResponseWriter, r *http.Request, user int64) error {
		page, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("page"), "1"), 10, 16)
		if err != nil || page == 0 {
			return refusal{http.StatusBadRequest, "page must be a number from 1 to 65535"}
		}
		return read(w, r, c.history, Page{user, int(page)})
	})
	handle("GET /stats/me", func(w http.ResponseWriter, r *http.Request, user int64) error {
		return read(w, r, c.user, user)
	})
	handle("GET /stats/providers/{name}", func(w http.ResponseWriter, r *http.Request, _ int64) error {
		return read(w, r, c.provider, r.PathValue("name"))
	})
	handle("GET /stats", func(w http.ResponseWriter, r *http.Request, _ int64) error {
		return read(w, r, c.global, struct{}{})
	})
	handle("POST /transactions", func(w http.ResponseWriter, r *http.Request, user int64) error {
		return write(w, r, c, http.StatusCreated, func(ctx context.Context, tx pgx.Tx, o Order) (Transaction, error) {
			return create(ctx, tx, user, o)
		})
	})
	// So that it can be tried, a payer may set any status here. In a real service only the provider may complete a payment.
	handle("PATCH /transactions/{id}", func(w http.ResponseWriter, r *http.Request, user int64) error {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			return larder.ErrNotFound
		}
		return write(w, r, c, http.StatusOK, func(ctx context.Context, tx pgx.Tx, change Change) (Transaction, error) {
			return update(ctx, tx, user, id, change)
		})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Cache", "BYPASS")                   // unless a read says otherwise
		httpcache.SetCacheControl(w.Header(), larder.NoStore) // no invalidation would reach a browser
		mux.ServeHTTP(w, r)
	})
}

func read[K, V any](w http.ResponseWriter, r *http.Request, query *larder.Query[K, V], key K) error {
	result, err := query.Get(r.Context(), key)
	if httpcache.SetStatus(w.Header(), result); err == nil {
		respond(w, http.StatusOK, result.Value)
	}
	return err
}

// write makes the change that a request's body asks for, in one database transaction.
func write[Body any](w http.ResponseWriter, r *http.Request, c *cached, status int, change func(context.Context, pgx.Tx, Body) (Transaction, error)) error {
	var body Body
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 16<<10), &body, json.RejectUnknownMembers(true)); err != nil {
		return refusal{http.StatusBadRequest, err.Error()}
	}
	ctx := r.Context()
	tx, err := c.db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // it fails after a commit, and otherwise closes the connection
	t, err := change(ctx, tx, body)
	if err != nil {
		return err
	}
	// If a client that left could end the wait for the commit, the invalidation might come before it.
	err = c.commit(ctx, t, func() error { return tx.Commit(context.WithoutCancel(ctx)) })
	if errors.Is(err, larder.ErrCommitted) { // an error would have the client pay twice
		slog.Error("other nodes may not show a write yet", "error", err)
		status, err = http.StatusAccepted, nil
	}
	if err == nil {
		respond(w, status, t)
	}
	return err
}

// A refusal is an error that the client is told.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

func fail(w http.ResponseWriter, err error) {
	r, refused := errors.AsType[refusal](err)
	pgErr, fromPostgres := errors.AsType[*pgconn.PgError](err)
	switch {
	case refused:
	case errors.Is(err, larder.ErrNotFound), errors.Is(err, pgx.ErrNoRows):
		r = refusal{http.StatusNotFound, "not found"}
	case errors.Is(err, errOverLimit):
		r = refusal{http.StatusPaymentRequired, err.Error()}
	case fromPostgres && pgErr.ConstraintName != "": // named for the client, in schema.sql
		r = refusal{http.StatusUnprocessableEntity, pgErr.ConstraintName}
	case fromPostgres && strings.HasPrefix(pgErr.Code, "22"): // a value that Postgres cannot hold
		r = refusal{http.StatusUnprocessableEntity, pgErr.Message}
	default:
		slog.Error("a request failed", "error", err)
		r = refusal{http.StatusServiceUnavailable, "the database failed"}
	}
	respond(w, r.status, map[string]string{"error": r.reason})
}

func respond(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value) // it fails only if the client has gone
}
