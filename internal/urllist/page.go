// Package urllist reads the pages to warm or export from URL lists and sitemaps.
package urllist

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// maxURL is the most that the gateway takes.
const maxURL = 16 << 10

var errLongURL = errors.New("the URL is longer than 16 KiB")

// An Address is a URL as a browser would send it, which is how the cache keys it.
type Address struct {
	// Scheme and Host are empty if only a path was given.
	Scheme, Host string
	// Target is the escaped path and query.
	Target string
}

// String leaves out the query, which may hold a secret.
func (a Address) String() string {
	path, _, hasQuery := strings.Cut(a.Target, "?")
	if hasQuery {
		path += "?***"
	}
	if a.Host == "" {
		return path
	}
	return a.Scheme + "://" + a.Host + path
}

// Path returns the escaped path.
func (a Address) Path() string {
	path, _, _ := strings.Cut(a.Target, "?")
	return path
}

// URL returns a URL that net/http sends with Target unchanged.
func (a Address) URL() *url.URL {
	path, query, hasQuery := strings.Cut(a.Target, "?")
	u := &url.URL{Scheme: a.Scheme, Host: a.Host, Opaque: path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(path, "//") { // as an opaque URL, this would name a host
		u.Opaque, u.RawPath = "", path
		u.Path, _ = url.PathUnescape(path) // Parse has checked it
	}
	return u
}

// A Page is an address and the place where it was first listed.
type Page struct {
	Address
	file string
	line int
}

// Source returns the file and line, which tell apart two URLs whose queries are not shown.
func (p Page) Source() string { return p.file + ":" + strconv.Itoa(p.line) }

// Parse reads an absolute URL or a path. Its errors never quote the text, which may hold a secret.
func Parse(text string) (a Address, err error) {
	text, _, _ = strings.Cut(text, "#")
	text = strings.TrimFunc(text, isPadding)
	switch {
	case !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\uFFFD"):
		return a, errors.New("the text is not UTF-8: save it as that")
	case strings.ContainsFunc(text, unicode.IsControl):
		return a, errors.New("the URL holds a tab or another control character: give one URL a line, and nothing else")
	case strings.Contains(text, " http://") || strings.Contains(text, " https://"):
		return a, errors.New("there is other text before a URL: give one URL a line, and nothing else")
	}
	path, query, hasQuery := strings.Cut(text, "?")
	path = strings.ReplaceAll(path, `\`, "/")
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") {
		if a, path, err = cutSite(path); err != nil {
			return a, err
		}
	}
	if _, err := url.PathUnescape(path); err != nil {
		return a, errors.New("the path has a % that is not an escape: write it as %25")
	}
	// These are the URL Standard's path and special-query percent-encode sets.
	a.Target = escape(withoutDots(path), "\"<>^`{}")
	if hasQuery {
		a.Target += "?" + escape(query, `"<>'`)
	}
	if len(a.Target) > maxURL {
		return a, errLongURL
	}
	return a, nil
}

// isPadding includes the byte-order marks that joining files leaves, and the zero-width spaces that pasting does.
func isPadding(c rune) bool { return unicode.IsSpace(c) || c == '\uFEFF' || c == '\u200B' }

// hostNames is lenient as browsers are, which take an underscore.
var hostNames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

func cutSite(text string) (a Address, path string, err error) {
	scheme, rest, _ := strings.Cut(text, "://")
	a.Scheme = strings.ToLower(scheme)
	defaultPort, known := map[string]string{"http": ":80", "https": ":443"}[a.Scheme]
	if !known {
		return a, "", errors.New("not a URL: it must start with http://, https:// or a single /")
	}
	authority, path, _ := strings.Cut(rest, "/")
	if strings.Contains(authority, "@") {
		return a, "", errors.New("the URL holds a user name or password: use --header")
	}
	// Decoding can leave what is no host, or is another one: a fullwidth slash becomes a slash.
	a.Host = asciiHost(authority, defaultPort)
	if a.Host == "" || asciiHost(a.Host, defaultPort) != a.Host || strings.ContainsAny(a.Host, `"<>,;\`) {
		return a, "", errors.New("the URL has no valid host and port")
	}
	return a, "/" + path, nil
}

// asciiHost returns a host and port as browsers send them, or "".
func asciiHost(authority, defaultPort string) string {
	u, err := url.Parse("http://" + authority) // without a scheme, net/url takes more
	if err != nil || u.Hostname() == "" {
		return ""
	}
	// Without the port, which would be encoded as a part of the last label.
	port := ":" + u.Port()
	name, err := hostNames.ToASCII(strings.TrimSuffix(u.Host, port))
	switch {
	case err != nil:
		return ""
	case port == ":" || port == defaultPort:
		return name
	}
	return name + port
}

// withoutDots resolves the "." and ".." segments, in any spelling.
func withoutDots(path string) string {
	var kept []string
	folder := false
	for segment := range strings.SplitSeq(path[1:], "/") {
		name, _ := url.PathUnescape(segment)
		if folder = name == "." || name == ".."; !folder {
			kept = append(kept, segment)
		} else if name == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
	}
	if folder {
		kept = append(kept, "")
	}
	return "/" + strings.Join(kept, "/")
}

// escape differs from net/url, which also escapes characters that browsers leave alone.
func escape(text, also string) string {
	escaped := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(also, c) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
