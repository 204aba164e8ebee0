package httpcache

import (
	"slices"
	"strings"
)

// credentialHeaders identify a user. A request with one of them uses and fills
// only responses that say they are shared, or that vary on it.
var credentialHeaders = [...]string{
	"Authorization", "Cookie",
	"Api-Key", "Apikey", "Private-Token", "X-Access-Token", "X-Api-Key", "X-Auth-Token", "X-Shopify-Access-Token",
}

// A credentialSet has a bit for each of the credentialHeaders.
type credentialSet uint16

const (
	authorization  credentialSet = 1
	allCredentials credentialSet = 1<<len(credentialHeaders) - 1
)

// credentialOf returns the bit of a canonical header name, or zero.
func credentialOf(name string) credentialSet {
	if i := slices.Index(credentialHeaders[:], name); i >= 0 {
		return 1 << i
	}
	return 0
}

func (q *request) credentials() credentialSet {
	if onlyAnalytics(q.cookies) {
		return q.tokens
	}
	return q.tokens | credentialOf("Cookie")
}

// asker returns a hash of the request's credentials, which is never empty.
func (q *request) asker() string {
	var names varyNames
	credentials := q.credentials()
	for i, name := range credentialHeaders {
		if credentials&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return string(q.appendVariant([]byte("asker"), names))
}

// onlyAnalytics reports whether every cookie is one that a tracking script sets
// and reads in the browser.
func onlyAnalytics(lines []string) bool {
	for name, text := range cookies(lines) {
		if !isAnalytics(name, text) {
			return false
		}
	}
	return true
}

func isAnalytics(name, text string) bool {
	// Some servers also split cookies at a comma or a space, and would find another there.
	if _, value, _ := strings.Cut(text, "="); strings.Contains(value, "=") && strings.ContainsAny(value, ", \t") {
		return false
	}
	switch name {
	case "_ga", "_gid", "_gat", "__gads", "__gpi", "_fbp", "_fbc", "_clck", "_clsk", "_uetsid", "_uetvid", "_ttp",
		"__utma", "__utmb", "__utmc", "__utmt", "__utmv", "__utmz", "__hstc", "__hssc", "__hssrc", "hubspotutk":
		return true
	}
	if !strings.HasPrefix(name, "_") {
		return false
	}
	for _, prefix := range [...]string{"_ga_", "_gat_", "_gac_", "_gcl_", "_dc_gtm_", "_hj", "_pk_id.", "_pk_ses.", "_pk_ref."} {
		if strings.HasPrefix(name, prefix) {
			return !strings.ContainsAny(name, ", \t")
		}
	}
	return false
}
