package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// This file sets the graphql section among the file's rules and origins.

// graphqlCaching returns what the GraphQL middleware is given, and its origin, which is nil only if Check fails.
func (c *Config) graphqlCaching(origins []*origin) (config graphql.Config, settings httpcache.Config, to *origin) {
	config, settings = c.file.graphql.Config, c.caching(origins)
	settings.Rules = nil
	if len(origins) == 0 {
		return config, settings, nil
	}
	find := func(is func(*origin) bool) *origin {
		if i := slices.IndexFunc(origins, is); i >= 0 {
			return origins[i]
		}
		return nil
	}
	donor := c.donor()
	donors := cmp.Or(find(func(o *origin) bool { return slices.Contains(o.rules, donor) }), origins[0])
	to = cmp.Or(find(func(o *origin) bool { return o.graphql }), donors)
	// The rule's headers may be credentials, which are for its own origin alone.
	if config.OriginHeaders == nil && donor >= 0 && to == donors {
		config.OriginHeaders = c.file.rules[donor].OriginHeaders
	}
	settings.Name += " for " + to.url.String()
	return config, settings, to
}

// donor returns the index of the first rule that matches a POST to the endpoint on any host, or -1.
func (c *Config) donor() int {
	return slices.IndexFunc(c.file.rules, func(r rule) bool {
		matches, host := r.matchesPost(c.file.graphql.Path)
		return matches && host == ""
	})
}

// matchesPost reports whether the rule matches a POST to a path, and the one host on which it does, if it has one.
func (r *rule) matchesPost(path string) (matches bool, host string) {
	p, err := pattern.Parse(cmp.Or(strings.TrimSpace(r.Path), "/"))
	if err != nil || !strings.HasPrefix(path, "/") {
		return false, "" // Check refuses them
	}
	return p.Match(http.MethodPost, p.Host, (&url.URL{Path: path}).EscapedPath()), cmp.Or(p.Host, r.Host)
}

func (c *Config) checkGraphQL(origins []*origin) (problems yamlfile.Problems) {
	section := c.file.graphql
	if section == nil {
		return nil
	}
	config, settings, _ := c.graphqlCaching(origins)
	for _, found := range config.Check(settings) {
		at, text := keyNamedIn(section.at, found.Text), found.Text
		if found.Rule >= 0 {
			at = section.rulesAt[found.Rule]
		} else if cause, ok := strings.CutPrefix(text, "the schema: "); ok {
			text = "the schema " + section.schemaFile + ": " + cause
		}
		if !at.Failed() { // or it is not what was written
			problem := at.Problem(text)
			problem.Warning = !found.Fatal
			problems = append(problems, problem)
		}
	}
	return append(problems, c.overriddenRules()...)
}

// overriddenRules warns of the HTTP rules that seem to apply to the endpoint, and do not.
func (c *Config) overriddenRules() (warnings yamlfile.Problems) {
	path, donor := c.file.graphql.Path, c.donor()
	for i, r := range c.file.rules {
		warn := func(text string) {
			warning := r.at.Problem(text)
			warning.Warning = true
			warnings = append(warnings, warning)
		}
		if slash := strings.IndexByte(r.Path, '/'); slash >= 0 && strings.TrimSpace(r.Path[slash:]) == path && path != "/" && r.setsCaching() {
			warn("the graphql section takes every request for " + path + ", so this rule's caching has no effect; move it there")
		}
		matches, host := r.matchesPost(path)
		if matches && host != "" && (donor < 0 || i < donor) && (r.originAt != nil || r.OriginHeaders != nil) && c.file.graphql.originAt == nil {
			warn("the graphql section takes " + path + " for every host, without this rule's origin and origin_headers; give the section its origin")
		}
	}
	return warnings
}

// setsCaching reports whether the rule says more than where its requests go.
func (r *rule) setsCaching() bool {
	return !reflect.DeepEqual(r.Rule, httpcache.Rule{Path: r.Path, Host: r.Host, OriginHeaders: r.OriginHeaders})
}
