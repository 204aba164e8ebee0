package urllist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	// maxDepth allows for indexes of indexes, which the protocol does not have but sites do.
	maxDepth = 5
	// maxSitemaps is what the protocol allows one index.
	maxSitemaps = 50_000
	// maxPages keeps the list within about a gigabyte of memory.
	maxPages = 2_000_000
)

// Input is what the user named.
type Input struct {
	// Sources are the files, "-" and URLs of lists and sitemaps.
	Sources []string
	// URLs are single pages.
	URLs []string
	// Site gives its scheme and host to paths.
	Site  Address
	Stdin io.Reader
	// Gateway fetches the sitemaps that an index lists on a host that the user did not name.
	Gateway func(context.Context, Address) (*http.Response, error)
}

// Read returns each page once, in the order of the input. It stops at the first error.
func Read(ctx context.Context, in Input) ([]Page, error) {
	r := &reader{Input: in, listed: map[Address]bool{}, opened: map[string]bool{}}
	for i, text := range in.URLs {
		if err := r.addPage("--url", entry{text: text, line: i + 1}); err != nil {
			return nil, fmt.Errorf("--url:%d: %w", i+1, err)
		}
	}
	var documents []*document
	for _, source := range in.Sources {
		d, err := r.named(source)
		if err != nil {
			return nil, err
		}
		documents = append(documents, d)
	}
	// Breadth first, so that a mistake in what the user wrote is found before an index's children are fetched.
	for ; len(documents) > 0; documents = documents[1:] {
		children, err := r.read(ctx, documents[0])
		if err != nil {
			return nil, err
		}
		documents = append(documents, children...)
	}
	if len(r.pages) == 0 {
		return nil, errors.New("there are no URLs in the input")
	}
	return r.pages, nil
}

type reader struct {
	Input
	pages    []Page
	listed   map[Address]bool
	opened   map[string]bool // by document.id
	sitemaps int
}

func (r *reader) read(ctx context.Context, d *document) (children []*document, err error) {
	body, err := d.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.name, err)
	}
	defer body.Close()
	err = scan(d.name, body, func(e entry) error {
		if !e.sitemap {
			return r.addPage(d.name, e)
		}
		child, err := r.follow(d, e.text)
		if child != nil {
			children = append(children, child)
		}
		return err
	})
	return children, err
}

func (r *reader) parse(text string) (Address, error) {
	a, err := Parse(text)
	if a.Host == "" {
		a.Scheme, a.Host = r.Site.Scheme, r.Site.Host
	}
	return a, err
}

func (r *reader) addPage(file string, e entry) error {
	a, err := r.parse(e.text)
	switch {
	case err != nil || r.listed[a]:
		return err
	case len(r.pages) == maxPages:
		return fmt.Errorf("there are more than %d URLs: split them over several runs", maxPages)
	}
	r.listed[a] = true
	r.pages = append(r.pages, Page{Address: a, file: file, line: e.line})
	return nil
}

// follow returns the document that an index lists, or nil if that has been listed before.
func (r *reader) follow(index *document, loc string) (*document, error) {
	if loc = strings.TrimSpace(loc); index.folder != "" && !strings.ContainsAny(loc, ":/") {
		loc = "/" + loc // the name of a file beside it
	}
	a, err := r.parse(loc)
	if err != nil {
		return nil, err
	}
	child := r.locate(index, a)
	child.above = append(slices.Clip(index.above), index.id)
	r.sitemaps++
	switch {
	case slices.Contains(child.above, child.id):
		return nil, fmt.Errorf("the indexes form a cycle: %s lists itself, directly or through others", child.name)
	case len(child.above) > maxDepth:
		return nil, fmt.Errorf("indexes are nested more than %d deep", maxDepth)
	case r.sitemaps > maxSitemaps:
		return nil, fmt.Errorf("there are more than %d sitemaps", maxSitemaps)
	case r.opened[child.id] || r.opened[idOf(a)]:
		return nil, nil
	}
	r.opened[child.id], r.opened[idOf(a)] = true, true
	return child, nil
}
