package keys

import "regexp"

// secretParts finds a URL's user and password, and its query.
var secretParts = regexp.MustCompile(`(://)[^\s"]*(@)|(\?)[^\s"]+`)

// Redact removes from a message the parts of URLs that often hold secrets.
func Redact(text string) string { return secretParts.ReplaceAllString(text, "$1$3***$2") }

// quoted finds what %q has written, and the name of the header if it is a header's line.
var quoted = regexp.MustCompile(`"([\w-]{1,40}:)?(?:[^"\\]|\\.)*"`)

// RedactQuoted removes what a message quotes. net/http quotes the line of a response that it cannot parse, be that a Set-Cookie.
func RedactQuoted(text string) string { return quoted.ReplaceAllString(text, `"$1***"`) }
