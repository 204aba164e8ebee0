package quota

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/keys"
)

const graphQL = "graphql"

// Path returns the path of r, which the gateway keeps in URL.Opaque, escaped as it arrived.
func Path(r *http.Request) string {
	if r == nil || r.URL == nil {
		return ""
	}
	if r.URL.Opaque == "" {
		return r.URL.Path
	}
	rest, absolute := strings.CutPrefix(r.URL.Opaque, "//")
	if !absolute {
		return rest
	}
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[i:]
	}
	return ""
}

// Resource returns the resource that r is counted under if its origin has
// resources: "graphql", "search", "code_search", or "" for an ordinary call.
func Resource(r *http.Request) string {
	path := strings.TrimPrefix(Path(r), "/api/v3") // GitHub Enterprise
	switch {
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	case IsGraphQL(path):
		return graphQL
	}
	return ""
}

// IsGraphQL reports whether a path is that of a GraphQL endpoint, by its name.
func IsGraphQL(path string) bool {
	if !strings.HasSuffix(path, "/graphql") && !strings.HasSuffix(path, "/graphql.json") {
		return false
	}
	// At GitHub, "graphql" is also the name of an organisation and of many repositories and files.
	path = strings.TrimPrefix(path, "/api/v3")
	for _, prefix := range [...]string{"/repos/", "/orgs/", "/users/", "/user/"} {
		if strings.HasPrefix(path, prefix) {
			return false
		}
	}
	return true
}

// Site returns what r's origin keeps quotas for: the host and, since one host
// serves all of BigCommerce's stores, the "/stores/HASH" of a path of that API.
func Site(r *http.Request) string {
	host := strings.ToLower(r.URL.Host)
	if rest, ok := strings.CutPrefix(Path(r), "/stores/"); ok {
		hash, rest, _ := strings.Cut(rest, "/")
		if api, _, _ := strings.Cut(rest, "/"); hash != "" && (api == "v2" || api == "v3" || api == graphQL) {
			return host + "/stores/" + hash
		}
	}
	return host
}

// isCredential goes by the name of a header, since every API has its own. Cookie is not
// one: an API counts by token, and every visitor of a site has other cookies.
func isCredential(header string) bool {
	for _, sign := range [...]string{"Idempotency", "Csrf", "Xsrf", "Websocket", "Continuation", "Page", "Sync", "Cache"} {
		if strings.Contains(header, sign) {
			return false // these differ from call to call, which would give each a quota of its own
		}
	}
	for _, ending := range [...]string{"Authorization", "-Token", "-Key", "Apikey", "-Secret", "-Session"} {
		if strings.HasSuffix(header, ending) {
			return true
		}
	}
	return false
}

// A bare "key" or "token" is not among these: it is as often a cursor, which would give each page a quota of its own.
var credentialParameters = [...]string{
	"access_token", "api_key", "api-key", "apikey", "api_token", "auth_token", "oauth_token", "private_token", "client_secret", "appid",
}

// Credential returns a hash of whatever identifies r's caller, or "" if nothing does.
func Credential(r *http.Request) string {
	var buffer [256]byte
	text := buffer[:0]
	names := make([]string, 0, 4)
	for name := range r.Header {
		if isCredential(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range r.Header[name] {
			text = appendCredential(text, name, value)
		}
	}
	if r.URL.User != nil {
		text = appendCredential(text, "@", r.URL.User.String())
	}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		for _, known := range credentialParameters {
			if strings.EqualFold(name, known) {
				if plain, err := url.QueryUnescape(value); err == nil {
					value = plain
				}
				text = appendCredential(text, known, value)
			}
		}
	}
	if len(text) == 0 {
		return ""
	}
	return keys.Hash(string(text))
}

// appendCredential gives the length, so that no value can pass for two.
func appendCredential(text []byte, name, value string) []byte {
	if value == "" {
		return text
	}
	text = strconv.AppendInt(append(text, name...), int64(len(value)), 10)
	return append(append(text, ':'), value...)
}
