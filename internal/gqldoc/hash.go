package gqldoc

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// An encoder writes a document with a length before every text and list, so that no two trees come out alike.
// Nothing is merged or dropped, since a repeated argument or an unused fragment makes a document invalid.
type encoder struct {
	b []byte
	// literals are the strings that are not yet written. They count as they are spelt, because servers
	// disagree about which escapes are valid and what they mean.
	literals map[int]string
}

// hash uses up d.literals.
func (d *document) hash(chosen *ast.OperationDefinition) [32]byte {
	e := encoder{b: make([]byte, 0, len(d.text)), literals: d.literals}
	e.text(chosen.Name)
	for op := range sorted(&e, d.Operations, func(op *ast.OperationDefinition) string { return op.Name }) {
		e.text(string(op.Operation), op.Description)
		e.variables(op.VariableDefinitions)
		e.directives(op.Directives)
		e.selections(op.SelectionSet)
	}
	for f := range sorted(&e, d.Fragments, func(f *ast.FragmentDefinition) string { return f.Name }) {
		e.text(f.TypeCondition, f.Description)
		e.variables(f.VariableDefinition)
		e.directives(f.Directives)
		e.selections(f.SelectionSet)
	}
	// What is left are descriptions. Older servers refuse them, even empty ones.
	e.text(slices.Sorted(maps.Values(e.literals))...)
	return sha256.Sum256(e.b)
}

// sorted ranges over a list whose order does not count, and writes its length and each name.
func sorted[T any](e *encoder, list []T, name func(T) string) func(func(T) bool) {
	return func(yield func(T) bool) {
		e.number(len(list))
		if len(list) > 1 {
			list = slices.Clone(list)
			slices.SortStableFunc(list, func(a, b T) int { return strings.Compare(name(a), name(b)) })
		}
		for _, v := range list {
			if e.text(name(v)); !yield(v) {
				return
			}
		}
	}
}

func (e *encoder) number(n int) { e.b = binary.AppendUvarint(e.b, uint64(n)) }

func (e *encoder) text(texts ...string) {
	for _, s := range texts {
		e.number(len(s))
		e.b = append(e.b, s...)
	}
}

func (e *encoder) variables(list ast.VariableDefinitionList) {
	for v := range sorted(e, list, func(v *ast.VariableDefinition) string { return v.Variable }) {
		e.text(v.Type.String(), v.Description)
		e.value(v.DefaultValue)
		e.directives(v.Directives)
	}
}

func (e *encoder) directives(list ast.DirectiveList) {
	e.number(len(list))
	for _, d := range list {
		e.text(d.Name)
		e.arguments(d.Arguments)
	}
}

func (e *encoder) arguments(list ast.ArgumentList) {
	for arg := range sorted(e, list, func(arg *ast.Argument) string { return arg.Name }) {
		e.value(arg.Value)
	}
}

func (e *encoder) value(v *ast.Value) {
	if v == nil {
		e.number(0)
		return
	}
	e.number(1 + int(v.Kind))
	if v.Kind == ast.StringValue || v.Kind == ast.BlockValue {
		e.text(e.literals[v.Position.Start])
		delete(e.literals, v.Position.Start)
		return
	}
	e.text(v.Raw)
	e.number(len(v.Children))
	for _, child := range v.Children {
		e.text(child.Name)
		e.value(child.Value)
	}
}

func (e *encoder) selections(set ast.SelectionSet) {
	e.number(len(set))
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			e.text("f", s.Alias, s.Name)
			e.arguments(s.Arguments)
			e.directives(s.Directives)
			e.selections(s.SelectionSet)
		case *ast.InlineFragment:
			e.text("i", s.TypeCondition)
			e.directives(s.Directives)
			e.selections(s.SelectionSet)
		case *ast.FragmentSpread:
			e.text("s", s.Name)
			e.directives(s.Directives)
		}
	}
}
