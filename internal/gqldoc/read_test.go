package gqldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
)

func mustRead(t *testing.T, o *Operation, body string) Answer {
	t.Helper()
	in := o.expand(body)
	a, err := o.Read(in)
	if err != nil || !bytes.Equal(in, o.expand(body)) {
		t.Fatalf("%s: %v, and it is now %s", body, err, in)
	}
	return a
}

// In productQuery the first insertion is at column 16, and `search` moves from column 18.
const productQuery = `{p:product{name} search{__typename}}`

var answers = []struct {
	body, want string
	entities   []Entity
}{
	{`{"data":{"p":{"name":"a","~0":"Product","~1":"1"}}}`, `{"data":{"p":{"name":"a"}}}`, []Entity{{"product", "Product", "1"}}},
	{`{"data":{"p":{"~1":"a\/\u00e9","~0":"Product","z":1.50,"a":"\u00e9"}}}`, `{"data":{"p":{"z":1.50,"a":"\u00e9"}}}`, []Entity{{"product", "Product", "a/é"}}},
	{
		`{"data":{"search":[[{"a":1,"~0":"Tag","b":{"~0":"Page","~2":9007199254740993},"~2":"t"}],null,{"~0":"Tag","~2":"t"},{"~0":"Page","~2":null},{"~0":"Shop"}]}}`,
		`{"data":{"search":[[{"a":1,"b":{}}],null,{},{},{}]}}`,
		[]Entity{{"search", "Page", "9007199254740993"}, {"search", "Tag", "t"}, {"search", "Page", ""}, {"search", "Shop", ""}},
	},
	{
		`{"data":{"__typename":"Query","p":{"__typename":"Product","meta":[{"__typename":"User","id":"2"}],"\u0069d":"1"},"search":[{"__typename":"Page","id":"3"}]}}`,
		`{"data":{"__typename":"Query","p":{"meta":[{"__typename":"User","id":"2"}]},"search":[{"__typename":"Page"}]}}`,
		[]Entity{{"product", "Product", "1"}, {"search", "Page", "3"}},
	},
	{
		`{"data":null,"extensions":{"id":1,"calls":[{"path":["p","id"]},{"path":["p","meta","id"]},{"path":"search.0.id"}],"times":{"p.id":1,"p.name":2}}}`,
		`{"data":null,"extensions":{"id":1,"calls":[{"path":["p","meta","id"]}],"times":{"p.name":2}}}`, nil,
	},
	{`{"data":{"p":{"meta":{"__typename":"User","id":"1","s":"\"~0\":"}}}}`, `{"data":{"p":{"meta":{"__typename":"User","id":"1","s":"\"~0\":"}}}}`, nil},
	{" {\"data\":{\"p\":{\"name\":\"\xff\\ud800\"}}}\n", " {\"data\":{\"p\":{\"name\":\"\xff\\ud800\"}}}\n", nil},
	{
		`{"data":null,"extensions":{"tracing":{"resolvers":[{"path":["p","~0"]},{"path":["p"]},{"path":["p","~1"]}]},"query":"~1:id"}}`,
		`{"data":null,"extensions":{"tracing":{"resolvers":[{"path":["p"]}]},"query":"id:id"}}`, nil,
	},
}

func TestReadRemovesWhatWasAdded(t *testing.T) {
	o := mustAnalyse(t, productQuery, withSchema(t, shop))
	indent := func(s string) string {
		var b bytes.Buffer
		equal(t, s, json.Indent(&b, []byte(s), "", "  "), nil)
		return b.String()
	}
	for _, c := range answers {
		for _, pair := range [][2]string{{c.body, c.want}, {indent(c.body), indent(c.want)}} {
			a := mustRead(t, o, pair[0])
			equal(t, pair[0], string(a.Body), string(o.expand(pair[1])))
			equal(t, pair[0], a.Entities, c.entities)
		}
	}
}

func TestReadTakesOnlyATypesOwnIDs(t *testing.T) {
	o := mustAnalyse(t, `{a{id sku code}}`, schemaless("id", "code", "Product.sku"))
	a := mustRead(t, o, `{"data":{"a":[{"id":1,"sku":"s","code":"c","__typename":"Product"},{"id":2,"sku":"t","code":"d","__typename":"Brand"}]}}`)
	equal(t, "entities", a.Entities, []Entity{{"a", "Product", "s"}, {"a", "Brand", "2"}, {"a", "Brand", "d"}})
}

