package yamlfile

import (
	"reflect"

	"go.yaml.in/yaml/v4"
)

// This file learns what a reader accepts by running it on a probe: a Value that
// has every key that it is asked for, holds no text, and notes how it is read.

// A Shape is what a reader accepts for one value. One with several forms has several fields set.
type Shape struct {
	// Scalar is the type that a single value is read into.
	Scalar reflect.Type
	// Item is a list's. A single value may stand for a list of one.
	Item *Shape
	// Keys are a mapping's, and Entry is for one whose keys the user chooses.
	Keys  map[string]*Shape
	Entry *Shape
	// Variants holds the keys of a mapping for each value of its key Selector.
	Selector string
	Variants map[string]*Shape
	// NeedsValue is set for a list whose key may not stand alone.
	NeedsValue bool
}

// ShapeOf returns what a target of [Value.Decode] accepts.
func ShapeOf(target any) *Shape {
	shape, file := new(Shape), new(File)
	file.Root = file.probe(shape, yaml.MappingNode)
	file.Root.Decode(target)
	return shape
}

func (f *File) probe(shape *Shape, kind yaml.Kind) *Value {
	return &Value{file: f, node: &yaml.Node{Kind: kind}, shape: shape}
}

// IsProbe is for a reader that needs a value's text before it knows what else to read.
func (v *Value) IsProbe() bool { return v.shape != nil }

// Variant returns the probe for a mapping whose key selector has a value.
func (v *Value) Variant(selector, value string) *Value {
	v.shape.Selector = selector
	return v.file.probe(shapeAt(&v.shape.Variants, value), yaml.MappingNode)
}

func shapeAt(shapes *map[string]*Shape, key string) *Shape {
	if *shapes == nil {
		*shapes = map[string]*Shape{}
	}
	(*shapes)[key] = new(Shape)
	return (*shapes)[key]
}

// note is Decode for a probe.
func (v *Value) note(target any) {
	switch target := target.(type) {
	case func(*Value):
		target(v)
	case Keys:
		for key, inner := range target {
			v.file.probe(shapeAt(&v.shape.Keys, key), yaml.ScalarNode).note(inner)
		}
	case *[]string:
		v.shape.NeedsValue = true
		v.Items()[0].Text()
	case *map[string]string:
		v.probeEntries()[0].Text()
	default:
		v.shape.Scalar = reflect.TypeOf(target).Elem()
	}
}

func (v *Value) probeItems() []*Value {
	v.shape.Item = new(Shape)
	return []*Value{v.file.probe(v.shape.Item, yaml.ScalarNode)}
}

// probeEntries returns two, so that a reader which asks IsMapping shows both of its forms.
func (v *Value) probeEntries() []*Value {
	v.shape.Entry = new(Shape)
	return []*Value{v.file.probe(v.shape.Entry, yaml.ScalarNode), v.file.probe(v.shape.Entry, yaml.MappingNode)}
}
