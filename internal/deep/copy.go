package deep

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Copy returns a value that shares nothing mutable with v, unexported fields
// included. It shares what must keep its identity: errors, functions, channels,
// whatever holds a lock, and the internals of types such as time.Time and netip.Addr.
//
// What is shared inside v is shared inside the copy, except by two slices that only partly overlap.
func Copy[T any](v T) T {
	shape := shapeOf(reflect.TypeFor[T]())
	if shape.immutable {
		return v
	}
	own := new(T)
	*own = v
	var c copier
	c.run(reflect.ValueOf(own).Elem(), shape)
	// That a pointer leads into the middle of something else shows only once all have been seen.
	if owners := c.findOwners(); owners != nil {
		*own, c = v, copier{owners: owners}
		c.run(reflect.ValueOf(own).Elem(), shape)
	}
	return *own
}

type copier struct {
	// copies keeps two references to one thing so, which also ends cycles.
	copies map[reference]reflect.Value
	// regions is the memory that has been copied, and owners says which of it lies inside other regions.
	regions []region
	owners  map[reference]reference
	// A work list, not recursion: a long linked list must not become a deep stack.
	pending []task
}

// A task detaches value, or, if it has no shape, puts value into an interface or a
// map. Those take a copy, so that waits in the list beneath the tasks that finish the value.
type task struct {
	value, into, key reflect.Value
	shape            *shape
}

type region struct {
	reference
	size uintptr
}

func (c *copier) run(v reflect.Value, shape *shape) {
	c.detach(v, shape)
	for len(c.pending) > 0 {
		next := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		switch {
		case next.shape != nil:
			c.detach(next.value, next.shape)
		case next.key.IsValid():
			next.into.SetMapIndex(next.key, next.value)
		default:
			next.into.Set(next.value)
		}
	}
}

func (c *copier) later(v reflect.Value, shape *shape) {
	if !shape.immutable {
		c.pending = append(c.pending, task{value: v, shape: shape})
	}
}

// detach replaces what v, an addressable shallow copy, refers to.
func (c *copier) detach(v reflect.Value, shape *shape) {
	if shape.immutable {
		return
	}
	switch v = unrestricted(v); v.Kind() {
	case reflect.Struct:
		for _, f := range shape.indirect {
			c.detach(v.Field(f.index), f.shape)
		}
	case reflect.Array:
		elements := shapeOf(v.Type().Elem())
		for i := range v.Len() {
			c.detach(v.Index(i), elements)
		}
	case reflect.Interface:
		if v.IsNil() {
			return
		}
		if held := shapeOf(v.Elem().Type()); !held.immutable && !v.Elem().Type().Implements(reflect.TypeFor[error]()) {
			own := addressable(v.Elem())
			c.pending = append(c.pending, task{value: own, into: v})
			c.later(own, held)
		}
	default:
		if !v.IsNil() {
			v.Set(c.referent(v))
		}
	}
}

// referent returns a pointer, slice or map that refers to a copy of what v does.
func (c *copier) referent(v reflect.Value) reflect.Value {
	r, t := referenceOf(v), v.Type()
	if known, ok := c.copies[r]; ok {
		return known
	}
	if owner, ok := c.owners[r]; ok {
		whole := c.referent(owner.at(owner.address))
		return r.at(unsafe.Add(whole.UnsafePointer(), uintptr(r.address)-uintptr(owner.address)))
	}
	var made reflect.Value
	var size uintptr
	switch elements := shapeOf(t.Elem()); t.Kind() {
	case reflect.Pointer:
		made, size = reflect.New(t.Elem()), t.Elem().Size()
		made.Elem().Set(v.Elem())
		c.later(made.Elem(), elements)
	case reflect.Slice:
		made, size = reflect.MakeSlice(t, v.Len(), v.Len()), uintptr(v.Len())*t.Elem().Size()
		reflect.Copy(made, v)
		for i := 0; !elements.immutable && i < made.Len(); i++ {
			c.later(made.Index(i), elements)
		}
	default:
		made = reflect.MakeMapWithSize(t, v.Len())
		c.fill(made, v, elements)
	}
	if c.copies == nil {
		c.copies = map[reference]reflect.Value{}
	}
	c.copies[r] = made
	if size > 0 {
		c.regions = append(c.regions, region{r, size})
	}
	return made
}

// fill copies the keys too, so that a pointer found elsewhere in the copy is still a key of its map.
func (c *copier) fill(made, v reflect.Value, values *shape) {
	keys := shapeOf(v.Type().Key())
	for entries := v.MapRange(); entries.Next(); {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		key.SetIterKey(entries)
		value.SetIterValue(entries)
		if keys.immutable && values.immutable {
			made.SetMapIndex(key, value)
			continue
		}
		c.pending = append(c.pending, task{value: value, into: made, key: key})
		c.later(key, keys)
		c.later(value, values)
	}
}

// at returns a pointer or slice like r that refers to address.
func (r reference) at(address unsafe.Pointer) reflect.Value {
	if r.typ.Kind() == reflect.Slice {
		return reflect.SliceAt(r.typ.Elem(), address, r.length).Convert(r.typ)
	}
	return reflect.NewAt(r.typ.Elem(), address).Convert(r.typ)
}

// findOwners maps each region that lies inside another to the outermost one. It returns nil if there is none.
func (c *copier) findOwners() (owners map[reference]reference) {
	slices.SortFunc(c.regions, func(a, b region) int {
		return cmp.Or(cmp.Compare(uintptr(a.address), uintptr(b.address)), cmp.Compare(b.size, a.size))
	})
	var outer region
	for _, r := range c.regions {
		if uintptr(r.address)+r.size > uintptr(outer.address)+outer.size {
			outer = r
			continue
		}
		if owners == nil {
			owners = map[reference]reference{}
		}
		owners[r.reference] = outer.reference
	}
	return owners
}

// isImmutable reports whether a plain assignment copies all of t that may be copied. s is t's shape so far.
func isImmutable(t reflect.Type, s *shape) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return keepsIdentity(t.Elem()) || holdsLock(t.Elem()) || containsLock(t.Elem())
	case reflect.Slice:
		// A second lock would not keep anyone from what the first one guards.
		return containsLock(t.Elem())
	case reflect.Array:
		return shapeOf(t.Elem()).immutable
	case reflect.Struct:
		for _, f := range s.indirect {
			if !f.immutable {
				return keepsIdentity(t) || s.live
			}
		}
	case reflect.Map, reflect.Interface:
		return false
	default:
	}
	return true
}

func keepsIdentity(t reflect.Type) bool {
	switch path := t.PkgPath(); path {
	case "time":
		return t.Name() == "Location" || t.Name() == "Timer" || t.Name() == "Ticker"
	case "reflect", "unique", "weak":
		return true
	default:
		return strings.HasPrefix(path, "internal/")
	}
}
