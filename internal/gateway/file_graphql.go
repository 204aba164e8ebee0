package gateway

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/larder-cache/larder/graphql"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// A graphqlSection is the file's, as it is written: it has inherited nothing from a rule.
type graphqlSection struct {
	graphql.Config
	destination
	schemaFile string

	at      *yamlfile.Value
	rulesAt []*yamlfile.Value
}

func (c *Config) readGraphQL(v *yamlfile.Value) *graphqlSection {
	s := &graphqlSection{Path: "/graphql", at: v}
	keys := yamlfile.Keys{
		"path": func(v *yamlfile.Value) {
			if v.Decode(&s.Path) && s.Path == "" {
				v.Errorf("path is empty; leave it out for /graphql")
			}
		},
		"schema": func(v *yamlfile.Value) {
			if name, ok := v.Text(); ok && name != "" { // like an empty variable, it leaves the default
				s.schemaFile = c.besideFile(name)
				s.Schema = readSchema(s.schemaFile, v)
			}
		},
		"rules": func(list *yamlfile.Value) {
			s.rulesAt = list.Items()
			for _, item := range s.rulesAt {
				s.Rules = append(s.Rules, readGraphQLRule(item))
			}
		},
		"id_fields": func(v *yamlfile.Value) {
			if v.Decode(&s.IDFields) && len(s.IDFields) == 0 {
				v.Errorf("id_fields is empty; leave it out for id")
			}
		},
		"languages": &s.Languages,
		"vary":      yamlfile.Keys{"headers": &s.Vary.Headers, "cookies": &s.Vary.Cookies},
		"verbatim":  &s.Verbatim, "forward_persisted": &s.ForwardPersisted,
		"max_body_size": positive((*Size)(&s.MaxBodySize)), "max_tokens": positive(&s.MaxTokens), "max_depth": positive(&s.MaxDepth),
	}
	s.addKeys(v, keys, &s.OriginHeaders)
	v.Decode(keys)
	return s
}

func readSchema(name string, at *yamlfile.Value) []byte {
	content, err := os.ReadFile(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		at.Errorf("the schema %s cannot be read: %v", name, failure.Err)
	} else if len(bytes.TrimSpace(content)) == 0 { // it would be taken for no schema
		at.Errorf("the schema %s is empty", name)
	}
	return content
}

func readGraphQLRule(v *yamlfile.Value) (r graphql.Rule) {
	decodeWithPolicy(v, yamlfile.Keys{
		"operation": &r.Operation, "field": &r.Field, "type": &r.Type,
		"browser_max_age": &r.BrowserMaxAge, "edge_max_age": &r.EdgeMaxAge, "scope": (*string)(&r.Scope),
		"tags": &r.Tags, "invalidate": &r.Invalidate, "exempt": &r.Exempt,
	}, &r.Policy)
	return r
}
