// Package nametable looks up header names. A request has some twenty, and a map
// would hash the whole of each, which shows in the time of a hit.
package nametable

// A Table maps a fixed set of names to values.
type Table[V any] struct {
	// slots has one more than an index in entries, or zero. It is small enough to stay in the processor's cache.
	slots   [1024]uint8
	entries []entry[V]
}

type entry[V any] struct {
	name  string
	value V
}

// New returns a table of at most 255 names, none of them empty.
func New[V any](values map[string]V) *Table[V] {
	if len(values) > 255 {
		panic("nametable: too many names")
	}
	t := new(Table[V])
	for name, value := range values {
		i := t.slot(name)
		for t.slots[i] != 0 {
			i = (i + 1) % uint(len(t.slots))
		}
		t.entries = append(t.entries, entry[V]{name, value})
		t.slots[i] = uint8(len(t.entries))
	}
	return t
}

func (t *Table[V]) slot(name string) uint {
	n := len(name)
	return (uint(n)*331 + uint(name[0])*73 + uint(name[n/2])*19 + uint(name[n-1])) % uint(len(t.slots))
}

// Get returns a name's value, or the zero value.
func (t *Table[V]) Get(name string) (value V) {
	if name == "" {
		return value
	}
	for i := t.slot(name); t.slots[i] != 0; i = (i + 1) % uint(len(t.slots)) {
		if e := &t.entries[t.slots[i]-1]; e.name == name {
			return e.value
		}
	}
	return value
}
