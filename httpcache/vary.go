package httpcache

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/keys"
)

// varyNames are the canonical, sorted names of the request headers that choose
// among a URL's responses. Stored under the URL's own key, they are the signpost
// to its variants.
type varyNames []string

const acceptEncoding = "Accept-Encoding"

func parseVary(lines []string) (names varyNames) {
	for name := range members(lines) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// varyWith returns the lines of a Vary as one, with those of the canonical names that it lacks.
func varyWith(lines, names []string) string {
	if len(names) > 0 {
		listed := append(make([]string, 0, 16), parseVary(lines)...)
		lines = append(make([]string, 0, 16), lines...)
		for _, name := range names {
			if !slices.Contains(listed, name) {
				lines, listed = append(lines, name), append(listed, name)
			}
		}
	}
	return fieldValue(strings.Join(lines, ", "))
}

// matchesNothing also covers a malformed name, whose meaning cannot be known.
func (v varyNames) matchesNothing() bool {
	return slices.ContainsFunc(v, func(name string) bool { return name == "*" || !httpguts.ValidHeaderFieldName(name) })
}

func (v varyNames) without(name string) varyNames {
	return slices.DeleteFunc(slices.Clone(v), func(n string) bool { return n == name })
}

func (v varyNames) size() (n int64) {
	for _, name := range v {
		n += int64(len(name)) + 24
	}
	return n
}

// appendVariant extends a URL's key with the request's values for the named
// headers. They are hashed because they may be secrets.
func (q *request) appendVariant(key []byte, names varyNames) []byte {
	if len(names) == 0 {
		return key
	}
	var buffer [512]byte
	text := buffer[:0]
	for _, name := range names {
		text = append(q.appendSelecting(append(text, name...), name), '\n')
	}
	return keys.AppendHash(append(key, "\nvary "...), borrow(text))
}

// appendSelecting appends a header's value without the differences that cannot
// matter (RFC 9111, 4.1). Order is kept: origins take the first of equals.
func (q *request) appendSelecting(dst []byte, name string) []byte {
	lines, present := q.Header[name]
	switch {
	case name == acceptEncoding:
		return append(append(dst, ':'), q.accepts.header()...)
	case !present:
		return dst
	case credentialOf(name) != 0:
		// Opaque, so a space or a second line may make it another user's.
		for _, line := range lines {
			dst = append(append(dst, '\r'), line...)
		}
		return dst
	}
	separator := byte(':')
	for _, line := range lines {
		for more := true; more; separator = ',' {
			member, rest := cutOutsideQuotes(line, ",")
			if dst = append(dst, separator); name == "Accept-Language" {
				dst = appendLower(dst, member)
			} else {
				dst = append(dst, member...)
			}
			more = rest != "" || (strings.HasSuffix(line, ",") && !strings.HasSuffix(member, ","))
			line = rest
		}
	}
	return dst
}
