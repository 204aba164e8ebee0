package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/replay"
	"github.com/larder-cache/larder/internal/urltag"
)

// This file finds the requests that rebuild URLs.

// A page is one URL of a rebuild.
type page struct {
	place string
	url   *url.URL // without a host if it was given as a path
	tags  []string
	held  bool
}

// planPages takes the variants that memory holds of each URL, or else asks for it as a browser would.
func (b rebuilder) planPages(urls []string) (plan, error) {
	pages, byTag := make([]page, len(urls)), map[string][]*page{}
	for i, rawURL := range urls {
		g := &pages[i]
		g.place = fmt.Sprintf("urls[%d]", i)
		if err := g.parse(rawURL, b.config.URLTags); err != nil {
			return nil, fmt.Errorf("%s: %w", g.place, err)
		}
		for _, tag := range g.tags {
			byTag[tag] = append(byTag[tag], g)
		}
	}
	p := plan{}
	b.engine.Held(slices.Collect(maps.Keys(byTag)), func(entry *engine.Entry, recipe engine.Recipe) {
		request, isPage := recipe.(replay.Page)
		if !isPage {
			return
		}
		// By its own URL: a page that is built from another has that one's tags too.
		host, target := request.Address()
		place := ""
		for _, g := range byTag[urltag.For("", target)] {
			if g.url.Host == "" || strings.EqualFold(g.url.Host, host) {
				g.held, place = true, g.place
			}
		}
		if place != "" {
			p.add(entry.Tags[0], place, recipe.Reload)
		}
	})
	for i := range pages {
		switch g := &pages[i]; {
		case g.held:
		case b.config.Site == nil:
			return nil, fmt.Errorf("%s: memory holds no shared response for it, and admin.Config has no Site to ask", g.place)
		case g.url.Host == "":
			return nil, fmt.Errorf("%s: memory holds no shared response for this path; give the whole URL, with the scheme and host that visitors use", g.place)
		default:
			// The last tag is that of the URL as the rules have it.
			p.add(strings.ToLower(g.url.Host)+g.tags[len(g.tags)-1], g.place, b.visit(g.url))
		}
	}
	return p, nil
}

func (g *page) parse(rawURL string, urlTags func(string) ([]string, error)) (err error) {
	target, err := urltag.Target(rawURL)
	if err != nil {
		return err
	}
	if strings.Contains(target, " ") {
		return errors.New("a space in a URL must be written as %20")
	}
	rawURL, _, _ = strings.Cut(strings.TrimSpace(rawURL), "#")
	g.url, _ = url.ParseRequestURI(rawURL) // Target has
	if g.tags, err = urlTags(rawURL); err == nil && len(g.tags) == 0 {
		err = errors.New("it has no tag")
	}
	return err
}

func (b rebuilder) visit(u *url.URL) func(context.Context, engine.Need) error {
	return func(ctx context.Context, need engine.Need) error {
		r := new(http.Request)
		r.URL, _ = url.ParseRequestURI(u.RequestURI()) // it comes from one
		replay.Fill(r, u.Host, u.RequestURI())
		r.Header.Set("Accept", "text/html,application/xhtml+xml,*/*")
		r.Header.Set("Accept-Encoding", "gzip, br, zstd")
		if u.Scheme == "https" {
			r.TLS = &tls.ConnectionState{HandshakeComplete: true}
		}
		// The fragments of a page are asked of its server.
		ctx = context.WithValue(ctx, http.ServerContextKey, &http.Server{Handler: b.config.Site}) //nolint:gosec // it never listens
		return replay.Send(b.engine, r.WithContext(ctx), need, b.config.Site)
	}
}
