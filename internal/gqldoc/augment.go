package gqldoc

import (
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// An augmenter words the additions to an operation.
type augmenter struct {
	*walker
	indexes map[aliasKey]int
	byType  map[*composite]string
}

// An aliasKey tells apart selections that may not share a name in the answer: different fields, or one field
// with different types. Where the type is not known, the client's own alias has the same effect.
type aliasKey struct{ field, shape, clientAlias string }

// augment adds at the end of selection sets, where the fewest tokens follow on the same line. It is enough to
// add to the sets of fields, since a fragment's selections end up in one of those or at the root.
func (w *walker) augment() {
	a := augmenter{walker: w, indexes: map[aliasKey]int{}, byType: map[*composite]string{}}
	if w.schemaless || w.op.Unknown {
		spread := map[string]bool{}
		for _, op := range w.doc.Operations {
			a.spareRoot(op.SelectionSet, spread)
		}
	} else {
		clear(w.selectedIDs)
	}
	offsets := slices.AppendSeq(slices.Collect(maps.Keys(w.sets)), maps.Keys(w.selectedIDs))
	if len(offsets) == 0 {
		return
	}
	slices.Sort(offsets)
	in := newInserter(w.doc.text)
	for _, offset := range slices.Compact(offsets) {
		var text strings.Builder
		if t, ok := w.sets[offset]; ok {
			text.WriteString(a.identify(t))
		}
		for _, f := range w.selectedIDs[offset] {
			text.WriteString(" " + a.selection(aliasKey{field: f.Name, clientAlias: f.Alias}))
		}
		if w.hold(text.Len() + insertionSize); w.full() {
			return
		}
		in.insert(offset, text.String())
	}
	w.op.Augmented, w.op.insertions = in.finish()
	w.hold(len(w.doc.text) + stringSize*len(w.op.aliases.fields))
}

// spareRoot leaves out fragments that are also spread at a root, where one more field could run a mutation again
// or make a subscription invalid.
func (a *augmenter) spareRoot(set ast.SelectionSet, spread map[string]bool) {
	delete(a.selectedIDs, a.doc.closing(set))
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.InlineFragment:
			a.spareRoot(s.SelectionSet, spread)
		case *ast.FragmentSpread:
			if f := a.doc.fragments[s.Name]; f != nil && !spread[s.Name] {
				spread[s.Name] = true
				a.spareRoot(f.SelectionSet, spread)
			}
		}
	}
}

func (a *augmenter) selection(key aliasKey) string {
	aliases := &a.op.aliases
	if _, ok := a.indexes[key]; !ok {
		a.indexes[key] = len(aliases.fields)
		aliases.fields = append(aliases.fields, key.field)
	}
	return aliases.selection(a.indexes[key])
}

// identify returns the selections that give the type and the ids of any value of t, which may be nil.
func (a *augmenter) identify(t *composite) string {
	if text, ok := a.byType[t]; ok {
		return text
	}
	text := " " + a.op.aliases.selection(0)
	if t != nil {
		wanting := map[string][]*composite{}
		for _, object := range t.possible {
			for _, f := range a.op.ids.fields(object) {
				wanting[f.name] = append(wanting[f.name], object)
			}
		}
		var ids strings.Builder
		for _, name := range slices.Sorted(maps.Keys(wanting)) {
			for _, on := range cover(t, wanting[name], name) {
				selection := a.selection(aliasKey{field: name, shape: on.field(name).shape})
				if on != t {
					selection = "...on " + on.name + "{" + selection + "}"
				}
				ids.WriteString(" " + selection)
			}
		}
		text += ids.String()
	}
	a.byType[t] = text
	return text
}

// cover returns few types on which to select a field, within t, so that all the objects answer it.
func cover(t *composite, objects []*composite, name string) []*composite {
	has := func(t *composite) bool {
		f := t.field(name)
		return f != nil && f.shape != ""
	}
	if has(t) {
		return []*composite{t}
	}
	var out []*composite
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
			return append(out, objects...)
		}
		out = append(out, best)
		objects = slices.DeleteFunc(objects, func(object *composite) bool { return slices.Contains(object.supers, best) })
	}
}
