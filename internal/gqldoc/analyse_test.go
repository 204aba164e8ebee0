package gqldoc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnalyseChoosesAnOperation(t *testing.T) {
	const document = `query A{a} mutation B{b} subscription C{c}`
	hashes := map[[32]byte]bool{}
	for name, kind := range map[string]Kind{"A": Query, "B": Mutation, "C": Subscription} {
		o, err := Analyse(document, name, nil)
		if err != nil || o.Kind != kind || o.Name != name || o.Roots[0].Field != strings.ToLower(name) || o.Size <= 0 {
			t.Fatalf("%s: %+v, %v", name, o, err)
		}
		hashes[o.Hash] = true
	}
	equal(t, "hashes", len(hashes), 3)
	for _, c := range [][2]string{{document, ""}, {document, "D"}, {`{a}`, "A"}, {`query A{a} query A{b}`, "A"}} {
		if _, err := Analyse(c[0], c[1], nil); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: %v", c, err)
		}
	}
	named, _ := Analyse(`query A{a}`, "A", nil)
	equal(t, "the hash with the only operation named", named.Hash, mustAnalyse(t, `query A{a}`, nil).Hash)
}

var malformedDocuments = []string{
	``, `#`, `{`, `{}`, `{a}}`, `{a(b:)}`, `type A{a:Int}`, `fragment F on T{a}`, "{a(b:\"\xff\")}", `)}{a`,
	`{...F}`, `{...F} fragment F on T{a} fragment F on T{a}`,
	`{...F} fragment F on T{...F}`, `{...F} fragment F on T{a{...G}} fragment G on T{...{...F}}`, `{a} fragment F on T{...F}`,
	// gqlparser reads these as it does their valid neighbours.
	`{a(b:1c:2)}`, `{a(b:[1.5x])}`, `{... "on" T{a}}`, `{a(b:"""c"""")}`,
}

func TestAnalyseLeavesToTheOrigin(t *testing.T) {
	for _, document := range malformedDocuments {
		if _, err := Analyse(document, "", schemaless()); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: %v", document, err)
		}
	}
}

// chain returns n fragments whose bodies spread the next where they have NEXT, from the last if reversed.
func chain(n int, body string, reversed bool) string {
	var fragments []string
	for i := range n {
		fragments = append(fragments, fmt.Sprintf(" fragment F%d on Query{%s}", i, strings.ReplaceAll(body, "NEXT", fmt.Sprint("...F", i+1))))
	}
	fragments = append(fragments, fmt.Sprintf(" fragment F%d on Query{version}", n))
	if reversed {
		slices.Reverse(fragments)
	}
	return "{...F0}" + strings.Join(fragments, "")
}

func TestLimits(t *testing.T) {
	for name, ofDepth := range map[string]func(int) string{
		"fields":             func(n int) string { return nest("{a", "", "}", n) },
		"inline fragments":   func(n int) string { return nest("{...", "{a}", "}", n-1) },
		"lists":              func(n int) string { return "{a(b:" + nest("[", "", "]", n-1) + ")}" },
		"objects":            func(n int) string { return "{a(b:" + nest("{c:", "1", "}", n-1) + ")}" },
		"list types":         func(n int) string { return "query($a:" + nest("[", "ID", "]", n) + "){a}" },
		"fragments":          func(n int) string { return chain(n-2, "NEXT", false) },
		"fragments reversed": func(n int) string { return chain(n-2, "NEXT", true) },
	} {
		for _, c := range []struct {
			limit, depth int
			refused      bool
		}{{20, 20, false}, {20, 21, true}, {0, 1000, false}, {0, 1001, true}, {1 << 30, 20_000, true}} {
			_, err := Analyse(ofDepth(c.depth), "", &Options{MaxDepth: c.limit})
			if isLimit(err) != c.refused || !c.refused && err != nil {
				t.Errorf("%s, %+v: %v", name, c, err)
			}
		}
	}
	for document, refused := range map[string]bool{`{a, b, c}`: false, `{a b c d}`: true, "{a b c #\n}": true} {
		if _, err := Analyse(document, "", &Options{MaxTokens: 5}); isLimit(err) != refused {
			t.Errorf("%q: %v", document, err)
		}
	}
}

func TestSharedFragmentsAreWalkedOnce(t *testing.T) {
	var roots strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&roots, "r%d:product{...F}", i)
	}
	options := withSchema(t, shop)
	options.MaxDepth, options.MaxTokens = 0, 0
	for _, c := range []struct {
		document string
		roots    int
	}{
		{chain(200, "NEXT NEXT", false), 1},
		{chain(200, "a:self{NEXT} b:self{NEXT}", false), 2},
		{"{" + roots.String() + "} fragment F on Product{" + strings.Repeat("brand{name}", 20_000) + "}", 10_000},
	} {
		start := time.Now()
		equal(t, "roots", len(mustAnalyse(t, c.document, options).Roots), c.roots)
		if took := time.Since(start); took > 10*time.Second {
			t.Errorf("%.40s took %v", c.document, took)
		}
	}
}

