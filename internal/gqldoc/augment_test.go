package gqldoc

import (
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
		{known, `{product{name< T ~1:id>} shop{name< T>}}`},
		{known, `mutation{save(input:{and:[{id:"}"}]}){id:name@skip(if:true)< T ~1:id>}}`},
		{known, "{\n node {\n  id # }\n < T ~1:id>}\n}"},
		{known, `{...F self{...F< T>}} fragment F on Query{product{...{...G}< T ~1:id>}} fragment G on Product{brand{name< T ~1:id>}}`},
		{known, `{search{__typename< T ...on Loose{~1:id} ...on Node{~2:id} ...on Tag{~3:id}>}}`},
		{known, `{named{name< T ...on Node{~1:id} ...on Page{~2:id} ...on Tag{~3:id}>}}`},
		{known, `{version} fragment Unused on Product{brand{name}}`},
		{known, `{__schema{types{...F}} self{__type(name:"é"){name}< T>}} fragment F on __Type{fields{name}}`},
		{known, `{gone{id< T ~1:id>}}`},
		{known, `subscription{changed{name}}`},
		{known, `{product{...@defer{name}}}`},
		{withSchema(t, shop, "id", "Product.sku", "Product.name"), `{product{id< T ~1:name ~2:sku>}}`},
		{withSchema(t, shop, "id", "name"), `{product{sku< T ~1:id ~2:name>}}`},
		{none, `{id a{name< T>} b{id:name< T>} c{id(x:1)< T>} d{id{x< T>}< T>}}`},
		{none, `{a{key:id< T ~1:id>} b{...on A{id< ~2:id>} ...on B{key:id< ~1:id>}< T>}}`},
		{none, `{a{...F< T>}} fragment F on A{id< ~1:id>}`},
		{none, `mutation{...F a{...F< T>}} fragment F on Mutation{id}`},
		{none, `{__schema{types{id}}}`},
	} {
		var document strings.Builder
		for part := range strings.SplitSeq(c.want, ">") {
			own, _, _ := strings.Cut(part, "<")
			document.WriteString(own)
		}
		want := strings.NewReplacer("< T", " ~0:__typename", "<", "", ">", "").Replace(c.want)
		equal(t, document.String(), mustAnalyse(t, document.String(), c.options).short(), want)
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
