package pgclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// IsRefusal tells an error that needs someone to act from one that may pass by itself.
func IsRefusal(err error) bool {
	if err == nil {
		return false
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return slices.ContainsFunc(causes(err), func(cause error) bool {
			return lacksTLS(cause) || lacksBinding(cause) || wantsReadOnly(cause)
		})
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

func lacksTLS(err error) bool { return strings.HasSuffix(err.Error(), "server refused TLS connection") }

func lacksBinding(err error) bool { return strings.Contains(err.Error(), "channel binding required") }

// wantsReadOnly reports whether target_session_attrs turned a server down because it can write.
func wantsReadOnly(err error) bool {
	return errors.Is(err, pgconn.ErrReadWriteConnection) || errors.Is(err, pgconn.ErrPrimaryConnection)
}

// causes returns why each attempt to connect failed, or else err itself. With sslmode=prefer or
// allow, an address is tried with TLS and without, and the way that could not have worked is left out.
func causes(err error) []error {
	connect, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return []error{err}
	}
	joined, ok := connect.Unwrap().(interface{ Unwrap() []error })
	if !ok {
		return []error{connect.Unwrap()}
	}
	address := func(attempt error) string {
		text, _, _ := strings.Cut(attempt.Error(), "): ") // pgx writes "ADDRESS (HOST): REASON"
		return text
	}
	attempts := joined.Unwrap()
	for _, incidental := range []func(error) bool{lacksTLS, lacksBinding} {
		all := attempts
		attempts = slices.DeleteFunc(slices.Clone(all), func(attempt error) bool {
			return incidental(attempt) && slices.ContainsFunc(all, func(other error) bool {
				return !incidental(other) && address(other) == address(attempt)
			})
		})
	}
	return attempts
}

// Explain puts a failure to connect on one line, with any refusal first. pgx gives a line to every attempt.
func Explain(err error) error {
	connect, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return err
	}
	var refusals, others []string
	for _, cause := range causes(err) {
		text := strings.ReplaceAll(cause.Error(), "\n", "; ")
		switch {
		case lacksBinding(cause):
			text += " (remove channel_binding=require, or give the server TLS and SCRAM passwords)"
		case wantsReadOnly(cause):
			text += " (Larder must write, so set target_session_attrs=primary)"
		}
		if IsRefusal(cause) {
			refusals = append(refusals, text)
		} else {
			others = append(others, text)
		}
	}
	reasons := strings.Join(slices.Compact(slices.Concat(refusals, others)), "; ")
	line := fmt.Sprintf("failed to connect to `user=%s database=%s`: %s", connect.Config.User, connect.Config.Database, reasons)
	return &rewordedError{strings.Replace(err.Error(), connect.Error(), line, 1), err}
}

type rewordedError struct {
	text string
	err  error
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.err }

// IsMissing reports whether the schema, or a table or routine in it, has been dropped.
func IsMissing(err error) bool { return hasCode(err, "3F000", "42P01", "42883") }

// isReadOnly reports whether the connection leads to a server that cannot write, such as a standby.
// 0A000 is a standby's answer to the use of an unlogged table.
func isReadOnly(err error) bool { return hasCode(err, "25006", "0A000") }

func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, answer.Code)
}
