package gqldoc

import (
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// An augmenter words the additions to an operation.
type augmenter struct {
	*walker
	merged     *merger
	indexes    map[aliasKey]int
	byType     map[*composite][]need
	byFragment map[fragmentField]*big.Int
	possible   map[*composite]*big.Int
}

// An aliasKey tells apart selections that may not share a name in the answer: different fields, or one field
// with different types. Where the type is not known, the client's own alias has the same effect.
type aliasKey struct{ field, shape, clientAlias string }

// augment adds at the end of selection sets, where the fewest tokens follow on the same line. It is enough to
// add to the sets of fields, since a fragment's selections end up in one of those or at the root.
//
// Origins limit aliases, so one is used only where the field's own name is not safe.
func (w *walker) augment(def *ast.OperationDefinition) {
	a := augmenter{
		walker: w, indexes: map[aliasKey]int{{field: typename}: 0},
		byType: map[*composite][]need{}, byFragment: map[fragmentField]*big.Int{}, possible: map[*composite]*big.Int{},
	}
	a.merged = w.merge(def, a.needs)
	if w.schemaless || w.op.Unknown {
		spread := map[string]bool{}
		for _, op := range w.doc.Operations {
			a.spareRoot(op.SelectionSet, spread)
		}
	} else {
		clear(w.selectedIDs)
	}
	offsets := slices.AppendSeq(slices.Collect(maps.Keys(w.sets)), maps.Keys(w.selectedIDs))
	slices.Sort(offsets)
	in := newInserter(w.doc.text)
	for _, offset := range slices.Compact(offsets) {
		var text strings.Builder
		if set, ok := w.sets[offset]; ok {
			text.WriteString(a.identify(offset, set))
		}
		for _, f := range w.selectedIDs[offset] {
			if !a.merged.reliable(f) {
				text.WriteString(" " + a.selection(aliasKey{field: f.Name, clientAlias: f.Alias}))
			}
		}
		if text.Len() == 0 {
			continue
		}
		if w.hold(text.Len() + insertionSize); w.full() {
			return
		}
		in.insert(offset, text.String())
	}
	if len(in.insertions) == 0 {
		return
	}
	w.op.Augmented, w.op.insertions = in.finish()
	w.hold(len(w.doc.text) + stringSize*(len(w.op.aliases.fields)+len(w.op.unaliased)))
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

// identify returns what a set lacks to give the type and the ids of its values.
func (a *augmenter) identify(offset int, set typedSet) string {
	var text strings.Builder
	for _, n := range a.needs(set.of) {
		given := a.given(set.selections, set.of, n.field)
		for _, b := range n.branches {
			if b.met(given) {
				continue
			}
			a.expect(n.field, b)
			selection := n.field
			if b.shape != n.shape || !a.merged.free(offset, n.field) {
				selection = a.selection(aliasKey{field: n.field, shape: b.shape})
			} else if !slices.Contains(a.op.unaliased, n.field) {
				a.op.unaliased = append(a.op.unaliased, n.field)
			}
			if b.on != set.of {
				selection = "...on " + b.on.name + "{" + selection + "}"
			}
			text.WriteString(" " + selection)
		}
	}
	return text.String()
}

// expect notes an id that is added, whose absence shows an answer to be to the client's own document.
func (a *augmenter) expect(field string, b *branch) {
	if b.used {
		return
	}
	b.used = true
	for _, object := range b.objects {
		if !slices.Contains(a.op.expected[object.name], field) {
			a.op.expected[object.name] = append(a.op.expected[object.name], field)
			a.hold(expectedSize)
		}
	}
}
