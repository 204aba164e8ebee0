// Package deep walks arbitrary Go values.
package deep

import (
	"math/bits"
	"reflect"
	"unsafe"
)

// Sizer is a value that knows its own size, and is not walked.
type Sizer interface{ CacheSize() int }

// Size estimates the heap memory that *p keeps alive, including itself. It cannot
// look inside a struct that holds a lock, which therefore should be a Sizer.
func Size[T any](p *T) int64 {
	own := allocated(unsafe.Sizeof(*p))
	if v, ok := any(p).(*string); ok {
		return own + allocated(uintptr(len(*v)))
	}
	var s sizer
	s.visit(reflect.ValueOf(p).Elem(), shapeOf(reflect.TypeFor[T]()))
	for len(s.pending) > 0 {
		next := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		s.visit(next, shapeOf(next.Type()))
	}
	return own + s.total
}

// allocated allows for the allocator's size classes.
func allocated(n uintptr) int64 { return int64((n + n/16 + 7) &^ 7) }

type sizer struct {
	total int64
	// Most values have few references, and a map would cost more than the walk.
	few  [8]reference
	used int
	seen map[reference]struct{}
	// These hold the bytes counted so far for each large array, by where it ends.
	fewBuffers [4]struct{ end, counted uintptr }
	buffers    map[uintptr]uintptr

	// What lies deeper than maxDepth waits in pending: a long list must not become a deep stack.
	depth   int
	pending []reflect.Value
}

const maxDepth = 100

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
	for i := range s.used {
		if s.few[i].address == r.address && s.few[i] == r {
			return false
		}
	}
	if s.used < len(s.few) {
		s.few[s.used] = r
		s.used++
		return true
	}
	if s.seen == nil {
		s.seen = map[reference]struct{}{}
	}
	before := len(s.seen)
	s.seen[r] = struct{}{}
	return len(s.seen) > before
}

// visit counts what v refers to. Its own bytes were counted with whatever holds it.
func (s *sizer) visit(v reflect.Value, shape *shape) {
	switch {
	case shape.flat:
	case v.Kind() == reflect.String && !shape.sized:
		s.addBuffer(v.UnsafePointer(), uintptr(v.Len()))
	case s.depth == maxDepth:
		s.pending = append(s.pending, v)
	case shape.sized && s.ask(v):
	case shape.live:
		s.addGuarded(v, shape)
	default:
		s.depth++
		s.add(v, shape)
		s.depth--
	}
}

// ask reports whether v told its size. A method promoted from a nil pointer cannot.
func (s *sizer) ask(v reflect.Value) (told bool) {
	if v = unrestricted(v); !v.CanInterface() {
		return false
	}
	defer func() { _ = recover() }()
	// The bound keeps a wild answer from overflowing the total.
	s.total += min(max(0, int64(addressable(v).Addr().Interface().(Sizer).CacheSize())), 1<<40)
	return true
}

func (s *sizer) add(v reflect.Value, shape *shape) {
	switch v.Kind() {
	case reflect.String:
		s.addBuffer(v.UnsafePointer(), uintptr(v.Len()))
	case reflect.Pointer:
		if !v.IsNil() && s.firstVisit(v) {
			s.addBoxed(v.Elem())
		}
	case reflect.Interface:
		if !v.IsNil() {
			s.addBoxed(unrestricted(v).Elem())
		}
	case reflect.Slice:
		elem := v.Type().Elem()
		of := shapeOf(elem)
		// Remembering a slice costs more than counting a few strings twice.
		if cheap := of.flat || (elem.Kind() == reflect.String && v.Len() <= 8); v.Cap() > 0 && (cheap || s.firstVisit(v)) {
			s.addBuffer(v.UnsafePointer(), uintptr(v.Cap())*elem.Size())
			s.addElements(v, of)
		}
	case reflect.Array:
		s.addElements(v, shapeOf(v.Type().Elem()))
	case reflect.Map:
		if !v.IsNil() && s.firstVisit(v) {
			s.addMap(unrestricted(v))
		}
	case reflect.Struct:
		for _, f := range shape.indirect {
			s.visit(v.Field(f.index), f.shape)
		}
	default:
	}
}

