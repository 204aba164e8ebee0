package keys

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Shape describes a type's structure, with its field names and tags. Renaming or
// moving a type keeps its shape, so two programs can share entries.
func Shape(t reflect.Type) string {
	g := graph{index: map[reflect.Type]int{}}
	g.add(t)
	s := shaper{nodes: g.nodes, classes: g.classes(), seen: map[int]int{}}
	s.write(0)
	return s.String()
}

// A graph holds each type that is reached from its first one.
type graph struct {
	index map[reflect.Type]int
	nodes []node
}

type node struct {
	label string
	parts []int
}

func (g *graph) add(t reflect.Type) int {
	if i, ok := g.index[t]; ok {
		return i
	}
	i := len(g.nodes)
	g.index[t], g.nodes = i, append(g.nodes, node{})
	n := node{label: t.Kind().String()}
	switch standard, kind := standardFor(t), t.Kind(); {
	case standard != nil:
		n.label = standard.typ.String() // its fields may change with a Go release
	case kind == reflect.Struct:
		words := []string{n.label}
		for field := range t.Fields() {
			words = append(words, fmt.Sprintf("%s %t %q", field.Name, field.Anonymous, field.Tag))
			n.parts = append(n.parts, g.add(field.Type))
		}
		n.label = strings.Join(words, " ")
	case kind == reflect.Map:
		n.parts = []int{g.add(t.Key()), g.add(t.Elem())}
	case kind == reflect.Array:
		n = node{fmt.Sprint("array ", t.Len()), []int{g.add(t.Elem())}}
	case kind == reflect.Slice, kind == reflect.Pointer:
		n.parts = []int{g.add(t.Elem())}
	case kind == reflect.Interface:
		// Listing the methods would stop the linker from dropping any that a program does not use.
		n.label = fmt.Sprint("interface ", t.NumMethod())
	}
	g.nodes[i] = n
	return i
}

// classes gives two nodes the same number if they have the same structure. It
// starts with one class, and splits by labels and by the classes of the parts
// until nothing splits, which works for recursive types too.
func (g *graph) classes() []int {
	classes := make([]int, len(g.nodes))
	for count := 0; ; {
		numbers, next := map[string]int{}, make([]int, len(g.nodes))
		for i, n := range g.nodes {
			line := []byte(n.label)
			for _, part := range n.parts {
				line = strconv.AppendInt(append(line, '#'), int64(classes[part]), 10)
			}
			if numbers[string(line)] == 0 {
				numbers[string(line)] = len(numbers) + 1
			}
			next[i] = numbers[string(line)]
		}
		if len(numbers) == count {
			return classes
		}
		count, classes = len(numbers), next
	}
}

type shaper struct {
	strings.Builder
	nodes   []node
	classes []int
	seen    map[int]int
}

// write spells out each structure once, under however many names it goes, which
// ends recursion and keeps a web of types short.
func (s *shaper) write(i int) {
	if number, ok := s.seen[s.classes[i]]; ok {
		fmt.Fprintf(s, "(#%d)", number)
		return
	}
	s.seen[s.classes[i]] = len(s.seen)
	s.WriteString("(" + s.nodes[i].label)
	for _, part := range s.nodes[i].parts {
		s.write(part)
	}
	s.WriteByte(')')
}
