package main

import (
	"context"
	_ "embed"
	"net/http"
	"strconv"
	"strings"
)

// This file stands in for your migrations and your sign-in. Replace it, and schema.sql.

//go:embed schema.sql
var schema string

// migrate creates the schema "payments" with sample rows, unless it is there.
func migrate(ctx context.Context, db database) error {
	_, err := db.Exec(ctx, schema)
	return err
}

// signedIn believes any token such as "user-7".
func signedIn(r *http.Request) (user int64, ok bool) {
	id, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer user-")
	user, err := strconv.ParseInt(id, 10, 64)
	return user, ok && err == nil
}
