package gqldoc

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
)

// Fragments can give a short document exponentially many positions. Past these bounds all additions are aliased.
const (
	baseSteps     = 4096
	stepsPerToken = 16
	maxPositions  = maxSize / 4
)

// A merger finds what may share a position, and from that which names are safe to rely on or to add.
// It ignores type conditions and directives, as validation does when it compares the shapes of fields.
type merger struct {
	*walker
	needs func(*composite) []need

	// taken has the additions that need an alias, because their name may mean something else somewhere that their set is used.
	taken map[addition]bool
	// confused has the client's id and __typename fields whose key may hold another value.
	confused map[*ast.Field]bool

	// positions are by the sets that merge there, and visits has the latest step at which a merge spread each fragment.
	positions map[string]*position
	visits    map[*fragment]int
	steps     int
	size      int
	failed    bool
}

// An addition is a field in the selection set that closes at an offset.
type addition struct {
	set   int
	field string
}

// merge gives the operation its positions, unless it fails.
func (w *walker) merge(def *ast.OperationDefinition, needs func(*composite) []need) *merger {
	m := &merger{
		walker: w, needs: needs,
		taken: map[addition]bool{}, confused: map[*ast.Field]bool{},
		positions: map[string]*position{}, visits: map[*fragment]int{},
	}
	top := m.position([]ast.SelectionSet{def.SelectionSet})
	size := m.size
	// The origin validates the rest of the document too, which may share fragments that are added to.
	for _, other := range w.doc.Operations {
		m.position([]ast.SelectionSet{other.SelectionSet})
	}
	for _, f := range w.doc.Fragments {
		if m.visits[w.doc.fragments[f.Name]] == 0 {
			m.position([]ast.SelectionSet{f.SelectionSet})
		}
	}
	if m.failed = m.failed || size > maxPositions; !m.failed {
		w.op.top = top
		w.hold(size)
	}
	return m
}

// free reports whether a field can be added to a set under its own name.
func (m *merger) free(set int, field string) bool { return !m.failed && !m.taken[addition{set, field}] }

// reliable reports whether a field of the client's has its own value under its own name, wherever its set applies.
func (m *merger) reliable(f *ast.Field) bool {
	return !m.failed && f.Alias == f.Name && len(f.Directives) == 0 && !m.confused[f]
}

func (m *merger) step() bool {
	m.steps++
	m.failed = m.failed || m.steps > baseSteps+stepsPerToken*m.doc.tokens
	return !m.failed
}

func (m *merger) position(sets []ast.SelectionSet) *position {
	var key []byte
	for _, set := range sets {
		key = binary.AppendUvarint(key, uint64(m.doc.closing(set)))
	}
	if p := m.positions[string(key)]; p != nil || !m.step() {
		return p
	}
	p := &position{}
	m.positions[string(key)] = p

	fields, visit := map[string][]*ast.Field{}, m.steps
	for _, set := range sets {
		m.collect(fields, set, visit)
	}
	slots := m.reserve(sets, fields)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if s := (slot{key: key, under: m.under(fields[key]), identifies: m.identifies(key, fields[key])}); s.under != nil || s.identifies {
			slots[key] = s
		}
	}
	p.slots = make([]slot, 0, len(slots))
	for _, key := range slices.Sorted(maps.Keys(slots)) {
		p.slots = append(p.slots, slots[key])
	}
	m.size += positionSize + slotSize*len(slots)
	return p
}

func (m *merger) collect(fields map[string][]*ast.Field, set ast.SelectionSet, visit int) {
	for _, selection := range set {
		if !m.step() {
			return
		}
		switch s := selection.(type) {
		case *ast.Field:
			fields[s.Alias] = append(fields[s.Alias], s)
		case *ast.InlineFragment:
			m.collect(fields, s.SelectionSet, visit)
		case *ast.FragmentSpread:
			// Only the chosen operation is known to have all its fragments.
			if f := m.doc.fragments[s.Name]; f != nil && m.visits[f] != visit {
				m.visits[f] = visit
				m.collect(fields, f.SelectionSet, visit)
			}
		}
	}
}

// reserve returns slots for the additions whose names the client has left free, and on whose shape the sets agree.
func (m *merger) reserve(sets []ast.SelectionSet, fields map[string][]*ast.Field) map[string]slot {
	var additions []addition
	shapes, disputed := map[string]string{}, map[string]bool{}
	for _, set := range sets {
		offset := m.doc.closing(set)
		typed, ok := m.sets[offset]
		if !ok {
			continue
		}
		for _, n := range m.needs(typed.of) {
			if shape, ok := shapes[n.field]; ok && shape != n.shape || fields[n.field] != nil {
				disputed[n.field] = true
			}
			shapes[n.field] = n.shape
			additions = append(additions, addition{offset, n.field})
		}
	}
	slots := map[string]slot{}
	for _, a := range additions {
		if disputed[a.field] {
			m.taken[a] = true
		} else {
			slots[a.field] = slot{key: a.field, identifies: true, added: true}
		}
	}
	return slots
}

// under returns the position of the value that fields with one key share.
func (m *merger) under(fields []*ast.Field) *position {
	var sets []ast.SelectionSet
	for _, f := range fields {
		if len(f.SelectionSet) > 0 && f.Name != typename && !introspects(f) {
			sets = append(sets, f.SelectionSet)
		}
	}
	if len(sets) == 0 {
		return nil
	}
	// A lenient origin may accept a key that is a scalar in some objects and a selection in others.
	m.failed = m.failed || len(sets) < len(fields)
	return m.position(sets)
}

// identifies reports whether a key can only hold the type, or the id field of that name.
func (m *merger) identifies(key string, fields []*ast.Field) bool {
	if key != typename && !m.op.ids.named(key) {
		return false
	}
	if !slices.ContainsFunc(fields, func(f *ast.Field) bool {
		return f.Name != key || len(f.Arguments) > 0 || len(f.SelectionSet) > 0 || slices.ContainsFunc(f.Directives, mayTransform)
	}) {
		return true
	}
	for _, f := range fields {
		m.confused[f] = true
	}
	return false
}

func mayTransform(d *ast.Directive) bool { return d.Name != "skip" && d.Name != "include" }
