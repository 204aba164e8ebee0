package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/selection"
)

// This file is what operators do to a gateway's cache from outside its requests.

// newSite returns the handler that the admin API asks for a URL that memory does not hold.
func (s *setup) newSite() http.Handler {
	cached := s.middleware.Handler(s.origins[0].proxy)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.config.endTLS(r)
		cached.ServeHTTP(w, r)
	})
}

// endTLS is for a request that an operator has given as a URL. Visitors of
// an https one come through a proxy that ends their TLS, and their keys say so.
func (c *Config) endTLS(r *http.Request) {
	if r.TLS != nil && c.TLSCert == "" {
		if r.TLS = nil; len(c.TrustedProxies) > 0 {
			r.Header.Set("X-Forwarded-Proto", "https")
		}
	}
}

// MarkInStore invalidates or expires a selection in the ledger of the gateways with these
// settings, with no gateway running here. It returns nil once every node has heard.
func (c *Config) MarkInStore(ctx context.Context, s *selection.Selection, soft bool) error {
	if isMissingFile(c.Store) {
		return errors.New("--store: there is no such SQLite file, so nothing was invalidated")
	}
	g := &Gateway{config: *c, log: slog.New(slog.DiscardHandler)}
	// No reader waits here, and the store may be far away.
	g.config.Leaseless, g.config.StoreTimeout = true, max(c.StoreTimeout, 5*time.Second)
	if err := g.openCache(); err != nil {
		return err
	}
	defer g.close()
	rules, err := httpcache.New(g.cache, c.caching(nil))
	if err != nil {
		return err
	}
	tags, err := s.AllTags(rules.URLTags)
	if err != nil {
		return err
	}
	// Marking would begin a ledger under a mistyped name, and succeed.
	switch ledger, err := g.store.Find(ctx, c.Name, nil); {
	case err != nil:
		return fmt.Errorf("the store could not be asked, so nothing was invalidated: %w", err)
	case ledger.Epoch == 0:
		return fmt.Errorf("no cache named %q has used this store since it was started or emptied, so nothing was invalidated; check --name and --store", c.Name)
	}
	mark := (*larder.Cache).Invalidate
	if soft {
		mark = (*larder.Cache).Expire
	}
	if err := mark(g.cache, ctx, tags...); err != nil {
		return fmt.Errorf("the store has not confirmed the invalidation; run the command again: %w", err)
	}
	return nil
}

// isMissingFile reports whether opening a store would create its file. It leaves a path with ~ to the store.
func isMissingFile(url string) bool {
	scheme, path, _ := strings.Cut(strings.TrimSpace(url), ":")
	if options := strings.LastIndexByte(path, '?'); options >= 0 {
		path = path[:options]
	}
	if path = strings.TrimPrefix(path, "//"); !strings.EqualFold(scheme, "sqlite") || strings.HasPrefix(path, "~") {
		return false
	}
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
