package gqldoc

import (
	"fmt"
	"strings"
	"testing"
)

func TestAugmented(t *testing.T) {
	known, none := withSchema(t, shop), schemaless()
	// Additions are between < and >, and T is the one for the type.
	for _, c := range []struct {
		options *Options
		want    string
	}{
		{known, `{version __typename}`},
		{known, `{product{name< T id>} shop{name< T>}}`},
		{known, `mutation{save(input:{and:[{id:"}"}]}){id:name@skip(if:true)< T ~1:id>}}`},
		{known, "{\n node {\n  id # }\n < T>}\n}"},
		{known, `{...F self{...F< T>}} fragment F on Query{product{...{...G}< T id>}} fragment G on Product{brand{name< T id>}}`},
		{known, `{search{__typename< ...on Loose{id} ...on Node{~1:id} ...on Tag{~2:id}>}}`},
		{known, `{named{name< T ...on Node{id} ...on Page{~1:id} ...on Tag{~2:id}>}}`},
		{known, `{version} fragment Unused on Product{brand{name}}`},
		{known, `{__schema{types{...F}} self{__type(name:"é"){name}< T>}} fragment F on __Type{fields{name}}`},
		{known, `{gone{id< T>}}`},
		{known, `subscription{changed{name}}`},
		{known, `{product{...@defer{name}}}`},

		// What the client is certain to get is not added.
		{known, `{product{id __typename brand{...{__typename} ...F}}} fragment F on Node{id}`},
		{known, `{node{__typename ...on Product{id} ...on Brand{id}}}`},
		{known, `{node{...on Product{id __typename}< ~0:__typename ~1:id>}}`},
		{known, `{product{id@skip(if:$a) ...@include(if:$a){__typename}< ~0:__typename ~1:id>}}`},
		{known, `{product{...F@skip(if:$a)< T ~1:id>}} fragment F on Product{id}`},
		{known, `{product{id id@upper< T ~1:id>}}`},
		{known, `{product{key:id __typename:name< ~0:__typename id>}}`},

		// A name is not free if anything that may merge has it, in any place where the set is used.
		{known, `{product{name< T ~1:id>} product{id< T>}}`},
		{known, `{a:product{...F< T id>} b:product{...F brand{id:name< T ~1:id>}< T id>}} fragment F on Product{brand{name< T ~1:id>}}`},
		{known, `query Q{...F} query R{...F product{id:name}} fragment F on Query{product{name< T ~1:id>}}`},
		{known, `{node{__typename id ...on Product{x:brand{id< T ~1:id>}} ...on Brand{x:products{id:total< T>}}}}`},
		{known, `{named{...on Page{x:parent{__typename< ~1:id>}} ...on Shop{x:owner{__typename< ~2:id>}}< T ...on Node{id} ...on Page{~1:id} ...on Tag{~3:id}>}}`},
		{known, `{product{x:meta x:brand{id< ~0:__typename ~1:id>}< ~0:__typename ~1:id>}}`},

		{withSchema(t, shop, "id", "Product.sku", "Product.name"), `{product{id< T name sku>}}`},
		{withSchema(t, shop, "id", "name"), `{product{sku< T id name>}}`},
		{none, `{id a{name< T>} b{id:name< T>} c{id(x:1)< T>} d{id{x< T>}< T>}}`},
		{none, `{a{key:id< T ~1:id>} b{...on A{id< ~2:id>} ...on B{key:id id:name< ~1:id>}< T>}}`},
		{none, `{a{...F< T>}} fragment F on A{id}`},
		{none, `{a{...F< ~0:__typename>}} fragment F on A{__typename id@skip(if:$a)< ~1:id>}`},
		{none, `mutation{...F a{...F< T>}} fragment F on Mutation{key:id}`},
		{none, `{__schema{types{id}}}`},
	} {
		var document strings.Builder
		for part := range strings.SplitSeq(c.want, ">") {
			own, _, _ := strings.Cut(part, "<")
			document.WriteString(own)
		}
		want := strings.NewReplacer("< T", " __typename", "<", "", ">", "").Replace(c.want)
		analyse := mustAnalyse
		if strings.HasPrefix(c.want, "query Q") {
			analyse = analyseQ
		}
		equal(t, document.String(), analyse(t, document.String(), c.options).short(), want)
	}
}

func TestAliasesAreNotInTheDocument(t *testing.T) {
	prefix := func(document string) string { return string(mustAnalyse(t, document, nil).aliases.prefix) }
	first := prefix(`{a{b}}`)
	equal(t, "the prefix of the same operation", prefix(`{ a { b } }`), first)
	if prefix(`{a{c}}`) == first || prefix(`{a{b}} #`+first) == first {
		t.Error("the prefix is used again")
	}
}

func TestPaddingIsBounded(t *testing.T) {
	document := `{a(x:"` + strings.Repeat("😀", 20_000) + `")` + strings.Repeat(" b{c}", 2000) + "}"
	if n := len(mustAnalyse(t, document, nil).Augmented); n > 3*len(document) {
		t.Errorf("%d bytes became %d", len(document), n)
	}
}

func TestTooManyPositionsFallBackToAliases(t *testing.T) {
	// Each path through a and b merges another choice of the F fragments.
	const n = 40
	var document strings.Builder
	document.WriteString(`{product{id meta} ...G0}`)
	for i := range n {
		fmt.Fprintf(&document, " fragment G%d on Query{a:self{...G%d ...F0} b:self{...G%[2]d}}", i, i+1)
		fmt.Fprintf(&document, " fragment F%d on Query{a:self{...F%d} b:self{...F%[2]d}}", i, i+1)
	}
	fmt.Fprintf(&document, " fragment G%d on Query{version} fragment F%[1]d on Query{version}", n)
	options := withSchema(t, shop)
	options.MaxDepth = 0
	o := mustAnalyse(t, document.String(), options)
	if !strings.HasPrefix(o.short(), `{product{id meta ~0:__typename ~1:id}`) || o.Size > 100_000 {
		t.Fatalf("%d bytes for %.80s", o.Size, o.short())
	}
	a := mustRead(t, o, `{"data":{"product":{"id":"1","meta":{"id":"2"},"~0":"Product","~1":"1"}}}`)
	equal(t, "body", string(a.Body), `{"data":{"product":{"id":"1","meta":{"id":"2"}}}}`)
	equal(t, "entities", a.Entities, []Entity{{"product", "Product", "1"}})
}
