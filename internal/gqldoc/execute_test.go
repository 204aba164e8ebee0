package gqldoc

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// An executor answers a valid document as the specification says. A value depends only on the fields that lead to it.
type executor struct {
	schema    *ast.Schema
	doc       *ast.QueryDocument
	variables map[string]bool
	ids       idFields
	// failing is a field, as Type.name, that is null with an error.
	failing string

	errors, traces []string
	// all has every entity, and selected those whose id the document asks for.
	all, selected map[Entity]bool
}

// execute returns the answer to the operation Q, with a trace of each field.
func (e *executor) execute(t fataler, document string, seed uint64) string {
	var err error
	if e.doc, err = parser.ParseQuery(&ast.Source{Input: document}); err != nil {
		t.Fatalf("%q: %v", document, err)
	}
	e.errors, e.traces, e.all, e.selected = nil, nil, map[Entity]bool{}, map[Entity]bool{}
	body := `{"data":` + e.object(e.schema.Query, seed, e.doc.Operations.ForName("Q").SelectionSet, "", nil)
	if e.errors != nil {
		body += `,"errors":[` + strings.Join(e.errors, ",") + "]"
	}
	return body + `,"extensions":{"tracing":[` + strings.Join(e.traces, ",") + "]}}"
}

func mix(seed uint64, with any) uint64 {
	h := fnv.New64a()
	fmt.Fprint(h, seed, "/", with)
	return h.Sum64() >> 8
}

func (e *executor) included(directives ast.DirectiveList) bool {
	return !slices.ContainsFunc(directives, func(d *ast.Directive) bool {
		v := d.Arguments[0].Value
		return (v.Raw == "true" || e.variables[v.Raw]) == (d.Name == "skip")
	})
}

func (e *executor) collect(t *ast.Definition, set ast.SelectionSet, groups [][]*ast.Field, spread map[string]bool) [][]*ast.Field {
	applies := func(on string) bool {
		return on == "" || slices.Contains(e.schema.GetPossibleTypes(e.schema.Types[on]), t)
	}
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if !e.included(s.Directives) {
				continue
			}
			if i := slices.IndexFunc(groups, func(g []*ast.Field) bool { return g[0].Alias == s.Alias }); i >= 0 {
				groups[i] = append(groups[i], s)
			} else {
				groups = append(groups, []*ast.Field{s})
			}
		case *ast.InlineFragment:
			if e.included(s.Directives) && applies(s.TypeCondition) {
				groups = e.collect(t, s.SelectionSet, groups, spread)
			}
		case *ast.FragmentSpread:
			if f := e.doc.Fragments.ForName(s.Name); e.included(s.Directives) && !spread[s.Name] && applies(f.TypeCondition) {
				spread[s.Name] = true
				groups = e.collect(t, f.SelectionSet, groups, spread)
			}
		}
	}
	return groups
}

func (e *executor) object(t *ast.Definition, seed uint64, set ast.SelectionSet, root string, path []string) string {
	var members, asked []string
	for _, group := range e.collect(t, set, nil, map[string]bool{}) {
		f, value, root := group[0], `"`+t.Name+`"`, root
		if path == nil {
			root = f.Name
		}
		path := append(slices.Clip(path), `"`+f.Alias+`"`)
		at := `{"path":[` + strings.Join(path, ",") + "]}"
		e.traces, asked = append(e.traces, at), append(asked, f.Name)
		if t.Name+"."+f.Name == e.failing {
			e.errors, value = append(e.errors, at), "null"
		} else if f.Name != typename {
			var merged ast.SelectionSet
			for _, f := range group {
				merged = append(merged, f.SelectionSet...)
			}
			value = e.value(t.Fields.ForName(f.Name).Type, mix(seed, f.Name), merged, root, path)
		}
		members = append(members, `"`+f.Alias+`":`+value)
	}
	if path != nil {
		e.record(t, seed, root, asked)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (e *executor) record(t *ast.Definition, seed uint64, root string, asked []string) {
	identified := false
	for _, name := range e.ids.of(t.Name) {
		f := t.Fields.ForName(name)
		if f == nil || f.Type.Elem != nil || len(f.Arguments) > 0 || t.Name+"."+name == e.failing {
			continue
		}
		if id, ok := scalarText([]byte(e.value(f.Type, mix(seed, name), nil, "", nil))); ok {
			identified, e.all[Entity{root, t.Name, id}] = true, true
			if slices.Contains(asked, name) {
				e.selected[Entity{root, t.Name, id}] = true
			}
		}
	}
	if !identified {
		e.all[Entity{Root: root, Type: t.Name}] = true
	}
}

func (e *executor) value(t *ast.Type, seed uint64, set ast.SelectionSet, root string, path []string) string {
	def := e.schema.Types[t.Name()]
	switch {
	case !t.NonNull && seed%11 == 0:
		return "null"
	case t.Elem != nil:
		var list []string
		for i := range 3 {
			list = append(list, e.value(t.Elem, mix(mix(seed, i), ""), set, root, append(slices.Clip(path), fmt.Sprint(i))))
		}
		return "[" + strings.Join(list, ",") + "]"
	case def.IsCompositeType():
		possible := e.schema.GetPossibleTypes(def)
		return e.object(possible[mix(seed, "type")%uint64(len(possible))], seed, set, root, path)
	case def.Name == "JSON":
		return `{"id":"0","__typename":"Product","brand":[{"__typename":"Brand","id":"0","name":"n"}]}`
	}
	return fmt.Sprintf(`"%d"`, seed)
}
