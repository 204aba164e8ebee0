package gqldoc

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
	"pgregory.net/rapid"
)

func validate(schema *ast.Schema, document string) gqlerror.List {
	_, errs := gqlparser.LoadQueryWithRules(schema, document, nil)
	return errs
}

// A part of a generated document is a token, a sequence of parts, or parts whose order does not count.
type (
	sequence  []any
	unordered []any
)

type generator struct {
	*rapid.T
	schema    *ast.Schema
	fragments unordered
	byType    map[string][]string
}

func (g *generator) oneIn(n int) bool { return rapid.IntRange(1, n).Draw(g.T, "chance") == n }

func pick[T any](t *rapid.T, from ...T) T {
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "pick")]
}

func (g *generator) document() any {
	root := g.set(g.schema.Query, 4)
	variables := unordered{sequence{"$", "a", ":", "Boolean", "!"}, sequence{"$", "b", ":", "Boolean", "=", "true"}}
	// This uses both variables, as a valid document must.
	uses := sequence{"v", ":", "version", "@skip", "(", "if:$a", ")", "@include", "(", "if:$b", ")"}
	operations := unordered{sequence{"query", "Q", "(", variables, ")", "{", uses, "...", root, "}"}}
	if g.oneIn(5) {
		operations = append(operations, sequence{"query", "Other", "(", variables, ")", "{", uses, "...", g.set(g.schema.Query, 3), "}"})
	}
	return append(g.fragments, operations...)
}

func (g *generator) set(t *ast.Definition, depth int) any {
	set := sequence{"{"}
	for range rapid.IntRange(1, 3).Draw(g.T, "selections") {
		var directive sequence
		if g.oneIn(4) {
			directive = sequence{pick(g.T, "@skip", "@include"), "(", "if", ":", pick(g.T, "$a", "$b", "true"), ")"}
		}
		if depth > 0 && (len(t.Fields) == 0 || g.oneIn(3)) {
			set = append(set, g.fragment(t, directive, depth-1))
		} else {
			set = append(set, g.field(t, directive, depth-1))
		}
		if g.oneIn(6) {
			set = append(set, typename)
		}
	}
	return append(set, "}")
}

func (g *generator) fragment(t *ast.Definition, directive sequence, depth int) any {
	on := pick(g.T, g.schema.GetPossibleTypes(t)...)
	on = pick(g.T, append([]*ast.Definition{on}, g.schema.GetImplements(on)...)...)
	if g.oneIn(2) {
		return sequence{"...", "on", on.Name, directive, g.set(on, depth)}
	}
	if len(g.byType[on.Name]) == 0 || g.oneIn(2) {
		set := g.set(on, depth)
		name := fmt.Sprint("F", len(g.fragments))
		g.fragments = append(g.fragments, sequence{"fragment", name, "on", on.Name, set})
		g.byType[on.Name] = append(g.byType[on.Name], name)
	}
	return sequence{"...", pick(g.T, g.byType[on.Name]...), directive}
}

func (g *generator) field(t *ast.Definition, directive sequence, depth int) any {
	fields := slices.DeleteFunc(slices.Clone(t.Fields), func(f *ast.FieldDefinition) bool {
		return strings.HasPrefix(f.Name, "__") || depth < 0 && g.schema.Types[f.Type.Name()].IsCompositeType()
	})
	if len(fields) == 0 || g.oneIn(10) {
		return typename
	}
	f := pick(g.T, fields...)
	if id := t.Fields.ForName("id"); id != nil && g.oneIn(4) {
		f = id
	}
	var out sequence
	if g.oneIn(3) {
		out = sequence{pick(g.T, "id", "x", "y", t.Name+f.Name, "name", typename), ":"}
	}
	out = append(out, f.Name)
	if f.Arguments.ForName("key") != nil {
		out = append(out, `(key:"k")`)
	} else if f.Arguments.ForName("note") != nil {
		out = append(out, "(", unordered{`note:"}é😀😀"`, "input:{and:[{id:1}]}"}, ")")
	}
	out = append(out, directive)
	if returns := g.schema.Types[f.Type.Name()]; returns.IsCompositeType() {
		head := slices.Clone(out)
		if out = append(out, g.set(returns, depth)); g.oneIn(5) {
			out = append(out, head, g.set(returns, depth))
		}
	}
	return out
}

func spell(t *rapid.T, part any) string {
	var text strings.Builder
	switch p := part.(type) {
	case unordered:
		return spell(t, sequence(rapid.Permutation(p).Draw(t, "order")))
	case sequence:
		for _, inner := range p {
			text.WriteString(spell(t, inner))
		}
	case string:
		text.WriteString(p + pick(t, " ", " ", ",", "\t", "\n", "\r\n", "\r", "\uFEFF", "#}😀\n"))
	}
	return text.String()
}

// seed makes the documents the same on every run, unless -rapid.seed chooses others.
func seed(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "120", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			equal(t, name, f.Value.Set(value), nil)
		}
	}
}

