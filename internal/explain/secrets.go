package explain

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Hidden stands for a value that may be a secret.
const Hidden = "(hidden)"

// NameOf returns the name in a cookie or a query parameter. One without a value may be nothing but a secret.
func NameOf(pair string) string {
	name, value, _ := strings.Cut(pair, "=")
	if name = strings.TrimSpace(name); name == "" || strings.Trim(value, "=") == "" { // base64 ends so
		return "(unnamed)"
	}
	return name
}

// minSecret is the shortest value that Conceal looks for. Shorter ones are in most tags by chance.
const minSecret = 6

// Conceal returns a tag without the given values, which an origin may have made it from.
func Conceal(tag string, values []string) string {
	for _, value := range values {
		tag = strings.ReplaceAll(tag, value, Hidden)
	}
	return tag
}

// Secrets returns the values in header lines and queries, as Conceal takes them: the longest first.
func Secrets(texts ...string) (values []string) {
	for _, text := range texts {
		for part := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(" \t;&,\"", c) }) {
			_, value, _ := strings.Cut(part, "=")
			plain, _ := url.QueryUnescape(value)
			values = append(values, part, value, plain)
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < minSecret })
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(values)
}
