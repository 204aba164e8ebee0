// Package upstash shares a cache through Upstash Redis' REST API, for hosts that cannot
// keep a connection open. Caches that use it hold no lease, and ask the ledger on every read.
//
// Upstash is eventually consistent, which weakens invalidation: see docs/redis.md.
package upstash

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/redisstore"
	"github.com/larder-cache/larder/store"
)

const (
	urlVariable   = "UPSTASH_REDIS_REST_URL"
	tokenVariable = "UPSTASH_REDIS_REST_TOKEN"

	timeout    = time.Second
	maxRequest = 9_900_000 // Upstash's 10 MB, less room for a script
)

// Config names a database.
type Config struct {
	// URL and Token are those of the REST API. The token must be allowed to write.
	// Space around either is ignored.
	URL, Token string
	// Client makes the requests, and must not repeat them. By default the store has its own.
	Client *http.Client
	// MaxMarks is how many marks a ledger keeps; the default is 100,000.
	MaxMarks int
}

// Store is a [store.Shared] in Upstash.
type Store struct {
	shared
	transport *transport
}

// shared lends Store its methods without exporting a field.
type shared interface {
	store.Shared
	store.Measurer
}

// Open uses the database that UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN name.
// The url is upstash://, or upstash://?max_marks=N.
//
// It sends one command, and waits for a second at most or until ctx is done.
// A rejected token or a bad certificate is an error; a server that does not answer is not.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := parseURL(strings.TrimSpace(url))
	if err != nil {
		return nil, fmt.Errorf("upstash: URL: %w", err)
	}
	config.URL, config.Token = strings.TrimSpace(os.Getenv(urlVariable)), strings.TrimSpace(os.Getenv(tokenVariable))
	if config.URL == "" || config.Token == "" {
		return nil, fmt.Errorf("upstash: %s and %s must be set", urlVariable, tokenVariable)
	}
	s, err := New(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, _, err := s.Get(ctx, ""); isRefusal(err) {
		s.Close()
		return nil, err
	}
	return s, nil
}

// parseURL quotes nothing in its errors, in case a token was put in the URL.
func parseURL(text string) (config Config, err error) {
	rest, ok := strings.CutPrefix(text, "upstash://")
	if ok && rest == "" {
		return config, nil
	}
	number, isMaxMarks := strings.CutPrefix(rest, "?max_marks=")
	if !ok || !isMaxMarks {
		return config, fmt.Errorf("must be upstash:// or upstash://?max_marks=N; %s and %s name the database",
			urlVariable, tokenVariable)
	}
	config.MaxMarks, err = redisstore.ParseMaxMarks(number)
	return config, err
}

// New returns a store without calling the server.
func New(config Config) (*Store, error) {
	config.URL, config.Token = strings.TrimSpace(config.URL), strings.TrimSpace(config.Token)
	u, err := url.Parse(config.URL)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || strings.ContainsAny(config.URL, "@?#") {
		return nil, errors.New("upstash: the REST URL must be like https://NAME.upstash.io")
	}
	if config.Token == "" || strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("upstash: the token is empty, or holds a space or a line break")
	}
	t := newTransport(config)
	return &Store{transport: t, shared: redisstore.New(t, redisstore.Config{
		Name:       "upstash",
		Traits:     store.Traits{Timeout: timeout, Leaseless: true},
		MaxMarks:   config.MaxMarks,
		MaxRequest: maxRequest,
		Portable:   true,
		Text:       true,
	})}, nil
}

// Close ends calls of Listen, and closes the idle connections of the store's own client. Later calls fail.
func (s *Store) Close() error {
	s.transport.close()
	return nil
}
