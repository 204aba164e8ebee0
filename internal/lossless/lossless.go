// Package lossless finds the parts of a type that a codec would drop or change without a word.
package lossless

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// JSON returns an error that names the first part of t that encoding/json does not bring back as it was.
func JSON(t reflect.Type) error {
	return (&checker{json: true, seen: map[reflect.Type]bool{}}).check(t, "the value")
}

// AnyCodec is JSON for the parts that no codec built on reflection brings back.
func AnyCodec(t reflect.Type) error {
	return (&checker{seen: map[reflect.Type]bool{}}).check(t, "the value")
}

type checker struct {
	json bool
	seen map[reflect.Type]bool
}

// A marshaling is a pair of interfaces by which a type encodes itself.
type marshaling struct {
	out, in reflect.Type
	verb    string
}

// In the order in which encoding/json prefers them. It knows the first two.
var marshalings = []marshaling{
	{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](), "MarshalJSON"},
	{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](), "MarshalText"},
	{reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler](), "MarshalBinary"},
	{reflect.TypeFor[interface{ GobEncode() ([]byte, error) }](), reflect.TypeFor[interface{ GobDecode([]byte) error }](), "GobEncode"},
}

func implements(t, iface reflect.Type) bool {
	return t.Implements(iface) || reflect.PointerTo(t).Implements(iface)
}

func (c *checker) check(t reflect.Type, path string) error {
	if c.seen[t] {
		return nil
	}
	c.seen[t] = true
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return c.check(t.Elem(), path)
	case kind == reflect.Interface && c.json:
		return fmt.Errorf("%s is an interface (%v), so JSON would not bring back its type, and would round large integers; "+
			"json.RawMessage keeps JSON as it is", path, t)
	case kind == reflect.Interface:
		return nil
	}
	if own, err := c.encodesItself(t, path); own || err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Struct:
		return c.checkStruct(t, path, map[string]string{})
	case reflect.Map:
		if key := t.Key(); c.json && !isJSONKey(key) {
			return fmt.Errorf("%s has keys of type %v, which JSON cannot hold", path, key)
		}
		if err := c.check(t.Key(), "a key of "+path); err != nil {
			return err
		}
		return c.check(t.Elem(), path+"[]")
	case reflect.Slice, reflect.Array:
		return c.check(t.Elem(), path+"[]")
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return fmt.Errorf("%s is a %v, which cannot be encoded", path, t.Kind())
	case reflect.Complex64, reflect.Complex128:
		if c.json {
			return fmt.Errorf("%s is a complex number, which JSON cannot hold", path)
		}
	default:
	}
	return nil
}

func isJSONKey(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return t.Kind() == reflect.String || zero.CanInt() || zero.CanUint() || t.Implements(marshalings[1].out)
}

// encodesItself trusts a type that has both halves of a marshaling.
func (c *checker) encodesItself(t reflect.Type, path string) (bool, error) {
	known := marshalings
	if c.json {
		known = known[:2]
	}
	i := slices.IndexFunc(known, func(m marshaling) bool { return implements(t, m.out) })
	if i < 0 {
		return false, nil
	}
	out, verb := known[i].out, known[i].verb
	if !slices.ContainsFunc(known, func(m marshaling) bool { return implements(t, m.in) }) {
		return true, fmt.Errorf("%s (%v) has %s but no method that reads it back", path, t, verb)
	}
	if t.Kind() == reflect.Struct && t.NumField() > 1 && isPromoted(t, out) {
		return true, fmt.Errorf("%s (%v) gets %s from an embedded field, which leaves out its other fields", path, t, verb)
	}
	return true, nil
}

// checkStruct takes the JSON names that the enclosing struct has used, if t is embedded in one.
func (c *checker) checkStruct(t reflect.Type, path string, names map[string]string) error {
	for field := range t.Fields() {
		at := strings.TrimPrefix(path+"."+field.Name, "the value.")
		if path == "the value" {
			at = "field " + at
		}
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := field.Anonymous && inner.Kind() == reflect.Struct

		var err error
		switch {
		case field.Name == "_" || field.Type.Size() == 0:
		case c.json && tag == "-":
			err = fmt.Errorf(`%s is tagged json:"-", so it would come back empty`, at)
		case !field.IsExported() && (!c.json || !embedded || inner != field.Type):
			err = fmt.Errorf("%s is not exported, so it would come back empty", at)
		case c.json && embedded && name == "":
			// A struct that embeds itself ends here too, as its fields hide their twins.
			if err = claim(names, "embedded "+inner.PkgPath()+"."+inner.Name(), at); err == nil {
				err = c.checkStruct(inner, at, names)
			}
		default:
			if name == "" || !c.json {
				name = field.Name
			}
			if err = claim(names, name, at); err == nil {
				err = c.check(field.Type, at)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func claim(names map[string]string, name, at string) error {
	if other, taken := names[name]; taken {
		return fmt.Errorf("%s and %s have the same name in JSON, so one would come back empty", other, at)
	}
	names[name] = at
	return nil
}
