package edge

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/urltag"
)

// This file says which paths stand for a tag, at a CDN that knows no tags.

const (
	allPaths = "/*"
	// maxPath keeps an escaped path inside CloudFront's 4,000 characters. A longer one is purged by its beginning.
	maxPath = 1000
)

var placeholder = regexp.MustCompile(`\{\w+\}`)

// A mapping is one entry of CDN.Paths.
type mapping struct {
	tag *regexp.Regexp
	// names are those of the tag's placeholders, with their braces.
	names, paths []string
}

type mappings []mapping

func parseMappings(from map[string][]string) (all mappings, err error) {
	for _, tag := range slices.Sorted(maps.Keys(from)) {
		m := mapping{names: placeholder.FindAllString(tag, -1), paths: slices.Clone(from[tag])}
		literals := placeholder.Split(tag, -1)
		if tag == "" || len(m.paths) == 0 || strings.ContainsAny(strings.Join(literals, ""), "{}") {
			return nil, fmt.Errorf(`paths: %q must be a tag such as "product:{id}", with at least one path`, tag)
		}
		for _, path := range m.paths {
			unknown := slices.ContainsFunc(placeholder.FindAllString(path, -1), func(name string) bool { return !slices.Contains(m.names, name) })
			if unknown || !strings.HasPrefix(path, "/") || strings.ContainsAny(strings.TrimSuffix(placeholder.ReplaceAllString(path, ""), "*"), "{}*?") {
				return nil, fmt.Errorf(`paths: %q must start with a slash, have no query, have "*" only at its end, and use only the names in %q`, path, tag)
			}
		}
		for i, literal := range literals {
			literals[i] = regexp.QuoteMeta(literal)
		}
		if m.tag, err = regexp.Compile("(?s)^" + strings.Join(literals, "(.+?)") + "$"); err != nil {
			return nil, fmt.Errorf("paths: %q: %w", tag, err)
		}
		all = append(all, m)
	}
	return all, nil
}

// of returns the paths of a tag, or nil if only allPaths will do.
func (all mappings) of(tag string) (paths []string) {
	if address, ok := strings.CutPrefix(tag, urltag.Prefix); ok {
		// With any query, since the CDN keeps apart the spellings that Larder takes for one.
		address, _, _ = strings.Cut(address, "?")
		_, path, _ := strings.Cut(address, "/")
		return []string{escapePath("/" + path + "*")}
	}
	for _, m := range all {
		values := m.tag.FindStringSubmatch(tag)
		for i := 0; values != nil && i < len(m.paths); i++ {
			paths = append(paths, escapePath(placeholder.ReplaceAllStringFunc(m.paths[i], func(name string) string {
				return values[1+slices.Index(m.names, name)]
			})))
		}
	}
	return paths
}

// escapePath ends a path at its first "*", so that one in a value reaches too much.
func escapePath(path string) string {
	path, _, wild := strings.Cut(path, "*")
	escaped := (&url.URL{Path: path[:min(len(path), maxPath)]}).EscapedPath()
	if wild || len(path) > maxPath {
		return escaped + "*"
	}
	return escaped
}

// reaches reports whether a purge of a path reaches the response for a path and query, as they were spelt.
func reaches(path, target string) bool {
	prefix, wild := strings.CutSuffix(path, "*")
	return target == prefix || (wild && strings.HasPrefix(target, prefix))
}
