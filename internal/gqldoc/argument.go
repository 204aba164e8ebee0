package gqldoc

import (
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// A value is an argument or a part of one, in a fraction of the memory that its syntax tree takes.
type value struct {
	name, text string
	kind       ast.ValueKind
	children   []value
	// fallback is a variable's default.
	fallback *value
}

func (w *walker) value(name string, v *ast.Value) value {
	out := value{name: name, text: v.Raw, kind: v.Kind}
	if v.Kind == ast.Variable {
		out.fallback = w.defaults[v.Raw]
	}
	for _, child := range v.Children {
		out.children = append(out.children, w.value(child.Name, child.Value))
	}
	w.hold(valueSize)
	return out
}

// Variables are those of one request. Each part of them is read once, however many fields use it.
type Variables struct {
	byName  map[string][]byte
	scalars map[[2]string][]string // by name and path
}

// ReadVariables takes variables that cannot be read for none.
func ReadVariables(object []byte) *Variables {
	v := &Variables{byName: map[string][]byte{}, scalars: map[[2]string][]string{}}
	object, _ = AppendCanonical(nil, object) // what is left is safe to range over
	for it := range items(object) {
		v.byName[it.name] = it.value
	}
	return v
}

func (v *Variables) at(name string, path []string) (scalars []string, given bool) {
	key := [2]string{name, strings.Join(path, ".")}
	if scalars, given = v.scalars[key]; !given && v.byName[name] != nil {
		scalars, given = appendScalars(nil, v.byName[name], path), true
		v.scalars[key] = scalars
	}
	return scalars, given
}

// Argument returns the strings and numbers at a path, such as input.id, in the field's arguments.
// A list gives each of its items, and an enum value its name.
func (r *Root) Argument(path string, variables *Variables) []string {
	s := search{variables: variables, used: map[variableUse]bool{}}
	s.visit(&value{kind: ast.ObjectValue, children: r.arguments}, strings.Split(path, "."))
	return s.found
}

type search struct {
	variables *Variables
	// used keeps a long list that is named many times from being given as often.
	used  map[variableUse]bool
	found []string
}

type variableUse struct {
	name      string
	stepsLeft int
}

func (s *search) visit(v *value, path []string) {
	switch v.kind {
	case ast.Variable:
		use := variableUse{v.text, len(path)}
		if s.used[use] {
			return
		}
		s.used[use] = true
		if scalars, given := s.variables.at(v.text, path); given {
			s.found = append(s.found, scalars...)
		} else if v.fallback != nil {
			s.visit(v.fallback, path)
		}
	case ast.ListValue:
		for _, child := range v.children {
			s.visit(&child, path)
		}
	case ast.ObjectValue:
		for _, child := range v.children {
			if len(path) > 0 && child.name == path[0] {
				s.visit(&child, path[1:])
			}
		}
	case ast.IntValue, ast.FloatValue, ast.StringValue, ast.BlockValue, ast.EnumValue:
		if len(path) == 0 {
			s.found = append(s.found, v.text)
		}
	}
}

// appendScalars appends the strings and numbers at a path in valid JSON.
func appendScalars(out []string, json []byte, path []string) []string {
	switch {
	case opens(json, '['):
		for it := range items(json) {
			out = appendScalars(out, it.value, path)
		}
	case len(path) > 0:
		return appendScalars(out, member(json, path[0]), path[1:])
	default:
		if text, ok := scalarText(json); ok {
			out = append(out, text)
		}
	}
	return out
}
