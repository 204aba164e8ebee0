// Package pattern matches requests against the patterns of http.ServeMux. A ServeMux
// cannot do it for rules: it takes the most specific pattern rather than the first,
// refuses two that overlap, and needs a parsed URL, which a hit does not have.
package pattern

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Pattern is a method, a host and a path, of which the first two may be missing.
type Pattern struct {
	Method, Host string
	segments     []segment
	// open is set if the pattern also matches whatever follows its segments and a slash.
	open bool
	rest string // the name for that, if any
}

// A segment is a literal, or the name of a wildcard.
type segment struct {
	text string
	wild bool
}

// Parse reads a pattern.
func Parse(text string) (*Pattern, error) {
	if err := checkSyntax(text); err != nil {
		return nil, err
	}
	p := new(Pattern)
	if space := strings.IndexAny(text, " \t"); space >= 0 {
		p.Method, text = text[:space], strings.TrimLeft(text[space:], " \t")
	}
	p.Host, text, _ = strings.Cut(text, "/")
	for part := range strings.SplitSeq(text, "/") {
		name, wild := strings.CutPrefix(strings.TrimSuffix(part, "}"), "{")
		switch {
		case part == "" || (wild && strings.HasSuffix(name, "...")):
			if p.open {
				return nil, fmt.Errorf("%q has an empty segment", "/"+text)
			}
			p.open, p.rest = true, strings.TrimSuffix(name, "...")
		case p.open || part == "." || part == "..":
			return nil, fmt.Errorf(`%q has an empty, "." or ".." segment`, "/"+text)
		case part == "{$}":
			p.segments = append(p.segments, segment{})
		case wild:
			p.segments = append(p.segments, segment{name, true})
		default:
			p.segments = append(p.segments, segment{text: unescape(part)})
		}
	}
	return p, nil
}

func checkSyntax(text string) (err error) {
	defer func() {
		if refused := recover(); refused != nil {
			err = fmt.Errorf("%v", refused)
		}
	}()
	http.NewServeMux().Handle(text, http.NotFoundHandler())
	return nil
}

func unescape(s string) string {
	if strings.IndexByte(s, '%') >= 0 {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
	}
	return s
}

// Match reports whether the pattern matches a request. The host has no port, and the path is escaped.
func (p *Pattern) Match(method, host, path string) bool {
	return p.takes(method) && (p.Host == "" || strings.EqualFold(p.Host, host)) && p.MatchPath(path)
}

func (p *Pattern) takes(method string) bool {
	return p.Method == "" || p.Method == method || (p.Method == http.MethodGet && method == http.MethodHead)
}

// MatchPath is Match for any method and host.
func (p *Pattern) MatchPath(path string) bool {
	path, more := strings.CutPrefix(path, "/")
	for _, s := range p.segments {
		if !more {
			return false
		}
		var part string
		part, path, more = strings.Cut(path, "/")
		if (s.wild && part == "") || (!s.wild && unescape(part) != s.text) {
			return false
		}
	}
	return more == p.open
}

// Names returns those of the wildcards.
func (p *Pattern) Names() (names []string) {
	for _, s := range p.segments {
		if s.wild {
			names = append(names, s.text)
		}
	}
	if p.rest != "" {
		names = append(names, p.rest)
	}
	return names
}

// Value returns what a wildcard stands for in a path that matches.
func (p *Pattern) Value(path, name string) string {
	parts := strings.SplitN(path[1:], "/", len(p.segments)+1)
	if i := slices.Index(p.segments, segment{name, true}); i >= 0 {
		return unescape(parts[i])
	}
	return unescape(parts[len(parts)-1])
}

// Covers reports whether the pattern matches every request that another does.
func (p *Pattern) Covers(other *Pattern) bool {
	if !p.takes(other.Method) || (p.Host != "" && !strings.EqualFold(p.Host, other.Host)) || len(p.segments) > len(other.segments) {
		return false
	}
	for i, s := range p.segments {
		if o := other.segments[i]; (s.wild && o.text == "") || (!s.wild && s != o) {
			return false
		}
	}
	if len(other.segments) > len(p.segments) {
		return p.open
	}
	return p.open == other.open
}

// Climbs reports whether an escaped path has a "." or ".." segment, so that a server may take it for another.
func Climbs(path string) bool {
	return (strings.IndexByte(path, '.') >= 0 || strings.IndexByte(path, '%') >= 0) && HasSegment(unescape(path), ".", "..")
}

// HasSegment reports whether an unescaped path has one of the segments. It also ends
// one at a backslash, a path parameter and a fragment, as servers variously do.
func HasSegment(path string, segments ...string) bool {
	for part := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' || c == ';' || c == '#' }) {
		if slices.Contains(segments, part) {
			return true
		}
	}
	return false
}

// Resolved returns an unescaped path as the most lenient servers read it, without a final slash.
func Resolved(p string) string {
	if strings.ContainsAny(p, `\;#`) {
		p, _, _ = strings.Cut(p, "#")
		segments := strings.Split(strings.ReplaceAll(p, `\`, "/"), "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		p = strings.Join(segments, "/")
	}
	if p == "" {
		return ""
	}
	return strings.TrimSuffix(path.Clean(p), "/")
}
