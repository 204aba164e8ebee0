package cloudfront

import (
	"fmt"
	"net/url"
	"strings"
)

const (
	maxPath = 4000
	// unsafe is what RFC 1738 calls so, besides the space and the tilde.
	unsafe = "<>\"#%{}|\\^[]`"
)

// encodePath escapes the unsafe and non-ASCII bytes of a path, and no others, or CloudFront would not match it.
// One that CloudFront cannot take is cut short with a wildcard, since its refusal would hold up every later purge.
func encodePath(path string) string {
	var encoded strings.Builder
	for path != "" {
		piece, width := path[:1], 1
		switch c := path[0]; {
		case isEscape(path):
			piece, width = path[:3], 3
		case c <= ' ' || c > '~' || strings.IndexByte(unsafe, c) >= 0:
			piece = fmt.Sprintf("%%%02X", c)
		}
		// A tilde is not supported, escaped or not.
		if piece == "*" || piece == "~" || strings.EqualFold(piece, "%7E") || encoded.Len()+len(piece) >= maxPath {
			return encoded.String() + "*"
		}
		encoded.WriteString(piece)
		path = path[width:]
	}
	return encoded.String()
}

func isEscape(s string) bool {
	if len(s) < 3 || s[0] != '%' {
		return false
	}
	_, err := url.PathUnescape(s[:3])
	return err == nil
}
