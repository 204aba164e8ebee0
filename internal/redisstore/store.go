// Package redisstore is a [store.Shared] in Redis commands and scripts, for
// packages redis and upstash to put over their own transports.
package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/larder-cache/larder/store"
)

const defaultMaxMarks = 100_000

// Config describes a server.
type Config struct {
	// Name begins every error.
	Name   string
	Traits store.Traits
	// MaxMarks is the capacity of a ledger. The default stands in for anything below one.
	MaxMarks int
	// MaxRequest is the most bytes of keys and values in one command.
	MaxRequest int
	// Portable is for a server that only resembles Redis: scripts have no flags and do not call INFO.
	Portable bool
	// Text is for a transport that carries only text: values are stored in base64.
	Text bool
}

// Store implements [store.Shared].
type Store struct {
	transport Transport
	config    Config
	scripts   *scripts
	maxMarks  string
	epochs    sync.Map // by cache name, the epoch that Sync last returned
}

var _ store.Shared = (*Store)(nil)

// New returns a store that uses transport.
func New(transport Transport, config Config) *Store {
	return &Store{
		transport: transport,
		config:    config,
		scripts:   newScripts(config.Portable),
		maxMarks:  strconv.Itoa(cmp.Or(max(config.MaxMarks, 0), defaultMaxMarks)),
	}
}

// ParseMaxMarks reads the max_marks parameter of a URL.
func ParseMaxMarks(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("max_marks must be a positive number")
	}
	return n, nil
}

// Traits implements [store.Shared].
func (s *Store) Traits() store.Traits { return s.config.Traits }

// named says which store an error came from.
func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.config.Name, err)
}
