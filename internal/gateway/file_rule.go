package gateway

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// A rule is one of the file's. Its Origin is set once there are proxies.
type rule struct {
	httpcache.Rule
	destination
	at *yamlfile.Value
}

func readRule(v *yamlfile.Value) rule {
	r := rule{at: v}
	keys := yamlfile.Keys{
		"path": &r.Path, "host": &r.Host, "scope": (*string)(&r.Scope), "tags": &r.Tags,
		"browser_max_age": &r.BrowserMaxAge, "edge_max_age": &r.EdgeMaxAge,
		"vary":         yamlfile.Keys{"headers": &r.Vary.Headers, "cookies": &r.Vary.Cookies, "query": &r.Vary.Query},
		"ignore_query": &r.IgnoreQuery, "exact_query": &r.ExactQuery, "languages": &r.Languages,
		"bypass_cookies": &r.BypassCookies, "refresh": &r.Refresh, "across_deploys": &r.AcrossDeploys, "esi": &r.ESI,
	}
	r.addKeys(v, keys, &r.OriginHeaders)
	decodeWithPolicy(v, keys, &r.Policy)
	return r
}

// A destination is the origin that a rule or a section has for itself, if any.
type destination struct {
	originURL string
	limits    Limits

	originAt, budgetAt *yamlfile.Value // nil if there is no such key
}

// addKeys adds those that say where the requests of section go, and with which headers.
func (d *destination) addKeys(section *yamlfile.Value, keys yamlfile.Keys, headers *map[string]string) {
	d.originAt, d.budgetAt = section.Key("origin"), section.Key("budget")
	keys["origin"] = &d.originURL
	keys["origin_headers"] = func(v *yamlfile.Value) { *headers = readOriginHeaders(v) }
	keys["budget"] = func(v *yamlfile.Value) { // not before, since finding the flags costs more than reading a rule
		v.Decode(flagKeys(&d.limits, func(flag *kong.Flag, v *yamlfile.Value) { v.Decode(flag.Target.Addr().Interface()) })["budget"])
	}
	if d.budgetAt != nil && d.originAt == nil {
		d.budgetAt.Errorf("budget is for a rule with its own origin, or a graphql section with one; the main origin's is at the top level")
	}
}

func readOriginHeaders(v *yamlfile.Value) (headers map[string]string) {
	v.Decode(&headers)
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) { // not quoted: it may hold the value
			v.Errorf(`origin_headers has a key that is not a header's name; write each as "Name: value"`)
		}
		// A token that was read from a file often ends in a newline.
		headers[name] = strings.TrimSpace(value)
	}
	return headers
}

// decodeWithPolicy reads a rule that has keys, and those of a policy too.
func decodeWithPolicy(v *yamlfile.Value, keys yamlfile.Keys, into *larder.Policy) {
	policy := policyReader{into: into}
	policy.addKeys(keys)
	v.Decode(keys)
	policy.finish()
}

// A policyReader reads a policy that is given as text, or as a key for each directive.
// It turns those keys into text too, so that larder.Policy alone judges what they may be.
type policyReader struct {
	into           *larder.Policy
	directives     []string
	textAt, keysAt *yamlfile.Value
	failed         bool
}

func (p *policyReader) addKeys(keys yamlfile.Keys) {
	keys["policy"] = func(v *yamlfile.Value) { p.textAt = v; v.Decode(p.into) }
	add := func(key string, read func(*yamlfile.Value) (directive string)) {
		keys[key] = func(v *yamlfile.Value) {
			if directive := read(v); directive != "" {
				p.directives = append(p.directives, directive)
			}
			if p.failed = p.failed || v.Failed(); p.keysAt == nil {
				p.keysAt = v
			}
		}
	}
	for _, key := range []string{"max_age", "stale_while_revalidate", "stale_if_error", "not_found_max_age"} {
		add(key, func(v *yamlfile.Value) string {
			var d time.Duration
			v.Decode(&d)
			return key + "=" + d.String()
		})
	}
	for _, key := range []string{"no_store", "private"} {
		add(key, func(v *yamlfile.Value) string {
			if on := false; v.Decode(&on) && on {
				return key
			}
			return ""
		})
	}
	add("jitter", func(v *yamlfile.Value) string {
		var alone larder.Policy
		if text, ok := v.Text(); ok && (strings.Contains(text, ",") || alone.UnmarshalText([]byte("jitter="+text)) != nil) {
			v.Errorf("jitter must be a fraction below 1, such as 0.1 or 10%%")
		}
		return "jitter=" + strconv.FormatFloat(alone.Jitter, 'f', -1, 64)
	})
}

// policyKeys puts the file's names into what larder.Policy says of itself.
var policyKeys = strings.NewReplacer("no-store", "no_store: true", "NoStore", "no_store", "NotFoundMaxAge", "not_found_max_age",
	"Jitter, RefreshAhead and AdaptiveMaxAge all work", "jitter works",
	"MaxAge", "max_age", "StaleWhileRevalidate", "stale_while_revalidate", "StaleIfError", "stale_if_error", "Jitter", "jitter")

func (p *policyReader) finish() {
	switch {
	case p.textAt != nil && p.keysAt != nil:
		p.textAt.Errorf("give either policy or keys such as max_age, not both")
	case len(p.directives) > 0 && !p.failed:
		if err := p.into.UnmarshalText([]byte(strings.Join(p.directives, ","))); err != nil {
			p.keysAt.Errorf("the rule's policy: %s", policyKeys.Replace(errors.Unwrap(err).Error()))
		}
	}
}
