// Package lossless finds the parts of a type that a codec would drop or change without a word.
package lossless

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// JSON returns an error that names the first part of t that encoding/json does not bring back as it was.
// It lets pass what JSON users expect: an omitted empty list, or a pointer to null, comes back as nil.
func JSON(t reflect.Type) error {
	return (&checker{json: true, seen: map[place]bool{}}).check(place{typ: t}, "the value")
}

// AnyCodec is JSON for the parts that codecs built on reflection do not bring back.
// It cannot know one codec's own habits, such as gob's turning a pointer to zero into nil.
func AnyCodec(t reflect.Type) error {
	return (&checker{seen: map[place]bool{}}).check(place{typ: t}, "the value")
}

type checker struct {
	json bool
	seen map[place]bool
}

// A place is a type and how it is held, which decides the methods that a codec can call.
type place struct {
	typ   reflect.Type
	inMap bool // so it has no address
}

func (c *checker) check(at place, path string) error {
	if c.seen[at] {
		return nil
	}
	c.seen[at] = true
	t := at.typ
	switch kind := t.Kind(); {
	case kind == reflect.Pointer && t.Elem().Kind() == reflect.Pointer:
		return fmt.Errorf("%s is a pointer to a pointer, and a pointer to nil would come back as nil", path)
	case kind == reflect.Pointer:
		return c.check(place{typ: t.Elem()}, path)
	case kind == reflect.Interface && c.json:
		return fmt.Errorf("%s is an interface (%v), so JSON would not bring back its type, and would round large integers; "+
			"json.RawMessage keeps JSON as it is", path, t)
	case kind == reflect.Interface:
		return nil
	}
	if own, err := c.encodesItself(at, path); own || err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Struct:
		return c.checkStruct(at, path, map[string]string{})
	case reflect.Map:
		if c.json && !hasJSONKeys(t) {
			return fmt.Errorf("%s has keys of type %v, which JSON would not bring back", path, t.Key())
		} else if !c.json {
			if err := c.check(place{typ: t.Key(), inMap: true}, "a key of "+path); err != nil {
				return err
			}
		}
		return c.check(place{typ: t.Elem(), inMap: true}, path+"[]")
	case reflect.Slice, reflect.Array:
		return c.check(place{typ: t.Elem(), inMap: at.inMap && t.Kind() == reflect.Array}, path+"[]")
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

// checkStruct takes the JSON names that the enclosing struct has used, if t is embedded in one.
func (c *checker) checkStruct(of place, path string, names map[string]string) error {
	for field := range of.typ.Fields() {
		at := strings.TrimPrefix(path+"."+field.Name, "the value.")
		if path == "the value" {
			at = "field " + at
		}
		tag := field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		flattened := c.json && slices.Contains(strings.Split(options, ","), "embed")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := (field.Anonymous || flattened) && inner.Kind() == reflect.Struct

		var err error
		switch {
		case field.Name == "_":
		case c.json && strings.ContainsAny(name, "\\'\"`"):
			err = fmt.Errorf("%s has a quote or a backslash in its json tag, so JSON would give it another name", at)
		case flattened && (!embedded || name != ""):
			err = fmt.Errorf("%s has the option embed, and its members could take the names of other fields", at)
		case field.Type.Size() == 0:
			// It has nothing to lose, but it can hide a field that has.
			if c.json && field.IsExported() && !embedded && tag != "-" {
				err = claim(names, cmp.Or(name, field.Name), at)
			}
		case c.json && tag == "-":
			err = fmt.Errorf(`%s is tagged json:"-", so it would come back empty`, at)
		case !field.IsExported() && (!c.json || !embedded || inner != field.Type):
			err = fmt.Errorf("%s is not exported, so it would come back empty", at)
		case c.json && embedded && name == "":
			// A struct that embeds itself ends here too, as its fields hide their twins.
			if err = claim(names, "embedded "+inner.PkgPath()+"."+inner.Name(), at); err == nil {
				err = c.checkStruct(place{typ: inner, inMap: of.inMap && inner == field.Type}, at, names)
			}
		default:
			if name == "" || !c.json {
				name = field.Name
			}
			if err = claim(names, name, at); err == nil {
				err = c.check(place{typ: field.Type, inMap: of.inMap}, at)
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
