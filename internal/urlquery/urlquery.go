// Package urlquery puts a URL's query into a normal form. It never changes how a
// parameter is spelt: it only removes some, and sorts the rest.
package urlquery

import (
	"net/url"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/glob"
)

// A Filter says which parameters stay. The zero Filter removes the tracking ones.
type Filter struct {
	// Only, unless it is nil, lists all that stay, be they tracking ones.
	Only glob.Names
	Drop glob.Names
	// Exact removes only those in Drop, and sorts nothing.
	Exact bool
}

// isTracking reports whether a parameter is one that advertising and mail services add to links.
func isTracking(name string) bool {
	switch name {
	case "gclid", "gclsrc", "gbraid", "wbraid", "dclid", "gad_source", "gad_campaignid", "srsltid", "_ga", "_gl",
		"fbclid", "igshid", "igsh", "msclkid", "ttclid", "twclid", "yclid", "li_fat_id", "epik", "irclickid",
		"mc_cid", "mc_eid", "_hsenc", "_hsmi", "mkt_tok", "_kx":
		return true
	}
	return strings.HasPrefix(name, "utm_")
}

type parameter struct{ family, text string }

// AppendTarget appends a path and its query, in normal form.
func (f *Filter) AppendTarget(dst []byte, target string) []byte {
	path, query, _ := strings.Cut(target, "?")
	if query == "" && f.Exact {
		return append(dst, target...)
	}
	dst = append(dst, path...)
	kept := slices.Grow(make([]parameter, 0, 8), min(1+strings.Count(query, "&"), len(query)/2))
	for text := range strings.SplitSeq(query, "&") {
		name, _ := cut(text)
		// Frameworks read a[]=1&a[0]=2, and some A=1&a=2, as one repeated parameter.
		family, _, _ := strings.Cut(name, "[")
		if f.keeps(text, name, family) {
			kept = append(kept, parameter{family, text})
		}
	}
	if !f.Exact {
		slices.SortStableFunc(kept, func(a, b parameter) int { return compareFold(a.family, b.family) })
	}
	separator := byte('?')
	for _, p := range kept {
		dst, separator = append(append(dst, separator), p.text...), '&'
	}
	return dst
}

// Target is AppendTarget as a string.
func (f *Filter) Target(target string) string {
	if strings.IndexByte(target, '?') < 0 {
		return target
	}
	var buffer [256]byte
	return string(f.AppendTarget(buffer[:0], target))
}

func (f *Filter) keeps(text, name, family string) bool {
	switch {
	case f.Drop.Has(name) || f.Drop.Has(family):
		return false
	case f.Exact:
		return true
	case f.Only != nil:
		return text != "" && (f.Only.Has(name) || f.Only.Has(family))
	default:
		return text != "" && !isTracking(name)
	}
}

func cut(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	if strings.IndexByte(name, '%') >= 0 || strings.IndexByte(name, '+') >= 0 {
		if plain, err := url.QueryUnescape(name); err == nil {
			name = plain
		}
	}
	return name, value
}

func compareFold(a, b string) int {
	for i := range min(len(a), len(b)) {
		// Setting this bit lowers a letter. That it also joins a few signs only keeps them in their order.
		if d := int(a[i]|0x20) - int(b[i]|0x20); d != 0 {
			return d
		}
	}
	return len(a) - len(b)
}

// Lookup returns the first value of a parameter in a path and query, still escaped.
func Lookup(target, name string) (value string, found bool) {
	_, query, _ := strings.Cut(target, "?")
	for text := range strings.SplitSeq(query, "&") {
		if listed, value := cut(text); listed == name {
			return value, true
		}
	}
	return "", false
}
