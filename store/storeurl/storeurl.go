// Package storeurl opens a store by its URL, for programs that take one as a setting.
//
// It links every store's driver. A program that needs one store imports that package instead.
package storeurl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/postgres"
	"github.com/larder-cache/larder/store/redis"
	"github.com/larder-cache/larder/store/sqlite"
	"github.com/larder-cache/larder/store/upstash"
)

// Store is a shared store that its caller must close.
type Store interface {
	store.Shared
	io.Closer
}

const known = "redis://, rediss://, postgres://, postgresql://, sqlite:PATH or upstash://"

// Only what comes before :// is safe to quote. Before a bare colon there may be a token.
var quotable = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]{0,19}://`)

// Open calls the Open of the package that the URL's scheme names: redis, rediss,
// postgres, postgresql, sqlite or upstash. Space around the URL is ignored.
//
// A server that is down is not an error. No error holds the URL's secrets.
func Open(ctx context.Context, url string) (Store, error) {
	open, err := opener(url)
	if err != nil {
		return nil, err
	}
	return open(ctx)
}

// Check returns the error that Open gives for a URL of no known kind. It opens nothing.
func Check(url string) error {
	_, err := opener(url)
	return err
}

func opener(url string) (func(context.Context) (Store, error), error) {
	url = strings.TrimSpace(url)
	scheme, rest, found := strings.Cut(url, ":")
	if found {
		scheme = strings.ToLower(scheme)
		url = scheme + ":" + rest
		switch scheme {
		case "redis", "rediss":
			return func(ctx context.Context) (Store, error) { return opened(redis.Open(ctx, url)) }, nil
		case "postgres", "postgresql":
			return func(ctx context.Context) (Store, error) { return opened(postgres.Open(ctx, url)) }, nil
		case "sqlite":
			return func(ctx context.Context) (Store, error) { return opened(sqlite.Open(ctx, url)) }, nil
		case "upstash":
			return func(ctx context.Context) (Store, error) { return opened(upstash.Open(ctx, url)) }, nil
		}
	}
	if prefix := quotable.FindString(url); prefix != "" {
		return nil, fmt.Errorf("unknown kind of store %s; use %s", prefix, known)
	}
	return nil, errors.New("a store's URL must begin with " + known)
}

// opened keeps a nil pointer from becoming a Store that is not nil.
func opened(s Store, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}
