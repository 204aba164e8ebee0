package lossless

import (
	"encoding"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"fmt"
	"reflect"
	"slices"
)

// A method is one half of a marshaling.
type method struct {
	name  string
	iface reflect.Type
}

// of reports whether t, or a pointer to it, has the method.
func (m method) of(t reflect.Type) bool {
	return t.Implements(m.iface) || reflect.PointerTo(t).Implements(m.iface)
}

// A marshaling is a pair of methods by which a type encodes itself.
type marshaling struct{ out, in method }

func marshalingOf[Out, In any](out, in string) marshaling {
	return marshaling{method{out, reflect.TypeFor[Out]()}, method{in, reflect.TypeFor[In]()}}
}

var (
	marshalings = []marshaling{
		marshalingOf[json.Marshaler, json.Unmarshaler]("MarshalJSON", "UnmarshalJSON"),
		marshalingOf[encoding.TextMarshaler, encoding.TextUnmarshaler]("MarshalText", "UnmarshalText"),
		marshalingOf[interface{ GobEncode() ([]byte, error) }, interface{ GobDecode([]byte) error }]("GobEncode", "GobDecode"),
		marshalingOf[encoding.BinaryMarshaler, encoding.BinaryUnmarshaler]("MarshalBinary", "UnmarshalBinary"),
	}
	// Those that encoding/json and encoding/gob know, in the order in which each prefers them.
	textMarshalings, binaryMarshalings = marshalings[:2], marshalings[2:]
)

// newer are the methods that encoding/json prefers to each half of textMarshalings. A type may mix the two.
var newer = []marshaling{
	marshalingOf[jsonv2.MarshalerTo, jsonv2.UnmarshalerFrom]("MarshalJSONTo", "UnmarshalJSONFrom"),
	marshalingOf[encoding.TextAppender, encoding.TextUnmarshaler]("AppendText", "UnmarshalText"),
}

// calledByJSON returns textMarshalings with the methods that encoding/json would call on t.
func calledByJSON(t reflect.Type) []marshaling {
	called := slices.Clone(textMarshalings)
	for i, m := range newer {
		if m.out.of(t) {
			called[i].out = m.out
		}
		if m.in.of(t) {
			called[i].in = m.in
		}
	}
	return called
}

// encodesItself reports whether t has methods that make its fields of no account.
func (c *checker) encodesItself(at place, path string) (bool, error) {
	if c.json {
		return c.checkMethods(at, path, calledByJSON(at.typ))
	}
	text, err := c.checkMethods(at, path, textMarshalings)
	if err != nil {
		return text, err
	}
	binary, err := c.checkMethods(at, path, binaryMarshalings)
	// Gob ignores text methods. It fails on a struct with no exported field, but silently takes part of any other.
	t := at.typ
	opaque := t.Kind() != reflect.Struct || !slices.ContainsFunc(slices.Collect(t.Fields()), reflect.StructField.IsExported)
	return binary || (text && opaque), err
}

// checkMethods trusts a type that has both halves of the marshaling that a codec would choose from known.
func (c *checker) checkMethods(at place, path string, known []marshaling) (bool, error) {
	t := at.typ
	out := slices.IndexFunc(known, func(m marshaling) bool { return m.out.of(t) })
	in := slices.IndexFunc(known, func(m marshaling) bool { return m.in.of(t) })
	refuse := func(format string, args ...any) (bool, error) {
		return true, fmt.Errorf("%s (%v) %s", path, t, fmt.Sprintf(format, args...))
	}
	switch {
	case out < 0 && in < 0:
		return false, nil
	case out >= 0 && !known[out].in.of(t):
		return refuse("has %s but no %s to read it back", known[out].out.name, known[out].in.name)
	case out >= 0 && at.inMap && !t.Implements(known[out].out.iface):
		return refuse("has %s on its pointer, which a value in a map does not have; store pointers", known[out].out.name)
	}
	if out >= 0 {
		if err := checkPromoted(t, known[out].out, false, path); err != nil {
			return true, err
		}
	}
	if err := checkPromoted(t, known[in].in, true, path); err != nil {
		return true, err
	}
	// A reading method alone often just checks, or accepts more forms, so JSON's is given a trial.
	if isText := c.json || known[in] == marshalings[in]; in != out && (!isText || (c.json && !passesTrial(t))) {
		if out < 0 && t.Kind() == reflect.Struct {
			if err := c.checkStruct(at, path, map[string]string{}); err != nil {
				return true, err // the likelier cause, and it names a field
			}
		}
		return refuse("has %s but no %s, and would not be read as it was written", known[in].in.name, known[in].out.name)
	}
	return out >= 0, nil
}

// hasJSONKeys reports whether JSON brings back the keys of a map. It has rules
// of its own for them: only text methods count, and a string is written as it is.
func hasJSONKeys(t reflect.Type) bool {
	key, text := t.Key(), calledByJSON(t.Key())[1]
	if newer[0].out.of(key) || newer[0].in.of(key) {
		return passesTrial(reflect.MapOf(key, reflect.TypeFor[bool]())) && newer[0].out.of(key) && newer[0].in.of(key)
	}
	writes, reads := key.Implements(text.out.iface), reflect.PointerTo(key).Implements(text.in.iface)
	switch zero := reflect.Zero(key); {
	case key.Kind() == reflect.String && reads:
		return passesTrial(reflect.MapOf(key, reflect.TypeFor[bool]()))
	case key.Kind() == reflect.String, zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return writes == reads
	default:
		return writes && reads && checkPromoted(key, text.out, false, "") == nil && checkPromoted(key, text.in, true, "") == nil
	}
}