func TestAdditionsAreBounded(t *testing.T) {
	sdl := "type Query{u:U}"
	for i := range 500 {
		sdl += fmt.Sprintf(" type T%d{id:ID} extend union U=T%[1]d", i)
	}
	if _, err := Analyse("{"+strings.Repeat("u{__typename}", 5000)+"}", "", withSchema(t, sdl)); !isLimit(err) {
		t.Error(err)
	}
}

func TestHash(t *testing.T) {
	// The documents of a group share a hash, and no two groups do.
	seen := map[[32]byte]string{}
	for _, group := range [][]string{
		{`{a b}`, "\uFEFF { a, # c\r\n b }", `query{a b}`}, {`{b a}`}, {`{ab}`}, {`{a:b}`}, {`{a{b}}`}, {`{a b b}`}, {`{...{a b}}`},
		{`query A{a b}`}, {`query B{a b}`}, {`mutation{a b}`}, {`"" query{a b}`}, {`"d" query{a b}`}, {`{a b} fragment F on T{a}`},
		{`{a(x:1,y:2)}`, `{a(y:2 x:1)}`}, {`{a(x:2,y:1)}`}, {`{a(x:1)}`}, {`{a(x:1,x:1)}`}, {`{a(x:1.0)}`}, {`{a(x:"1")}`}, {`{a(x:[1])}`},
		{`{a(x:b)}`}, {`{a(x:$b)}`}, {`{a(x:"b")}`}, {`{a(x:"b ")}`}, {`{a(x:"""b""")}`}, {`{a(x:[])}`}, {`{a(x:{})}`}, {`{a(x:null)}`},
		{`{a(x:[[1],2])}`}, {`{a(x:[[1,2]])}`}, {`{a(x:"\uFFFD")}`}, {`{a(x:9007199254740993)}`}, {`{a(x:9007199254740992)}`},
		{`{a(x:"é",y:"😀")}`, `{a(y:"😀",x:"é")}`}, {`{a(y:"é",x:"😀")}`},
		{`{a@x(p:1,q:2)@y}`, `{a @x(q:2,p:1) @y}`}, {`{a@y@x(p:1,q:2)}`}, {`query@x{a}`}, {`{a@x}`},
		{`query($a:ID,$b:ID=1){a}`, `query($b:ID=1 $a:ID){a}`}, {`query($a:ID=1,$b:ID){a}`}, {`query($a:ID!,$b:ID=1){a}`}, {`query($a:ID@x,$b:ID=1){a}`},
		{`{...F...G} fragment F on T{a} fragment G on T{b}`, `fragment G on T{b} {...F...G} fragment F on T{a}`},
		{`{...F...G} fragment F on T{b} fragment G on T{a}`}, {`{...F...G} fragment F on U{a} fragment G on T{b}`},
		{`{...F@x...G} fragment F on T{a} fragment G on T{b}`}, {`{...on T{a}}`}, {`{...on U{a}}`},
	} {
		hash := mustAnalyse(t, group[0], nil).Hash
		if other, ok := seen[hash]; ok {
			t.Errorf("%s has the hash of %s", group[0], other)
		}
		seen[hash] = group[0]
		for _, document := range group[1:] {
			equal(t, document, mustAnalyse(t, document, withSchema(t, shop)).Hash, hash)
		}
	}
}

func TestIncrementalAndUnknown(t *testing.T) {
	for document, want := range map[string][2]bool{
		`{product{name __typename} __schema{types{name}} __type(name:"A"){...T}} fragment T on __Type{name}`: {},
		`{version} fragment Unused on Gone{...@defer{a}}`:                                                    {},
		`{product{...@defer{name}}}`:                                                                         {true, false},
		`{product{...F@defer}} fragment F on Product{name}`:                                                  {true, false},
		`{product{...F}} fragment F on Product{related@stream{__typename}}`:                                  {true, false},
		`query@live{version}`:      {true, false},
		`{gone}`:                   {false, true},
		`{product{gone}}`:          {false, true},
		`{version{a}}`:             {false, true},
		`{search{name}}`:           {false, true},
		`{...on Gone{__typename}}`: {false, true},
		`{node{...F}} fragment F on Gone{__typename}`: {false, true},
	} {
		o := mustAnalyse(t, document, withSchema(t, shop))
		equal(t, document, [2]bool{o.Incremental, o.Unknown}, want)
		equal(t, document+" is unknown without a schema", mustAnalyse(t, document, nil).Unknown, false)
	}
}