// addGuarded counts the strings and slices of a struct that another goroutine may
// be changing. It reads only their lengths, which cannot crash, and follows no pointer.
func (s *sizer) addGuarded(v reflect.Value, shape *shape) {
	if !v.CanAddr() {
		if !v.CanInterface() {
			return
		}
		v = addressable(v) // it lies in an interface or a map, as a copy that nobody changes
	}
	for _, f := range shape.indirect {
		switch field := v.Field(f.index); field.Kind() {
		case reflect.String:
			s.total += allocated(racyWord(field.Addr().UnsafePointer(), 1))
		case reflect.Slice:
			s.total += allocated(racyWord(field.Addr().UnsafePointer(), 2) * field.Type().Elem().Size())
		case reflect.Struct:
			s.addGuarded(field, f.shape)
		default:
		}
	}
}

// racyWord reads a word of a string's or a slice's header. An old value is as good as a new one.
//
//go:norace
//go:noinline
func racyWord(header unsafe.Pointer, index int) uintptr {
	return *(*uintptr)(unsafe.Add(header, index*int(unsafe.Sizeof(uintptr(0)))))
}

func (s *sizer) addBoxed(v reflect.Value) {
	s.total += allocated(v.Type().Size())
	s.visit(v, shapeOf(v.Type()))
}

// addBuffer counts a large array once, however many strings or slices share it.
// The capacity of every slice of an array ends at the same place.
func (s *sizer) addBuffer(start unsafe.Pointer, size uintptr) {
	const large = 256
	if size >= large {
		counted := s.countBuffer(uintptr(start)+size, size)
		if size <= counted {
			return
		}
		s.total -= allocated(counted)
	}
	s.total += allocated(size)
}

// countBuffer records an array's size, unless a larger one has been, and returns the size from before.
func (s *sizer) countBuffer(end, size uintptr) (before uintptr) {
	for i := range s.fewBuffers {
		if b := &s.fewBuffers[i]; b.end == end || b.end == 0 {
			before, b.end, b.counted = b.counted, end, max(b.counted, size)
			return before
		}
	}
	if s.buffers == nil {
		s.buffers = map[uintptr]uintptr{}
	}
	before = s.buffers[end]
	s.buffers[end] = max(before, size)
	return before
}

func (s *sizer) addElements(v reflect.Value, shape *shape) {
	if shape.flat {
		return
	}
	for i := range v.Len() {
		s.visit(v.Index(i), shape)
	}
}

func (s *sizer) addMap(v reflect.Value) {
	t := v.Type()
	s.total += mapBytes(v.Len(), t.Key().Size(), t.Elem().Size())
	// The commonest map is several times cheaper to walk without reflection.
	if t == reflect.TypeFor[map[string]string]() && v.CanInterface() {
		for key, value := range v.Interface().(map[string]string) {
			s.addBuffer(unsafe.Pointer(unsafe.StringData(key)), uintptr(len(key)))
			s.addBuffer(unsafe.Pointer(unsafe.StringData(value)), uintptr(len(value)))
		}
		return
	}
	keys, values := shapeOf(t.Key()), shapeOf(t.Elem())
	if keys.flat && values.flat {
		return
	}
	var key, value reflect.Value
	reusable := v.CanInterface()
	for entries := v.MapRange(); entries.Next(); {
		// Key and Value allocate each time.
		if reusable && key.IsValid() {
			key.SetIterKey(entries)
			value.SetIterValue(entries)
		} else if key, value = entries.Key(), entries.Value(); reusable {
			key, value = addressable(key), addressable(value)
		}
		waiting := len(s.pending)
		s.visit(key, keys)
		s.visit(value, values)
		if len(s.pending) > waiting {
			key = reflect.Value{} // something in pending may be part of them
		}
	}
}

// mapBytes follows the runtime: a table doubles when it is seven eighths full,
// and a key or value of over 128 bytes is kept outside it.
func mapBytes(entries int, keySize, valueSize uintptr) int64 {
	const header, smallestTable, largestInline = 48, 8, 128
	if entries == 0 {
		return header
	}
	slots, slot, outside := smallestTable, uintptr(1), int64(0)
	if entries > smallestTable {
		slots = 1 << bits.Len(uint(entries*8/7))
	}
	for _, size := range [...]uintptr{keySize, valueSize} {
		if size > largestInline {
			outside += allocated(size)
			size = unsafe.Sizeof(uintptr(0))
		}
		slot += size
	}
	return header + allocated(uintptr(slots)*slot) + int64(entries)*outside
}
