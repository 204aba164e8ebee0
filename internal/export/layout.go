package export

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/larder-cache/larder/internal/urllist"
)

const index = "index.html"

// A layout gives each page its file. It is made from the whole list before anything
// is fetched, so that which pages clash does not depend on the order of the answers.
type layout struct {
	pages  []urllist.Page
	byHost bool
	// places holds the first two pages at each place, and folders one page under each folder.
	places  map[string][]int
	folders map[string]int
}

func newLayout(pages []urllist.Page, byHost bool) (*layout, error) {
	l := &layout{pages: pages, byHost: byHost, places: map[string][]int{}, folders: map[string]int{}}
	var host string
	for i, page := range pages {
		switch {
		case byHost && page.Host == "":
			return nil, fmt.Errorf("%s: a path has no host for --by-host: give it one with --site", page.Source())
		case host == "":
			host = page.Host
		case !byHost && page.Host != "" && page.Host != host:
			return nil, fmt.Errorf("%s: the URLs are on several hosts, %s and %s: --by-host gives each a folder", page.Source(), host, page.Host)
		}
		name, err := l.nameOf(page)
		if err != nil {
			continue // it fails in its turn
		}
		if place := placeOf(name); len(l.places[place]) < 2 {
			l.places[place] = append(l.places[place], i)
		}
		for folder := path.Dir(fold(name)); folder != "." && folder != "/"; folder = path.Dir(folder) {
			l.folders[folder] = i
		}
	}
	return l, nil
}

// nameOf returns the file that a static server would look for.
func (l *layout) nameOf(page urllist.Page) (string, error) {
	segments := strings.Split(page.Path()[1:], "/")
	if last := len(segments) - 1; segments[last] == "" {
		segments[last] = index
	}
	if l.byHost {
		segments = slices.Insert(segments, 0, strings.ReplaceAll(page.Host, ":", "_"))
	}
	for i, escaped := range segments {
		segment, err := url.PathUnescape(escaped)
		if err != nil || fold(segment) == "" || !utf8.ValidString(segment) || strings.ContainsAny(segment, `/\`) ||
			strings.ContainsFunc(segment, unicode.IsControl) || strings.HasPrefix(segment, tempPrefix) {
			return "", fmt.Errorf("the segment %q cannot be the name of a file", escaped)
		}
		segments[i] = segment
	}
	name := strings.Join(segments, "/")
	if _, err := filepath.Localize(name); err != nil {
		return "", errors.New("the path cannot be the name of a file on this system")
	}
	return name, nil
}

// claim is nameOf for a page that must have its place to itself.
func (l *layout) claim(page urllist.Page) (string, error) {
	name, err := l.nameOf(page)
	if err != nil {
		return "", err
	}
	for _, i := range l.places[placeOf(name)] {
		if other := l.pages[i]; other.Address != page.Address {
			return "", fmt.Errorf("it would be the same file as %s (%s): list only one of them", other, other.Source())
		}
	}
	return name, nil
}

// fileFor returns the file for a response. A static server knows HTML only by its extension.
func (l *layout) fileFor(name, contentType string) (string, error) {
	kind, _, _ := mime.ParseMediaType(contentType)
	if (kind == "text/html" || kind == "application/xhtml+xml") &&
		!slices.Contains([]string{".html", ".htm", ".xhtml"}, strings.ToLower(path.Ext(name))) {
		name += "/" + index
	}
	if i, taken := l.folders[fold(name)]; taken {
		return "", fmt.Errorf("%s would be both its file and a folder for %s (%s)", name, l.pages[i], l.pages[i].Source())
	}
	return name, nil
}

// placeOf is the same for /a, /a/ and /a/index.html. They clash whatever the type of /a is: as files, or as file and folder.
func placeOf(name string) string { return strings.TrimSuffix("/"+fold(name), "/"+index) }

// fold is the same for names that some disk takes for one, so that an export can be copied to any.
// macOS and Windows ignore case, macOS the composition of accents, and Windows final dots and spaces.
func fold(name string) string {
	segments := strings.Split(norm.NFD.String(cases.Fold().String(name)), "/")
	for i, segment := range segments {
		segments[i] = strings.TrimRight(segment, ". ")
	}
	return strings.Join(segments, "/")
}
