// Package gqldoc reads GraphQL documents, schemas, parameters and answers. It knows nothing of HTTP or of caching.
package gqldoc

import (
	"errors"
	"fmt"
)

// ErrMalformed is the error of anything that is left for the origin to answer.
var ErrMalformed = errors.New("it is not a GraphQL request that Larder can read")

// A LimitError says which limit a request has passed.
type LimitError struct{ Text string }

func (e *LimitError) Error() string { return e.Text }

func limitf(format string, limit int) error { return &LimitError{fmt.Sprintf(format, limit)} }

// A Kind is that of an operation.
type Kind uint8

// The kinds.
const (
	Query Kind = iota + 1
	Mutation
	Subscription
)
