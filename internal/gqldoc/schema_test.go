package gqldoc

import (
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
)

func TestParseSchemaIsLenient(t *testing.T) {
	s := mustSchema(t, "\uFEFF"+strings.ReplaceAll(`
		extend schema @link(url: "https://specs.apollo.dev/federation/v2.0", import: ["@key"])
		schema { query: Root }
		extend schema { mutation: Change }
		"""
		A description.
		"""
		type Root { b: A @goField(forceResolver: true), b: A, time: Undeclared }
		type Root { b: A }
		extend type Root { a: U }
		extend type Change { save: A }
		type A implements Missing @key(fields: "id") { id: ID! }
		type Mutation { decoy: Int }
		union U = A | Missing
		input In { a: Int }
		enum E { X }`, "\n", "\r\n"))
	equal(t, "types", s.TypeNames(), []string{"A", "Change", "Mutation", "Root", "U"})
	equal(t, "queries", s.RootFields(Query), []string{"a", "b", "time"})
	equal(t, "mutations", s.RootFields(Mutation), []string{"save"})
	equal(t, "mutations that the schema block leaves out", mustSchema(t, `schema{query:Q} type Q{a:Int} type Mutation{a:Int}`).RootFields(Mutation), nil)
}

func TestParseSchemaErrors(t *testing.T) {
	for text, want := range map[string]string{
		"type Query {\r\n a Int\r\n}":               "line 2: Expected :, found Name",
		"{\n\"data\":\n?}":                          "line 3: invalid character",
		"{\"__schema\":\n{\"types\":1}}":            "line 2: json: cannot unmarshal",
		`{"errors":[{"message":"it is disabled"}]}`: "introspection failed: it is disabled",
		`{"data":{}}`:                               "no __schema",
		`type A{a:Int}`:                             "no query type",
		``:                                          "no query type",
	} {
		if _, err := ParseSchema([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestIntrospectionEqualsSDL(t *testing.T) {
	const id = `{"kind":"NON_NULL","name":null,"ofType":{"kind":"SCALAR","name":"ID"}}`
	const answer = `{"__schema":{"queryType":{"name":"Q"},"mutationType":null,"types":[
		{"kind":"OBJECT","name":"Q","fields":[{"name":"u","type":{"kind":"LIST","ofType":{"kind":"UNION","name":"U"}}}]},
		{"kind":"UNION","name":"U","fields":null,"possibleTypes":[{"name":"A"},{"name":"B"}]},
		{"kind":"INTERFACE","name":"N","fields":[{"name":"id","type":` + id + `}],"possibleTypes":[{"name":"A"}]},
		{"kind":"OBJECT","name":"A","interfaces":[{"name":"N"}],"fields":[{"name":"id","args":[{"defaultValue":"1","type":{"kind":"NON_NULL"}}],"type":` + id + `}]},
		{"kind":"OBJECT","name":"B","fields":[{"name":"id","args":[{"defaultValue":null,"type":{"kind":"NON_NULL"}}],"type":` + id + `}]},
		{"kind":"OBJECT","name":"__Type","fields":[]}]}}`
	want := mustSchema(t, `schema{query:Q} type Q{u:[U]} union U=B|A interface N{id:ID!} type A implements N{id(a:Int!=1):ID!} type B{id(a:Int!):ID!}`)
	for _, text := range []string{answer, "\uFEFF\n" + `{"data":` + answer + `}`} {
		equal(t, "fingerprint", mustSchema(t, text).Fingerprint(), want.Fingerprint())
	}
}

func TestIntrospectionQueryIsValid(t *testing.T) {
	if errs := validate(gqlparser.MustLoadSchema(&ast.Source{Input: shop}), IntrospectionQuery); errs != nil {
		t.Error(errs)
	}
}

func TestFingerprint(t *testing.T) {
	base := mustSchema(t, shop).Fingerprint()
	equal(t, "with a description", mustSchema(t, `"Roots."`+shop).Fingerprint(), base)
	for _, change := range [][2]string{
		{"id: String", "id: String!"}, {"key: String!", "key: String"}, {"| Bundle", ""}, {"Shop implements Named", "Shop"},
		{"owner: Node", "owner: Named"}, {"total:", "count:"}, {"type Query", "schema{query:Query} type Query"},
		{"total: Int", "total: Int @cacheControl(maxAge: 0)"}, {"type Vault", "type Vault @cacheControl(scope: PRIVATE)"},
	} {
		if mustSchema(t, strings.Replace(shop, change[0], change[1], 1)).Fingerprint() == base {
			t.Errorf("%q changes nothing", change)
		}
	}
}
