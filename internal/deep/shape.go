package deep

import (
	"reflect"
	"sync"
	"time"
)

// A shape is what a walk needs to know about a type.
type shape struct {
	flat  bool // refers to nothing that belongs to the value
	sized bool // implements Sizer
	// live is a struct that holds a lock or an atomic. Other goroutines may be
	// changing it, and reading a map meanwhile would crash the process.
	live      bool
	immutable bool  // needs no copy
	indirect  []int // the fields that are not flat
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{sized: t.Implements(reflect.TypeFor[Sizer]())}
	switch t.Kind() {
	case reflect.String, reflect.Slice, reflect.Map, reflect.Interface:
	case reflect.Pointer:
		s.flat = t == reflect.TypeFor[*time.Location]()
	case reflect.Array:
		s.flat = shapeOf(t.Elem()).flat
	case reflect.Struct:
		s.live = holdsLock(t)
		for i := range t.NumField() {
			if f := shapeOf(t.Field(i).Type); !f.flat || f.sized {
				s.indirect = append(s.indirect, i)
			}
		}
		s.flat = len(s.indirect) == 0
	default:
		s.flat = true
	}
	s.immutable = isImmutable(t, s)
	shapes.Store(t, s)
	return s
}

func holdsLock(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if synchronises(field.Type) {
			return true
		}
	}
	return synchronises(t)
}

func synchronises(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic"
}
