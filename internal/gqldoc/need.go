package gqldoc

import (
	"maps"
	"math/big"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
)

// A need is a field that it takes to identify the values of a type.
type need struct {
	field string
	// shape is that of the branches that may go without an alias, since one name in an answer can only have one.
	shape    string
	branches []*branch
}

// A branch is a type on which to select a field, for the sake of some objects.
type branch struct {
	on      *composite
	shape   string
	objects []*composite
	used    bool
}

// needs returns __typename and the id fields of any value of t, which may be nil.
func (a *augmenter) needs(t *composite) []need {
	if needs, ok := a.byType[t]; ok {
		return needs
	}
	needs := []need{{field: typename, branches: []*branch{{on: t}}}}
	wanting := map[string][]*composite{}
	if t != nil {
		for _, object := range t.possible {
			for _, f := range a.op.ids.fields(object) {
				wanting[f.name] = append(wanting[f.name], object)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanting)) {
		n, served := need{field: name, branches: cover(t, wanting[name], name)}, map[string]int{}
		for _, b := range n.branches {
			b.shape = b.on.field(name).shape
			if served[b.shape] += len(b.objects); served[b.shape] > served[n.shape] {
				n.shape = b.shape
			}
		}
		needs = append(needs, n)
	}
	a.byType[t] = needs
	return needs
}

// cover returns few types on which to select a field, within t, so that all the objects answer it.
func cover(t *composite, objects []*composite, name string) []*branch {
	has := func(t *composite) bool {
		f := t.field(name)
		return f != nil && f.shape != ""
	}
	if has(t) {
		return []*branch{{on: t, objects: objects}}
	}
	var out []*branch
	for {
		counts := map[*composite]int{}
		var best *composite
		for _, object := range objects {
			for _, super := range object.supers {
				if has(super) {
					if counts[super]++; counts[super] > max(counts[best], 1) {
						best = super
					}
				}
			}
		}
		if best == nil {
			for i, object := range objects {
				out = append(out, &branch{on: object, objects: objects[i : i+1]})
			}
			return out
		}
		b := &branch{on: best}
		var rest []*composite
		for _, object := range objects {
			if slices.Contains(object.supers, best) {
				b.objects = append(b.objects, object)
			} else {
				rest = append(rest, object)
			}
		}
		out, objects = append(out, b), rest
	}
}

type fragmentField struct{ fragment, field string }

// given returns a bit for each object type of which the client's selection, on t, is certain to give a field.
// It is -1, which has every bit, if that holds even for types that the schema lacks.
func (a *augmenter) given(set ast.SelectionSet, t *composite, field string) *big.Int {
	types := new(big.Int)
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if s.Name == field && a.merged.reliable(s) {
				return types.SetInt64(-1)
			}
		case *ast.InlineFragment:
			if len(s.Directives) > 0 {
				continue
			}
			if s.TypeCondition == "" {
				types.Or(types, a.given(s.SelectionSet, t, field))
			} else if on := a.schema.byName[s.TypeCondition]; on != nil {
				types.Or(types, a.narrow(a.given(s.SelectionSet, on, field), on, t))
			}
		case *ast.FragmentSpread:
			f, key := a.doc.fragments[s.Name], fragmentField{s.Name, field}
			if on := a.schema.byName[f.TypeCondition]; on != nil && len(s.Directives)+len(f.Directives) == 0 {
				if a.byFragment[key] == nil {
					a.byFragment[key] = a.given(f.SelectionSet, on, field)
				}
				types.Or(types, a.narrow(a.byFragment[key], on, t))
			}
		}
	}
	return types
}

// narrow leaves the types to which a fragment on one type applies, in a selection on another.
func (a *augmenter) narrow(types *big.Int, on, within *composite) *big.Int {
	if on == within || within != nil && slices.Contains(within.supers, on) {
		return types
	}
	if a.possible[on] == nil {
		a.possible[on] = new(big.Int)
		for _, object := range on.possible {
			a.possible[on].SetBit(a.possible[on], object.index, 1)
		}
	}
	return new(big.Int).And(types, a.possible[on])
}

// met reports whether nothing has to be added for a branch. That of __typename lists no objects, as it is for any.
func (b *branch) met(given *big.Int) bool {
	return given.Sign() < 0 ||
		len(b.objects) > 0 && !slices.ContainsFunc(b.objects, func(object *composite) bool { return given.Bit(object.index) == 0 })
}
