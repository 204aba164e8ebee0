package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// This file shows a configuration as it would run, in the file's own terms and without its secrets.

const hidden = "***"

// Effective returns the defaults, the file, the variables and the flags, merged, as YAML or JSON. c has passed Check.
func (c *Config) Effective(asJSON bool) ([]byte, error) {
	var file *yamlfile.Value
	if c.file.parsed != nil {
		file = c.file.parsed.Root
	}
	settings := *c
	if settings.MaxObject == 0 {
		settings.MaxObject = min(16<<20, c.Memory/4)
	}
	shown := c.mapping(settings.describe(), file)
	if asJSON {
		text, err := json.MarshalIndent(shown, "", "  ")
		return append(text, '\n'), err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(shown)
	return text.Bytes(), err
}

// mapping takes a value that may be nil. It has the keys that are given, and those with a default.
func (c *Config) mapping(k *key, v *yamlfile.Value) (m pairs) {
	for _, inner := range k.keys {
		var given *yamlfile.Value
		if v != nil {
			given = v.Key(inner.name())
		}
		if given == nil {
			given = c.inherited(inner)
		}
		switch {
		case inner.flag != nil:
			if value := c.setting(inner); value != nil {
				m = append(m, pair{inner.name(), value})
			}
		case inner.path == "budget" || inner.path == "refresh": // they hold with or without their key
			m = append(m, pair{inner.name(), c.mapping(inner, given)})
		case given != nil:
			m = append(m, pair{inner.name(), c.value(inner, given)})
		case inner.usual != "":
			m = append(m, pair{inner.name(), inner.typed(inner.usual)})
		}
	}
	return m
}

// inherited returns the value that a key of the graphql section takes from a rule, or nil.
func (c *Config) inherited(k *key) *yamlfile.Value {
	if (k.path != "graphql.origin" && k.path != "graphql.origin_headers") || c.donor() < 0 {
		return nil
	}
	origins, _ := c.origins()
	if config, _, _ := c.graphqlCaching(origins); k.name() == "origin_headers" && config.OriginHeaders == nil {
		return nil
	}
	return c.file.rules[c.donor()].at.Key(k.name())
}

func (c *Config) value(k *key, v *yamlfile.Value) any {
	switch {
	case k.variants != nil:
		name, _ := v.Key(k.Selector).Text()
		return c.mapping(k.variants[slices.IndexFunc(k.variants, func(k *key) bool { return strings.EqualFold(k.name(), strings.TrimSpace(name)) })], v)
	case k.keys != nil && (k.item == nil || v.IsMapping()):
		return c.mapping(k, v)
	case k.entry != nil:
		var m pairs
		for name, entry := range v.Entries() {
			m = append(m, pair{name, c.value(k.entry, entry)})
		}
		return m
	case k.item != nil:
		list := []any{}
		for _, item := range v.Items() {
			list = append(list, c.value(k.item, item))
		}
		return list
	}
	// A variable's text is shown only if it has been read as a number or as one of a few words.
	text, _ := v.Text()
	if text == "" && k.usual != "" {
		return k.typed(k.usual)
	}
	if k.isText() && !slices.Contains(k.choices, text) {
		return k.conceal(v.Unexpanded())
	}
	return k.typed(strings.TrimSpace(text))
}

// setting returns a flag's value, or nil if it has none.
func (c *Config) setting(k *key) any {
	target := k.flag.Target
	if target.IsZero() && k.usual == "" && target.Kind() != reflect.Bool {
		return nil
	}
	switch value := target.Interface().(type) {
	case string:
		if given := c.file.places[k.flag.Name]; given != nil && given.TookVariable() {
			value = given.Unexpanded()
		}
		return k.conceal(value)
	case Size:
		if rounded := new(Size); rounded.UnmarshalText([]byte(value.String())) != nil || *rounded != value {
			return int64(value)
		}
		return strings.ReplaceAll(strings.Replace(value.String(), ".0 ", "", 1), " ", "")
	case time.Duration:
		return idleUnits.ReplaceAllString(value.String(), "$1")
	case fmt.Stringer:
		return strings.ToLower(value.String())
	default:
		return value
	}
}

var idleUnits = regexp.MustCompile(`([hm])(0m)?0s$`)

// typed returns a valid text as what JSON and YAML call it.
func (k *key) typed(text string) any {
	switch {
	case k.item != nil:
		return []any{text}
	case k.Scalar == reflect.TypeFor[bool]():
		return yamlfile.IsTrue(text)
	case k.Scalar == reflect.TypeFor[int]():
		n, _ := strconv.Atoi(text)
		return n
	}
	return text
}

var onlyVariable = regexp.MustCompile(`^\$\{\w+\}$`)

func (k *key) conceal(text string) string {
	switch {
	case text == "" || onlyVariable.MatchString(text):
		return text
	case k.secrecy == secret:
		return hidden
	case k.secrecy == partlySecret:
		return concealURL(strings.TrimSpace(text))
	case strings.Contains(text, "://"):
		return keys.Redact(text)
	}
	return text
}

var (
	urlScheme     = regexp.MustCompile(`^(?i:sqlite:|[a-z]+://)`)
	plainHosts    = regexp.MustCompile(`^(([\pL\pN_.-]+|\[[\w:.%]+\])(:\d{1,5})?(,|$))*$`)
	plainDatabase = regexp.MustCompile(`^[\pL\pN_.-]*$`)
)

// concealURL parses nothing, since a password that is not escaped would be taken for a host or a path.
func concealURL(url string) string {
	scheme := urlScheme.FindString(url)
	rest := url[len(scheme):]
	user, query := strings.LastIndexByte(rest, '@'), strings.IndexAny(rest, "?#")
	if scheme == "" || (query >= 0 && query < user) {
		return scheme + hidden
	}
	suffix := ""
	if query >= 0 {
		if suffix = "?" + hidden; query == len(rest)-1 {
			suffix = ""
		}
		rest = rest[:query]
	}
	if user >= 0 {
		scheme, rest = scheme+hidden+"@", rest[user+1:]
	}
	switch host, path, _ := strings.Cut(rest, "/"); {
	case strings.EqualFold(scheme, "sqlite:"):
	case !plainHosts.MatchString(host): // as with a password that has lost its @, or options after a comma
		rest = hidden
	case path != "" && strings.HasPrefix(strings.ToLower(scheme), "http"): // some APIs have their key in the path
		rest = host + "/" + hidden
	case !plainDatabase.MatchString(path):
		rest = host + "/" + hidden
	}
	return scheme + rest + suffix
}

// pairs is a mapping that keeps its order.
type pairs []pair

type pair struct {
	key   string
	value any
}

func (ps pairs) MarshalJSON() ([]byte, error) {
	fields := make([][]byte, len(ps))
	for i, p := range ps {
		one, err := json.Marshal(map[string]any{p.key: p.value})
		if err != nil {
			return nil, err
		}
		fields[i] = one[1 : len(one)-1]
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(","))), nil
}

func (ps pairs) MarshalYAML() (any, error) {
	all := &yaml.Node{Kind: yaml.MappingNode}
	for _, p := range ps {
		var one yaml.Node
		if err := one.Encode(map[string]any{p.key: p.value}); err != nil {
			return nil, err
		}
		all.Content = append(all.Content, one.Content...)
	}
	return all, nil
}
