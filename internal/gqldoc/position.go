package gqldoc

import (
	"bytes"
	"slices"
)

// A position is a path in an answer at which objects are selections, and not the contents of a JSON scalar.
// It is nil where that is not known, and then only an alias shows what was added.
type position struct {
	// slots are in order of key. A member of no interest has none.
	slots []slot
}

// A slot says what a member is, in any object at a position.
type slot struct {
	key string
	// under is the position of its value, if that has a selection.
	under *position
	// identifies is set if it is the __typename or the id field of its own name, and added if the client did not ask for it.
	identifies, added bool
}

func (p *position) slot(key []byte) slot {
	if p == nil {
		return slot{}
	}
	// This runs for every member of an answer, and among a few keys equality is much cheaper than order.
	slots := p.slots
	for len(slots) > 8 {
		if half := len(slots) / 2; slots[half].key <= string(key) {
			slots = slots[half:]
		} else {
			slots = slots[:half]
		}
	}
	for i := range slots {
		if slots[i].key == string(key) {
			return slots[i]
		}
	}
	return slot{}
}

// mentions reports whether a JSON text may name an addition.
func (o *Operation) mentions(b []byte) bool {
	return o.aliases.within(b) || slices.ContainsFunc(o.unaliased, func(name string) bool {
		return bytes.Contains(b, []byte(`"`+name+`"`)) || bytes.Contains(b, []byte("."+name+`"`))
	})
}

// addedAt reports whether a path, as errors and traces have it, ends at an addition.
func (o *Operation) addedAt(path []byte) bool {
	if o.aliases.within(path) {
		return true
	}
	if opens(path, '"') {
		return o.addedAtDotted(unquoteBytes(path))
	}
	at := slot{under: o.top}
	for step := range items(path) {
		if opens(step.value, '"') {
			at = at.under.slot(unquoteBytes(step.value))
		}
	}
	return at.added
}

// addedAtDotted is addedAt for a path such as products.0.id.
func (o *Operation) addedAtDotted(path []byte) bool {
	at := slot{under: o.top}
	for step := range bytes.SplitSeq(path, []byte(".")) {
		if len(step) > 0 && startsName(step[0]) {
			at = at.under.slot(step)
		}
	}
	return at.added || o.aliases.within(path)
}
