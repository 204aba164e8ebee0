package deep

import (
	"reflect"
	"strings"
)

// Copy returns a value that shares nothing mutable with v, unexported fields
// included. It shares what must keep its identity: errors, functions, channels,
// whatever holds a lock, and the internals of types such as time.Time and netip.Addr.
func Copy[T any](v T) T {
	if shapeOf(reflect.TypeFor[T]()).immutable {
		return v
	}
	return *copyOf(v)
}

func copyOf[T any](v T) *T {
	var c copier
	c.detach(reflect.ValueOf(&v).Elem())
	// A work list, not recursion: a long linked list must not become a deep stack.
	for len(c.pending) > 0 {
		next := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		c.detach(next)
	}
	return &v
}

type copier struct {
	// copies keeps two references to one thing so, which also ends cycles.
	copies  map[reference]reflect.Value
	pending []reflect.Value
}

// detach replaces what v, an addressable shallow copy, refers to.
func (c *copier) detach(v reflect.Value) {
	shape := shapeOf(v.Type())
	if shape.immutable {
		return
	}
	if !v.CanSet() {
		v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, i := range shape.indirect {
			c.detach(v.Field(i))
		}
	case reflect.Array:
		for i := range v.Len() {
			c.detach(v.Index(i))
		}
	case reflect.Interface:
		if !v.IsNil() && !v.Elem().Type().Implements(reflect.TypeFor[error]()) {
			v.Set(c.detached(v.Elem()))
		}
	default:
		if !v.IsNil() {
			v.Set(c.referent(v))
		}
	}
}

func (c *copier) detached(v reflect.Value) reflect.Value {
	if shapeOf(v.Type()).immutable {
		return v
	}
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	c.detach(own)
	return own
}

// referent returns a pointer, slice or map that refers to a copy of what v does.
func (c *copier) referent(v reflect.Value) reflect.Value {
	r := referenceOf(v)
	if known, ok := c.copies[r]; ok {
		return known
	}
	var made reflect.Value
	switch t := v.Type(); t.Kind() {
	case reflect.Pointer:
		made = reflect.New(t.Elem())
		made.Elem().Set(v.Elem())
		c.pending = append(c.pending, made.Elem())
	case reflect.Slice:
		made = reflect.MakeSlice(t, v.Len(), v.Len())
		reflect.Copy(made, v)
		if shapeOf(t.Elem()).immutable {
			return made
		}
		for i := range made.Len() {
			c.pending = append(c.pending, made.Index(i))
		}
	default:
		made = reflect.MakeMapWithSize(t, v.Len())
	}
	if c.copies == nil {
		c.copies = map[reference]reflect.Value{}
	}
	c.copies[r] = made
	if v.Kind() == reflect.Map {
		// Keys are kept: a copy of a pointer would be another key.
		for key, value := range v.Seq2() {
			made.SetMapIndex(key, c.detached(value))
		}
	}
	return made
}

// isImmutable reports whether a plain assignment copies all of t that may be copied. s is t's shape so far.
func isImmutable(t reflect.Type, s *shape) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return keepsIdentity(t.Elem()) || holdsLock(t.Elem())
	case reflect.Array:
		return shapeOf(t.Elem()).immutable
	case reflect.Struct:
		for _, i := range s.indirect {
			if !shapeOf(t.Field(i).Type).immutable {
				return keepsIdentity(t) || s.live
			}
		}
	case reflect.Slice, reflect.Map, reflect.Interface:
		return false
	default:
	}
	return true
}

func keepsIdentity(t reflect.Type) bool {
	switch path := t.PkgPath(); path {
	case "time":
		return t.Name() == "Location"
	case "reflect", "unique", "weak":
		return true
	default:
		return strings.HasPrefix(path, "internal/")
	}
}