func TestGeneratedDocuments(t *testing.T) {
	seed(t)
	schema := gqlparser.MustLoadSchema(&ast.Source{Input: shop})
	options := []*Options{withSchema(t, shop), withSchema(t, shop, "id", "name", "Product.sku"), schemaless(), schemaless("id", "name")}
	var all, valid int
	rapid.Check(t, func(t *rapid.T) {
		parts := (&generator{T: t, schema: schema, byType: map[string][]string{}}).document()
		document, respelt := spell(t, parts), spell(t, parts)
		isValid := validate(schema, document) == nil
		if all++; isValid {
			valid++
		}
		for _, options := range options {
			o := analyseQ(t, document, options)
			if o.Unknown || o.Hash != analyseQ(t, respelt, options).Hash {
				t.Fatalf("%q is unknown, or has another hash as %q", document, respelt)
			}
			if errs := validate(schema, o.Augmented); (errs == nil) != isValid {
				t.Fatalf("%q became %q: %v", document, o.Augmented, errs)
			}
			if isValid {
				checkExecution(t, schema, o, document, options.Schema != nil)
			}
		}
		checkLocations(t, analyseQ(t, document, pick(t, options...)), document)
	})
	if valid < all/3 {
		t.Errorf("only %d of %d documents were valid", valid, all)
	}
}

func analyseQ(t fataler, document string, options *Options) *Operation {
	t.Helper()
	o, err := Analyse(document, "Q", options)
	if err != nil {
		t.Fatalf("%v: %s", err, document)
	}
	return o
}

// checkExecution compares what Read makes of the answer to Augmented with the answer to the client's document.
func checkExecution(t *rapid.T, schema *ast.Schema, o *Operation, document string, known bool) {
	e := executor{
		schema: schema, ids: o.ids, failing: pick(t, "", "Page.id", "Tag.id", "Product.name", "Product.sku"),
		variables: map[string]bool{"a": pick(t, true, false), "b": pick(t, true, false)},
	}
	seed := rapid.Uint64().Draw(t, "data")
	augmented := e.execute(t, o.Augmented, seed)
	failures := len(e.errors)
	want := e.execute(t, document, seed)
	a, err := o.Read([]byte(augmented))
	if err != nil || a.Plain || a.Disturbed != (failures > len(e.errors)) {
		t.Fatalf("%q, answered with %s: %+v, %v", o.short(), augmented, a, err)
	}
	got := string(a.Body)
	if a.Disturbed && e.errors == nil {
		// Errors are kept if all are about additions.
		got = strings.Replace(got, `,"errors":`+string(member(a.Body, "errors")), "", 1)
	}
	if got != want {
		t.Fatalf("%q:\n got %s\nwant %s", o.short(), got, want)
	}
	if !sameEntities(a.Entities, &e, known) {
		t.Fatalf("%q, answered with %s:\n got %v\nwant %v", o.short(), augmented, a.Entities, e.all)
	}

	// An origin may ignore the additions. That must be noticed unless it made no difference to what is known.
	a, err = o.Read([]byte(want))
	if err != nil || string(a.Body) != want || a.Disturbed || a.Plain && a.Entities != nil || !a.Plain && known && !sameEntities(a.Entities, &e, known) {
		t.Fatalf("%q, answered with %s: %+v, %v", o.short(), want, a, err)
	}
}

// sameEntities asks, without a schema, for each type and each selected id, and for no id that is false.
func sameEntities(entities []Entity, e *executor, known bool) bool {
	got, types, wantTypes := map[Entity]bool{}, map[Entity]bool{}, map[Entity]bool{}
	for _, entity := range entities {
		if entity.ID != "" && !e.all[entity] {
			return false
		}
		got[entity], types[Entity{Root: entity.Root, Type: entity.Type}] = true, true
	}
	for entity := range e.all {
		if (known || e.selected[entity]) && !got[entity] {
			return false
		}
		wantTypes[Entity{Root: entity.Root, Type: entity.Type}] = true
	}
	return maps.Equal(types, wantTypes) && len(got) == len(entities) && (!known || len(got) == len(e.all))
}

func FuzzAnalyse(f *testing.F) {
	for _, document := range malformedDocuments {
		f.Add(document)
	}
	f.Add(productQuery)
	f.Add(`"d" query Q($a:[ID!]=["é"] @x){product(input:{id:$a},note:"""😀"""){...F ...{k:id}} #}` + "\r\n" + `search{...on Tag@skip(if:true){id}}} fragment F on Node{id}`)
	options := []*Options{withSchema(f, shop), schemaless()}
	schema := gqlparser.MustLoadSchema(&ast.Source{Input: shop})
	f.Fuzz(func(t *testing.T, document string) {
		for _, options := range options {
			o, err := Analyse(document, "", options)
			if errors.Is(err, ErrMalformed) || isLimit(err) {
				return
			}
			if _, err := parser.ParseQuery(&ast.Source{Input: o.Augmented}); err != nil {
				t.Fatalf("%q became %q: %v", document, o.Augmented, err)
			}
			if validate(schema, document) == nil && validate(schema, o.Augmented) != nil {
				t.Fatalf("%q became invalid as %q", document, o.Augmented)
			}
			checkLocations(t, o, document)
		}
	})
}
