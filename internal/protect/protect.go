// Package protect keeps a panic in the application's code from ending a goroutine of the cache's, and its value out of the log.
package protect

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/larder-cache/larder/internal/keys"
)

// A Panic is a recovered value as an error.
type Panic struct {
	// What says what happened, such as "panic".
	What  string
	Value any
}

func (p *Panic) Error() string { return fmt.Sprintf("%s: %v", p.What, p.Value) }

// Call returns f's error, or its panic as one.
func Call(f func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = &Panic{"panic", panicked}
		}
	}()
	return f()
}

// Describe returns what a log may say of a panic's value. Only the runtime's own are known to quote no request, row or token.
func Describe(panicked any) string {
	if err, ok := panicked.(runtime.Error); ok {
		return err.Error()
	}
	return fmt.Sprintf("a value of type %T", panicked)
}

// Loggable returns an error's text without a panic's value, or the parts of URLs that often hold secrets.
func Loggable(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return p.What + ": " + Describe(p.Value)
	}
	return keys.Redact(err.Error())
}