func TestRoots(t *testing.T) {
	const document = `{__typename a:version@skip(if:true) ...F ...{__schema{types{name}} ...F} node{id}}
		fragment F on Query{products{edges{node{brand{name}}}} shop{name}}`
	product, brand := []string{"Product", "Named", "Node", "Result"}, []string{"Brand", "Named", "Node", "Result"}
	equal(t, "roots", mustAnalyse(t, document, withSchema(t, shop)).Roots, []Root{
		{Field: "version"},
		{
			Field: "products", Returns: [][]string{product}, Entities: []string{"Brand", "Product"},
			Types: []string{"Brand", "Named", "Node", "Product", "ProductConnection", "ProductEdge", "Result"},
		},
		{Field: "shop", Returns: [][]string{{"Shop", "Named", "Result"}}, Types: []string{"Named", "Result", "Shop"}},
		{Field: "__schema"},
		{Field: "node", Returns: [][]string{brand, product}, Types: []string{"Brand", "Named", "Node", "Product", "Result"}, Entities: []string{"Brand", "Product"}},
	})
	equal(t, "roots without a schema", mustAnalyse(t, document, nil).Roots,
		[]Root{{Field: "version"}, {Field: "products"}, {Field: "shop"}, {Field: "__schema"}, {Field: "node"}})
}

func TestArgument(t *testing.T) {
	for _, c := range []struct{ arguments, path, variables, want string }{
		{`id:"a\u0062"`, "id", ``, "ab"},
		{`id:[1,[2.50],RED,null,true,{a:1}]`, "id", ``, "1 2.50 RED"},
		{`id:1`, "other", ``, ""},
		{`id:1`, "id.deeper", ``, ""},
		{`input:[{id:1},{id:$v},{x:3}]`, "input.id", `{"v":9007199254740993}`, "1 9007199254740993"},
		{`input:$v`, "input.id", ` {"v":[{"\u0069d":"\u00e9"},{"id":[1.0,null]},7]}`, "é 1.0"},
		{`input:$d`, "input.id", `{}`, "default"},
		{`input:$d`, "input.id", `{"d":null}`, ""},
		{`input:$d`, "input.id", `{"d":{"id":"given"}}`, "given"},
		{`id:[$v,$v]`, "id", `{"v":[1,2]}`, "1 2"},
		{`id:$v`, "id", `{"v":`, ""},
	} {
		o := mustAnalyse(t, `query($v:T,$d:T={id:"default"}){f(`+c.arguments+`)}`, nil)
		equal(t, fmt.Sprint(c), strings.Join(o.Roots[0].Argument(c.path, ReadVariables([]byte(c.variables))), " "), c.want)
	}
}

func TestSchemaHints(t *testing.T) {
	options := withSchema(t, `
		type Query {
			post: Post, plain: Plain, count: Int, child: Child
			short: Post @cacheControl(maxAge: 10)
			long: Post @cacheControl(maxAge: 900)
			never: Post @cacheControl(maxAge: 0)
			hinted: Int @cacheControl(maxAge: 5)
			me: User
			open: User @cacheControl(scope: PUBLIC)
			inherits: Plain @cacheControl(inheritMaxAge: true)
			any: Votable @cacheControl(maxAge: 100)
		}
		interface Votable { votes: Int }
		type Post implements Votable @cacheControl(maxAge: 240) {
			title: String, plain: Plain, child: Child
			votes: Int @cacheControl(maxAge: 30)
			read: Boolean @cacheControl(scope: PRIVATE)
			inherits: Plain @cacheControl(inheritMaxAge: true)
			author: User @cacheControl(inheritMaxAge: true)
		}
		type Plain { a: Int }
		type Child @cacheControl(inheritMaxAge: true) { a: Int }
		type User { a: Int }
		extend type User @cacheControl(maxAge: 60, scope: PRIVATE)`)
	public := func(seconds int) Hint {
		age := time.Duration(seconds) * time.Second
		return Hint{MaxAge: age, Ceiling: age, Capped: true}
	}
	private := func(seconds int) Hint { h := public(seconds); h.Private = true; return h }
	cappedOnly := Hint{Ceiling: 240 * time.Second, Capped: true}
	for document, want := range map[string]Hint{
		`{post{title __typename}}`: public(240), `{short{title}}`: public(10), `{long{title}}`: public(900), `{never{title}}`: public(0),
		`{post{...F}} fragment F on Post{votes}`: public(30), `{hinted}`: public(5), `{any{votes}}`: public(30),
		`{post{read}}`: private(240), `{me{a}}`: private(60), `{open{a}}`: public(60), `{post{author{a}}}`: private(60),
		`{post{inherits{a} child{a}}}`: public(240), `{post{plain{a}}}`: cappedOnly, `{post{gone}}`: cappedOnly,
		`{count}`: {}, `{plain{a}}`: {}, `{inherits{a}}`: {}, `{child{a}}`: {},
	} {
		equal(t, document, mustAnalyse(t, document, options).Roots[0].Hint, want)
	}
}
