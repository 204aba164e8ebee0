package deep

import (
	"context"
	"reflect"
	"sync"
	"time"
)

// A shape is what a walk needs to know about a type.
type shape struct {
	flat  bool // refers to nothing that belongs to the value, and has no Sizer in it
	sized bool // it, or a pointer to it, implements Sizer
	// live is a struct that holds a lock or an atomic. Other goroutines may be
	// changing it, and reading a map meanwhile would crash the process.
	live      bool
	immutable bool    // needs no copy
	indirect  []field // the fields that are not flat
}

type field struct {
	index int
	*shape
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	// A pointer or an interface is not asked itself: it may be nil, or one of many to the same thing.
	s := &shape{sized: reflect.PointerTo(t).Implements(reflect.TypeFor[Sizer]())}
	switch t.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
	case reflect.Interface:
		// An API client's error often holds its request, whose context is the application's.
		s.flat = t == reflect.TypeFor[context.Context]()
	case reflect.Pointer:
		s.flat = t == reflect.TypeFor[*time.Location]()
	case reflect.Array:
		s.flat = shapeOf(t.Elem()).flat
	case reflect.Struct:
		s.live = holdsLock(t)
		for i := range t.NumField() {
			if f := shapeOf(t.Field(i).Type); !f.flat {
				s.indirect = append(s.indirect, field{i, f})
			}
		}
		s.flat = len(s.indirect) == 0
	default:
		s.flat = true
	}
	s.flat = s.flat && !s.sized
	s.immutable = isImmutable(t, s)
	shapes.Store(t, s)
	return s
}

// holdsLock reports whether t is a struct with a lock that may guard its other fields.
func holdsLock(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		// An empty field with a lock's type is a marker, there only for go vet.
		if synchronises(field.Type) || (field.Anonymous && field.Type.Size() > 0 && holdsLock(field.Type)) {
			return true
		}
	}
	return synchronises(t)
}

func synchronises(t reflect.Type) bool {
	if t.Size() > 0 && reflect.PointerTo(t).Implements(reflect.TypeFor[sync.Locker]()) {
		return true
	}
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic"
}

// containsLock reports whether a copy of t's own bytes would have a lock of its own.
func containsLock(t reflect.Type) bool {
	switch {
	case t.Size() == 0:
	case t.Kind() == reflect.Array:
		return containsLock(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if field.Type.Size() > 0 && (synchronises(field.Type) || containsLock(field.Type)) {
				return true
			}
		}
		return synchronises(t)
	}
	return false
}

// unrestricted lifts reflection's ban on using an unexported field, if v has an address.
func unrestricted(v reflect.Value) reflect.Value {
	if v.CanInterface() || !v.CanAddr() {
		return v
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

// addressable returns v, or a shallow copy of it that has an address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	return own
}
