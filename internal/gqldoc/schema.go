package gqldoc

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
)

// A Schema never changes.
type Schema struct {
	// types are in order of name.
	types       []*composite
	byName      map[string]*composite
	roots       map[Kind]*composite
	fingerprint string
}

// A composite is an object type, an interface or a union.
type composite struct {
	name string
	// index is its place in Schema.types.
	index  int
	object bool
	hint   annotation
	// fields are in order of name.
	fields []field
	// possible are the object types that a value of it may have, and supers the interfaces and unions of an object type.
	possible, supers []*composite
}

type field struct {
	name string
	// shape is its type as written, such as "ID!", if it can be an id: one leaf, and no argument required.
	shape string
	// returns is nil for a leaf.
	returns *composite
	hint    annotation
}

// field returns nil if there is none, or no type.
func (t *composite) field(name string) *field {
	if t == nil {
		return nil
	}
	i, ok := slices.BinarySearchFunc(t.fields, name, func(f field, name string) int { return strings.Compare(f.name, name) })
	if !ok {
		return nil
	}
	return &t.fields[i]
}

// under returns the type that a field returns, or nil.
func (t *composite) under(name string) *composite {
	if f := t.field(name); f != nil {
		return f.returns
	}
	return nil
}

// nodes returns the type of the nodes of a Relay connection, and any other type as it is.
func (t *composite) nodes() *composite {
	if strings.HasSuffix(t.name, "Connection") || t.field("pageInfo") != nil {
		for _, node := range []*composite{t.under("edges").under("node"), t.under("nodes")} {
			if node != nil {
				return node
			}
		}
	}
	return t
}

var kinds = map[ast.Operation]Kind{ast.Query: Query, ast.Mutation: Mutation, ast.Subscription: Subscription}

// ParseSchema reads SDL, or the JSON answer to an introspection query.
// It asks for correct syntax and a query type, but not for a valid schema.
func ParseSchema(text []byte) (*Schema, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	parse := parseSDL
	if opens(text[skipSpace(text, 0):], '{') {
		parse = parseIntrospection
	}
	doc, err := parse(text)
	if err != nil {
		return nil, err
	}
	s := newSchema(doc)
	if s.roots[Query] == nil {
		return nil, errors.New("the schema has no query type")
	}
	return s, nil
}

func parseSDL(text []byte) (*ast.SchemaDocument, error) {
	doc, err := parser.ParseSchema(&ast.Source{Input: string(text)})
	if e, ok := errors.AsType[*gqlerror.Error](err); ok && len(e.Locations) > 0 {
		return nil, fmt.Errorf("line %d: %s", e.Locations[0].Line, e.Message)
	}
	return doc, err
}

// newSchema merges all definitions and extensions of one name. Of a field that is repeated, the first counts.
func newSchema(doc *ast.SchemaDocument) *Schema {
	s := &Schema{byName: map[string]*composite{}, roots: map[Kind]*composite{}}
	// The parser's names point into the text, which they would keep alive with all its descriptions.
	copies := map[string]string{}
	own := func(name string) string {
		if _, ok := copies[name]; !ok {
			copies[name] = strings.Clone(name)
		}
		return copies[name]
	}

	leaves := map[string]bool{"ID": true, "String": true, "Int": true, "Float": true, "Boolean": true}
	parts := map[string][]*ast.Definition{}
	for _, d := range slices.Concat(doc.Definitions, doc.Extensions) {
		if d.IsLeafType() {
			leaves[d.Name] = true
		} else if d.IsCompositeType() && !strings.HasPrefix(d.Name, "__") {
			parts[d.Name] = append(parts[d.Name], d)
		}
	}
	for i, name := range slices.Sorted(maps.Keys(parts)) {
		t := &composite{name: own(name), index: i, object: parts[name][0].Kind == ast.Object}
		s.types = append(s.types, t)
		s.byName[t.name] = t
	}

	for _, t := range s.types {
		for _, d := range parts[t.name] {
			if t.hint == (annotation{}) {
				t.hint = annotationOf(d.Directives)
			}
			for _, name := range d.Interfaces {
				join(t, s.byName[name])
			}
			for _, name := range d.Types {
				join(s.byName[name], t)
			}
			for _, def := range d.Fields {
				f := field{name: own(def.Name), returns: s.byName[def.Type.Name()], hint: annotationOf(def.Directives)}
				if leaves[def.Type.NamedType] && !slices.ContainsFunc(def.Arguments, required) {
					f.shape = own(def.Type.String())
				}
				t.fields = append(t.fields, f)
			}
		}
		slices.SortStableFunc(t.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
		t.fields = slices.Clone(slices.CompactFunc(t.fields, func(a, b field) bool { return a.name == b.name }))
	}
	for _, t := range s.types {
		if t.object {
			t.possible = []*composite{t}
			slices.SortFunc(t.supers, byIndex)
			t.supers = slices.Compact(t.supers)
			for _, super := range t.supers {
				super.possible = append(super.possible, t)
			}
		}
	}

	if len(doc.Schema) == 0 {
		s.roots[Query], s.roots[Mutation], s.roots[Subscription] = s.byName["Query"], s.byName["Mutation"], s.byName["Subscription"]
	}
	for _, d := range slices.Concat(doc.Schema, doc.SchemaExtension) {
		for _, root := range d.OperationTypes {
			s.roots[kinds[root.Operation]] = s.byName[root.Type]
		}
	}
	s.fingerprint = s.digest()
	return s
}

func required(arg *ast.ArgumentDefinition) bool { return arg.Type.NonNull && arg.DefaultValue == nil }

func byIndex(a, b *composite) int { return a.index - b.index }

func join(object, super *composite) {
	if object != nil && super != nil && object.object && !super.object {
		object.supers = append(object.supers, super)
	}
}

func (s *Schema) digest() string {
	name := func(t *composite) string {
		if t == nil {
			return ""
		}
		return t.name
	}
	b := fmt.Appendln(nil, name(s.roots[Query]), name(s.roots[Mutation]), name(s.roots[Subscription]))
	for _, t := range s.types {
		b = fmt.Appendln(b, t.name, t.object, t.hint, names(t.supers))
		for _, f := range t.fields {
			b = fmt.Appendln(b, "", f.name, f.shape, name(f.returns), f.hint)
		}
	}
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:16])
}

func names(types []*composite) []string {
	var out []string
	for _, t := range types {
		out = append(out, t.name)
	}
	return out
}

// Fingerprint differs for two schemas that could give an operation another analysis.
func (s *Schema) Fingerprint() string { return s.fingerprint }

// TypeNames returns those of the objects, interfaces and unions.
func (s *Schema) TypeNames() []string { return names(s.types) }

// RootFields returns the names of the fields of Query or of Mutation.
func (s *Schema) RootFields(kind Kind) []string {
	var out []string
	if root := s.roots[kind]; root != nil {
		for _, f := range root.fields {
			out = append(out, f.name)
		}
	}
	return out
}
