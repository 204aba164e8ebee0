package postgres

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// isRefusal tells an error that needs someone to act from one that may pass by itself.
func isRefusal(err error) bool {
	if err == nil {
		return false
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		// With sslmode=prefer this is only the first of two attempts, and the errors are joined by line.
		return strings.HasSuffix(err.Error(), "server refused TLS connection")
	}
	switch answer.Code[:min(2, len(answer.Code))] {
	case "40", "53", "55", "57", "58": // a conflict, no resources, a lock, starting or stopping, I/O
		return false
	case "08", "XX":
		// Poolers use one code for everything, their server being down included.
		return slices.ContainsFunc([]string{
			"authentication failed", "no such database", "no such user", "unsupported startup parameter", "user not found",
		}, func(phrase string) bool { return strings.Contains(answer.Message, phrase) })
	}
	return true
}

// isMissing reports whether the schema, or a table or routine in it, has been dropped.
func isMissing(err error) bool { return hasCode(err, "3F000", "42P01", "42883") }

// isReadOnly reports whether the connection leads to a server that cannot write, such as a standby.
// 0A000 is a standby's answer to the use of an unlogged table.
func isReadOnly(err error) bool { return hasCode(err, "25006", "0A000") }

func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, answer.Code)
}
