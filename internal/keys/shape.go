package keys

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Shape describes a type's structure, with its field names and tags. Renaming or
// moving a type keeps its shape, so two programs can share entries.
func Shape(t reflect.Type) string {
	s := shaper{seen: map[reflect.Type]int{}}
	s.write(t)
	return s.String()
}

type shaper struct {
	strings.Builder
	seen map[reflect.Type]int
}

func (s *shaper) write(t reflect.Type) {
	switch t.Kind() {
	case reflect.Struct, reflect.Map, reflect.Array, reflect.Slice, reflect.Pointer:
	case reflect.Interface:
		s.WriteString(t.String())
		return
	default:
		s.WriteString(t.Kind().String())
		return
	}
	if t == reflect.TypeFor[time.Time]() {
		s.WriteString("time") // its fields may change with a Go release
		return
	}
	// Each type is spelt out once, which ends recursion and keeps a web of types short.
	if number, ok := s.seen[t]; ok {
		fmt.Fprintf(s, "#%d", number)
		return
	}
	s.seen[t] = len(s.seen)
	s.WriteString(t.Kind().String() + "(")
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprintf(s, "%s %t %q ", field.Name, field.Anonymous, field.Tag)
			s.write(field.Type)
			s.WriteByte(';')
		}
	case reflect.Map:
		s.write(t.Key())
		s.WriteByte(';')
		s.write(t.Elem())
	case reflect.Array:
		fmt.Fprintf(s, "%d;", t.Len())
		s.write(t.Elem())
	default:
		s.write(t.Elem())
	}
	s.WriteByte(')')
}
