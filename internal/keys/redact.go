package keys

import "regexp"

// secretParts finds a URL's user and password, and its query.
var secretParts = regexp.MustCompile(`(://)[^\s"]*(@)|(\?)[^\s"]+`)

// Redact removes from a message the parts of URLs that often hold secrets.
func Redact(text string) string { return secretParts.ReplaceAllString(text, "$1$3***$2") }
