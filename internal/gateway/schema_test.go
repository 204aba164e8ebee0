package gateway_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/larder-cache/larder/internal/gateway"
)

// validator returns a function that holds a YAML or JSON text to the schema.
func validator(t *testing.T) func(text string) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(gateway.Schema()))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	must(t, compiler.AddResource("larder.schema.json", document))
	schema, err := compiler.Compile("larder.schema.json")
	must(t, err)
	return func(text string) error {
		var value any
		must(t, yaml.Unmarshal([]byte(text), &value))
		return schema.Validate(value)
	}
}

func fullSample(t *testing.T) string {
	sample, err := os.ReadFile("testdata/full.yaml")
	must(t, err)
	return string(sample)
}

func TestSchemaAcceptsTheFullSample(t *testing.T) {
	t.Parallel()
	must(t, validator(t)(fullSample(t)))
}

func TestSchemaAcceptsWhatTheReaderDoes(t *testing.T) {
	validate := validator(t)
	for name, value := range map[string]string{"N": "1", "KIND": "varnish", "SCOPE": "public", "LEVEL": "warn"} {
		t.Setenv(name, value)
	}
	for _, content := range []string{
		"memory: ${N}GiB\nleaseless: ${N}\nlog_level: ${LEVEL}\nidle_timeout: ${UNSET:-5m}\nbudget:\n  concurrency: ${N}",
		`rules: [{path: /a, scope: "${SCOPE}", max_age: "${N}h", esi: "${N}", tags: "${N}", origin_headers: {A: "${N}"}}]`,
		`edge: [{kind: "${KIND}", url: "http://127.0.0.1:1", limits: {batch: "${N}"}}]`,
		"x-long: &long {max_age: 1d12h, jitter: 0.1}\nrules: [{<<: *long, path: /a}]",
		"name: 007\nmemory: 1.5 GB\nleaseless: Yes\nidle_timeout: 90\nmax_object: ''\nlog_level: WARN\ntrusted_proxies: 10.0.0.1,10.0.0.2",
		"graphql:\nrules:\nwebhooks: [{path: /h, kind: github, secret: s, events: {a: b, c: [d], e: {tags: f, soft: true}}}]",
	} {
		read(t, withOrigin+content)
		if err := validate(content); err != nil {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestSchemaRefusesWhatTheReaderDoes(t *testing.T) {
	t.Parallel()
	validate := validator(t)
	for _, content := range []string{
		"memroy: 1GiB", "config: a", "budget: {request: 1}", "rules: [{path: /a, maxage: 1h}]", "rules: [{path: /a, vary: {header: a}}]",
		"rules: [{path: /a, x-note: a}]", "graphql: {rules: [{feild: a}]}", "graphql: {vary: {query: a}}", "outbox: {uri: a}",
		"webhooks: [{events: {push: {tag: a}}}]", "edge: [{kind: fastly, zone: z}]", "edge: [{kind: fastly, limits: {calls: [{cont: 1}]}}]",
		"edge: [{kind: akamai}]", "memory: lots", "leaseless: maybe", "idle_timeout: 5 minutes", "rules: {path: /a}", "rules: [{scope: all}]", "bypass_cookies:",
	} {
		config, err := configure(configFlag(t, withOrigin+content))
		if validate(content) == nil || (err == nil && !config.Check().Fatal()) {
			t.Errorf("%q: the schema says %v, and the reader %v", content, validate(content), err)
		}
	}
}

func TestEffectiveConfigurationReadsBackAsItself(t *testing.T) {
	t.Setenv("GIT_SHA", "abc")
	t.Setenv("GITHUB_WEBHOOK_SECRET", "hunter2")
	validate := validator(t)
	schema := `type Query {products: [Product], cart: Cart} type Product {id: ID} type Cart {id: ID}`
	show := func(content string, asJSON bool) string {
		config, err := configure(withSchema(t, schema, content))
		must(t, err)
		equal(t, "that there is an error", config.Check().Fatal(), false)
		text, err := config.Effective(asJSON)
		must(t, err)
		must(t, validate(string(text)))
		return string(text)
	}
	shown := show(fullSample(t), false)
	equal(t, "the YAML, read back", show(shown, false), shown)
	equal(t, "the JSON, read back", show(show(shown, true), false), shown)
	for _, want := range []string{"deploy: ${GIT_SHA}\n", "max_object: 16MiB\n", "  requests: 150\n", "  max_depth: 200\n", "method: PURGE\n", "- path: /products/{id}\n"} {
		if !strings.Contains(shown, want) {
			t.Errorf("%q is not in:\n%s", want, shown)
		}
	}
}

func TestEffectiveConfigurationHasNoSecret(t *testing.T) {
	t.Setenv("S", "hunter2")
	t.Setenv("URL", "redis://hunter2.test")
	t.Setenv("AGE", "5m")
	for content, want := range map[string]string{
		"admin_token: hunter2":                          `"admin_token":"***"`,
		"store: redis://:hunter2@db.test/2":             `"store":"redis://***@db.test/2"`,
		"store: 'redis://:a/b@hunter2@db.test'":         `"store":"redis://***@db.test"`,
		"store: 'redis://:hunter2?x@db.test'":           `"store":"redis://***"`,
		"store: postgres://db.test/a?password=hunter2":  `"store":"postgres://db.test/a?***"`,
		"store: postgres://db.test?password=a@hunter2":  `"store":"postgres://***"`,
		"store: upstash://hunter2@db.test":              `"store":"upstash://***@db.test"`,
		"store: ${URL:-redis://:hunter2@a}":             `"store":"${URL}"`,
		"store: ${UNSET:-redis://:hunter2@a}":           `"store":"redis://***@a"`,
		"name: shop-${S}\nx-spare: hunter2":             `"name":"shop-${S}"`,
		"outbox: {url: 'postgres://a:hunter2@db.test'}": `"url":"postgres://***@db.test"`,

		"store: redis://db.test:6380,password=hunter2,ssl=True":  `"store":"redis://***"`,
		"store: redis://:hunter2":                                `"store":"redis://***"`,
		"store: redis://default:hunter2/0":                       `"store":"redis://***"`,
		"store: postgres://db.test/a;password=hunter2":           `"store":"postgres://db.test/***"`,
		"outbox: {url: 'postgres://db.test/a&password=hunter2'}": `"url":"postgres://db.test/***"`,
		"store: postgres://a:hunter2@[::1]:1,b.test/shop":        `"store":"postgres://***@[::1]:1,b.test/shop"`,
		"store: upstash://":                                      `"store":"upstash://"`,
		"store: sqlite:/a b/c.db":                                `"store":"sqlite:/a b/c.db"`,

		`rules: [{path: /a, max_age: "${AGE}", tags: ["${S}"]}]`:                                             `"max_age":"5m","tags":["${S}"]`,
		"rules: [{path: /a, origin: 'https://b.test/hunter2', origin_headers: {A: Bearer hunter2}}]":         `"origin":"https://b.test/***","origin_headers":{"A":"***"}`,
		"graphql: {origin: 'https://b.test/hunter2', origin_headers: {A: hunter2}}":                          `"origin_headers":{"A":"***"}`,
		`edge: [{kind: fastly, service: s, token: "${UNSET:-hunter2}"}]`:                                     `"token":"***"`,
		`webhooks: [{path: /h, kind: github, secret: hunter2, secrets: ["${S}", hunter2x], events: {a: b}}]`: `"secret":"***","secrets":["${S}","***"]`,
	} {
		config := read(t, withOrigin+content)
		asYAML, err := config.Effective(false)
		must(t, err)
		asJSON, err := config.Effective(true)
		must(t, err)
		var compact bytes.Buffer
		must(t, json.Compact(&compact, asJSON))
		if got := compact.String(); !strings.Contains(got, want) || strings.Contains(got+string(asYAML), "hunter2") {
			t.Errorf("%q: got %s; want %s", content, got, want)
		}
	}
}

func TestEffectiveConfigurationShowsWhatStandsInForAKey(t *testing.T) {
	t.Parallel()
	const donor = "rules: [{path: /, origin: 'http://b.test', origin_headers: {A: b}}]\n"
	for content, want := range map[string]string{
		donor + "graphql:":                           `"origin":"http://b.test","origin_headers":{"A":"***"},"verbatim"`,
		donor + "graphql: {origin: 'http://c.test'}": `"origin":"http://c.test","verbatim"`,
		donor + "graphql: {origin_headers: {}}":      `"origin":"http://b.test","origin_headers":{},"verbatim"`,
		`refresh: {parameter: "${UNSET:-}"}`:         `"parameter":"refresh"`,
	} {
		shown, err := read(t, withOrigin+content).Effective(true)
		must(t, err)
		if got := strings.Join(strings.Fields(string(shown)), ""); !strings.Contains(got, want) {
			t.Errorf("%q: got %s; want %s", content, got, want)
		}
	}
}