func TestReadOutcome(t *testing.T) {
	o := mustAnalyse(t, productQuery, nil)
	for body, want := range map[string][3]bool{
		`{}`: {}, `{"errors":[ ]}`: {}, `{"data":null,"errors":null}`: {true}, `{"data":[]}`: {true}, `{"data":{}}`: {true, true},
		`{"errors":[{}],"data":{}}`: {true, true, true}, `{"errors":"no"}`: {2: true}, `{"\u0065rrors":[1],"errors":[]}`: {2: true},
		`{"data":{"errors":[1]}}`: {true, true},
	} {
		a := mustRead(t, o, body)
		equal(t, body, [3]bool{a.Executed, a.HasData, a.HasErrors}, want)
		equal(t, body, string(a.Body), body)
	}
	for _, body := range []string{
		``, `[]`, `null`, `<html>`, `{`, `{"data":{"p":[1,}}`, `{"data":{"p":{"~0"`, `{"data":{"p":{"~0":}}}`, `{1:2}`, `{} {}`, `{}x`, `{"a":1,}`,
		`{"data":` + nest("[", "", "]", 1_000_000) + `}`,
	} {
		if _, err := o.Read(o.expand(body)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%.40q: %v", body, err)
		}
	}
}

func TestReadErrors(t *testing.T) {
	o := mustAnalyse(t, productQuery, withSchema(t, shop))
	at := func(column int) string { return fmt.Sprintf(`"locations":[{"line":1,"column":%d}]`, column) }
	search := strings.Index(o.Augmented, "search") + 1
	for _, c := range []struct {
		errors, want string
		disturbed    bool
	}{
		{`{"message":"\u0041",` + at(12) + `}, {` + at(search) + `}`, `{"message":"\u0041",` + at(12) + `}, {` + at(18) + `}`, false},
		{`{"locations":[{"line":2,"column":99},{"column":"x"},null],"path":null},7`, `{"locations":[{"line":2,"column":99},{"column":"x"},null],"path":null},7`, false},
		{`{"message":"a","extensions":{"q":"~0"}}`, `{"message":"a","extensions":{"q":"__typename"}}`, false},
		{`{"path":["p","~1"]},{"message":"a"},{"message":"~1"},{` + at(17) + `}`, `{"message":"a"}`, true},
		{`{"message":"no ~1 here","path":["search",0,"~1"],` + at(17) + `}`, `{"message":"no id here","path":["search",0],` + at(16) + `}`, true},
		{`"~1"`, `"id"`, true},
		{`{"path":["search",0,"id" ]}`, `{"path":["search",0 ]}`, true},
		{`{"path":["search",0,"__typename"]},{"path":["p","meta","id"]}`, `{"path":["search",0,"__typename"]},{"path":["p","meta","id"]}`, false},
	} {
		a := mustRead(t, o, ` {"errors":[`+c.errors+`],"data":null} `)
		equal(t, c.errors, string(a.Body), ` {"errors":[`+c.want+`],"data":null} `)
		equal(t, c.errors, a.Disturbed, c.disturbed)
	}
}

func TestReadAnswerToTheClientsOwnDocument(t *testing.T) {
	o := mustAnalyse(t, productQuery, withSchema(t, shop))
	const errs = `{"errors":[{"locations":[{"line":1,"column":18}]}],"data":`
	body := errs + `{"p":{"name":"a"},"search":null}}`
	equal(t, "Read", mustRead(t, o, body), Answer{Body: []byte(body), Executed: true, HasData: true, HasErrors: true, Plain: true})
	a, err := o.ReadPlain([]byte(errs + `null}`))
	equal(t, "error", err, nil)
	equal(t, "ReadPlain", a, Answer{Body: []byte(errs + `null}`), Executed: true, HasErrors: true, Plain: true})
}

func TestReadNoticesAMissingID(t *testing.T) {
	o := mustAnalyse(t, `{product{__typename id brand{__typename}}}`, withSchema(t, shop))
	const product = `{"data":{"product":{"__typename":"Product","id":"1","brand":`
	for brand, plain := range map[string]bool{`{"__typename":"Brand"}`: true, `{"__typename":"Brand","id":null}`: false, `null`: false} {
		a := mustRead(t, o, product+brand+"}}}")
		equal(t, brand, [2]bool{a.Plain, a.Entities == nil}, [2]bool{plain, plain})
	}
}

func TestReadFindsEachOfManyPositions(t *testing.T) {
	var fields, members []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf("p%d:product{name}", i))
		members = append(members, fmt.Sprintf(`"p%d":{"__typename":"Product","id":%[1]d}`, i))
	}
	o := mustAnalyse(t, "{"+strings.Join(fields, " ")+"}", withSchema(t, shop))
	equal(t, "entities", len(mustRead(t, o, `{"data":{`+strings.Join(members, ",")+"}}").Entities), 100)
}

// A place is where a name is, as gqlparser counts and as graphql-js does.
type place struct {
	name         string
	line         int
	runes, units int
}

var lineBreak = regexp.MustCompile("\r\n|\n|\r")

func places(text string) []place {
	var out []place
	runes := []rune(text)
	for lex := lexer.New(&ast.Source{Input: text}); ; {
		token, err := lex.ReadToken()
		if err != nil || token.Kind == lexer.EOF {
			return out
		}
		if token.Kind == lexer.Name {
			lines := lineBreak.Split(string(runes[:token.Pos.Start]), -1)
			out = append(out, place{token.Value, len(lines), token.Pos.Column, 1 + len(utf16.Encode([]rune(lines[len(lines)-1])))})
		}
	}
}

