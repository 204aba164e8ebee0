// Package deep walks arbitrary Go values.
package deep

import (
	"reflect"
	"unsafe"
)

// Sizer is a value that knows its own size, and is not walked.
type Sizer interface{ CacheSize() int }

// Size estimates the heap memory that *p keeps alive, including itself.
func Size[T any](p *T) int64 {
	own := allocated(unsafe.Sizeof(*p))
	if v, ok := any(p).(*string); ok {
		return own + allocated(uintptr(len(*v)))
	}
	var s sizer
	s.add(reflect.ValueOf(p).Elem())
	// A work list, not recursion: a long linked list must not become a deep stack.
	for len(s.pending) > 0 {
		next := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		s.add(next)
	}
	return own + s.total
}

// allocated allows for the allocator's size classes.
func allocated(n uintptr) int64 { return int64((n + n/16 + 7) &^ 7) }

type sizer struct {
	total   int64
	seen    map[reference]struct{}
	pending []reflect.Value
}

// A reference identifies what a pointer, map or slice refers to.
type reference struct {
	address unsafe.Pointer
	typ     reflect.Type
	length  int
}

func referenceOf(v reflect.Value) reference {
	r := reference{address: v.UnsafePointer(), typ: v.Type()}
	if v.Kind() == reflect.Slice {
		r.length = v.Len()
	}
	return r
}

func (s *sizer) firstVisit(v reflect.Value) bool {
	r := referenceOf(v)
	if _, seen := s.seen[r]; seen || r.address == nil {
		return false
	}
	if s.seen == nil {
		s.seen = map[reference]struct{}{}
	}
	s.seen[r] = struct{}{}
	return true
}

// add counts what v refers to. Its own bytes were counted with whatever holds it.
func (s *sizer) add(v reflect.Value) {
	shape := shapeOf(v.Type())
	if shape.sized && v.CanInterface() && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		if sized, ok := reflect.TypeAssert[Sizer](v); ok {
			s.total += max(0, int64(sized.CacheSize()))
			return
		}
	}
	if shape.flat || shape.live {
		return
	}
	switch v.Kind() {
	case reflect.String:
		s.total += allocated(uintptr(v.Len()))
	case reflect.Pointer:
		if s.firstVisit(v) {
			s.total += allocated(v.Type().Elem().Size())
			s.pending = append(s.pending, v.Elem())
		}
	case reflect.Interface:
		if !v.IsNil() {
			s.total += allocated(v.Elem().Type().Size())
			s.pending = append(s.pending, v.Elem())
		}
	case reflect.Slice:
		if shapeOf(v.Type().Elem()).flat || s.firstVisit(v) {
			s.total += allocated(uintptr(v.Cap()) * v.Type().Elem().Size())
			s.addElements(v)
		}
	case reflect.Array:
		s.addElements(v)
	case reflect.Map:
		if s.firstVisit(v) {
			s.addMap(v)
		}
	case reflect.Struct:
		for _, i := range shape.indirect {
			s.add(v.Field(i))
		}
	default:
	}
}

func (s *sizer) addElements(v reflect.Value) {
	if shape := shapeOf(v.Type().Elem()); shape.flat && !shape.sized {
		return
	}
	for i := range v.Len() {
		s.add(v.Index(i))
	}
}

func (s *sizer) addMap(v reflect.Value) {
	const header, smallestTable = 48, 8
	t := v.Type()
	slots := max(smallestTable, v.Len()*3/2)
	s.total += header + allocated(uintptr(slots)*(t.Key().Size()+t.Elem().Size()+1))
	if shapeOf(t.Key()).flat && shapeOf(t.Elem()).flat {
		return
	}
	for key, value := range v.Seq2() {
		s.add(key)
		s.add(value)
	}
}
