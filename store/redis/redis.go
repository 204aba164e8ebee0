// Package redis shares a cache through Redis 7.0 or later, or Valkey: one server, a set
// watched by Sentinel, or a cluster.
package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/redisstore"
	"github.com/larder-cache/larder/store"
)

const (
	readTimeout = 80 * time.Millisecond
	openTimeout = time.Second
	maxRequest  = 500 << 20 // the server hangs up on a string of more than 512 MiB
)

// Store is a [store.Shared] in Redis.
type Store struct {
	shared
	transport *transport
}

// shared lends Store its methods without exporting a field.
type shared interface {
	store.Shared
	store.Measurer
}

// Open connects to the server that a URL names:
//
//	redis://user:password@host:6379/0
//	rediss://host?ca=ca.pem                                  TLS; cert and key give a client certificate
//	redis://node1?addr=node2:6379                            a cluster, which is detected
//	redis://sentinel1?addr=sentinel2&master_set=mymaster     with sentinel_username and sentinel_password
//
// The parameter max_marks is [Config.MaxMarks].
//
// Open waits for the server for a second at most, or until ctx is done. It returns an error
// for a malformed URL, a bad certificate, or a server that refuses the user or any command
// that the store needs. A server that does not answer is not an error: calls fail until the
// store has connected, which it keeps trying to do.
func Open(ctx context.Context, url string) (*Store, error) {
	target, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("redis: URL: %w", err)
	}
	t := newTransport()
	firstAttempt := make(chan error, 1)
	t.workers.Go(func() { t.stayConnected(target.client, firstAttempt) })

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	select {
	case err := <-firstAttempt:
		if isRefusal(err) {
			t.close()
			return nil, fmt.Errorf("redis: %w", err)
		}
	case <-ctx.Done():
	}
	return newStore(t, Config{MaxMarks: target.maxMarks}), nil
}

// New returns a store that uses client, which must send commands to primaries.
// The caller closes the client, after the store.
//
// The client's own settings decide how soon a dead connection is replaced, and
// invalidations share its connections with values.
func New(client rueidis.Client, config Config) *Store {
	t := newTransport()
	c := newConn(client, nil)
	t.link.Store(&link{values: c, control: c})
	return newStore(t, config)
}

// Config configures [New]. The zero Config works.
type Config struct {
	// MaxMarks is how many marks a ledger keeps; the default is 100,000. Trimming
	// a mark turns every older entry into a miss. Give all nodes the same number.
	MaxMarks int
}

func newStore(t *transport, config Config) *Store {
	return &Store{transport: t, shared: redisstore.New(t, redisstore.Config{
		Name:       "redis",
		Traits:     store.Traits{Timeout: readTimeout},
		MaxMarks:   config.MaxMarks,
		MaxRequest: maxRequest,
	})}
}

// Close ends calls of Listen, and closes the connections that [Open] made. Later calls fail.
func (s *Store) Close() error {
	s.transport.close()
	return nil
}