// checkLocations puts an error at each name in Augmented. It must move to the client's name, or be ours.
func checkLocations(t fataler, o *Operation, document string) {
	t.Helper()
	const format = `{"errors":[{"locations":[{"line":%d,"column":%d}]}]}`
	for _, column := range []func(place) int{func(p place) int { return p.runes }, func(p place) int { return p.units }} {
		own := places(document)
		for _, p := range places(o.Augmented) {
			a, err := o.Read(fmt.Appendf(nil, format, p.line, column(p)))
			if a.Disturbed {
				continue
			}
			if err != nil || len(own) == 0 || own[0].name != p.name || string(a.Body) != fmt.Sprintf(format, own[0].line, column(own[0])) {
				t.Fatalf("%+v in %q became %s (%v); the client's next names are %+v", p, o.Augmented, a.Body, err, own)
			}
			own = own[1:]
		}
		if len(own) > 0 {
			t.Fatalf("in %q, %+v were taken for additions", o.Augmented, own)
		}
	}
}

func TestLocations(t *testing.T) {
	for _, document := range []string{
		`{product{brand{id}name}search{__typename}version}`,
		"\uFEFF{product(note:\"é😀😀😀😀\"){brand{id}name}shop{name}version}",
		"{\r\nproduct{brand{id}name}version\rshop{name}version\n\r\nnode(id:\"😀😀\"){id}version}",
		"{product(note:\"\"\"a\r\n😀\"\"\"){id}version #😀\n shop{name}version}",
	} {
		checkLocations(t, mustAnalyse(t, document, withSchema(t, shop)), document)
	}
}

func TestReadHints(t *testing.T) {
	o := mustAnalyse(t, productQuery, withSchema(t, shop))
	const both = `{"path":["p"],"maxAge":60},{"path":["search"],"maxAge":90}`
	for hints, want := range map[string]Hint{
		``:                                       {},
		both:                                     {MaxAge: time.Minute, Ceiling: time.Minute, Capped: true},
		both + `,{"path":["p","id"],"maxAge":0}`: {MaxAge: time.Minute, Ceiling: time.Minute, Capped: true},
		both + `,{"path":["p","~1"],"maxAge":0}`: {MaxAge: time.Minute, Ceiling: time.Minute, Capped: true},
		both + `,{"path":["search",0,"a"],"maxAge":1},{"path":[],"scope":"PRIVATE"}`: {MaxAge: time.Second, Ceiling: time.Second, Capped: true, Private: true},
		both + `,{"path":["p","name"],"maxAge":-1}`:                                  {Capped: true},
		`{"path":["p"],"maxAge":60}`:                                                 {Ceiling: time.Minute, Capped: true},
	} {
		a := mustRead(t, o, `{"extensions":{"cacheControl":{"version":1,"hints":[`+hints+`]}},"data":{"p":null,"search":[]}}`)
		equal(t, hints, a.Hint, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range answers {
		f.Add(c.body)
	}
	f.Add(`{"errors":[{"message":"~1","path":["p","~1"],"locations":[{"line":1,"column":20}]},{}],"extensions":{"cacheControl":{"hints":[{"path":["p"],"maxAge":1}]}}}`)
	o := mustAnalyse(f, productQuery, withSchema(f, shop))
	f.Fuzz(func(t *testing.T, text string) {
		body := o.expand(text)
		a, err := o.Read(body)
		if valid := json.Valid(body) && body[skipSpace(body, 0)] == '{'; valid != (err == nil) {
			t.Fatalf("%q: %v", body, err)
		}
		if err == nil && !json.Valid(a.Body) {
			t.Fatalf("%q became %q", body, a.Body)
		}
		if err == nil && !o.mentions(body) && !strings.Contains(text, `\u`) && !a.HasErrors && (!bytes.Equal(a.Body, body) || a.Entities != nil) {
			t.Fatalf("%q became %q, with %v", body, a.Body, a.Entities)
		}
	})
}

func manyEntities(tb testing.TB, n int) (*Operation, []byte) {
	o := mustAnalyse(tb, `{product{name sku meta}}`, withSchema(tb, shop))
	var list []string
	for i := range n {
		list = append(list, fmt.Sprintf(`{"name":"Product number %d","sku":"SKU-%[1]d","meta":19.99,"__typename":"Product","id":"gid://shop/Product/%[1]d"}`, i))
	}
	return o, o.expand(`{"data":{"product":[` + strings.Join(list, ",") + `]}}`)
}

func BenchmarkRead(b *testing.B) {
	o, body := manyEntities(b, 1000)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := o.Read(body); err != nil {
			b.Fatal(err)
		}
	}
}
