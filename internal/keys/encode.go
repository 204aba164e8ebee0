package keys

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
)

// maxDepth ends the walk of a key that refers to itself.
const maxDepth = 1000

var errTooDeep = errors.New("it refers to itself, or is nested hundreds of levels deep")

// An encoder appends v, which is addressable. Keys are read field by field and
// never through String or MarshalText: those may redact, or be promoted from an
// embedded field, and two keys would then share an entry.
type encoder func(dst []byte, v reflect.Value, depth int) ([]byte, error)

var encoders sync.Map // reflect.Type to encoder

func encoderFor(t reflect.Type) (encoder, error) {
	if known, ok := encoders.Load(t); ok {
		return known.(encoder), nil
	}
	encode, err := compiler{}.compile(t)
	if err == nil {
		encoders.Store(t, encode)
	}
	return encode, err
}

// A compiler builds each type's encoder once, however many paths lead to the
// type. One that is still being built is there too, for a recursive type to refer to.
type compiler map[reflect.Type]*encoder

func (c compiler) compile(t reflect.Type) (encode encoder, err error) {
	if known := c[t]; known != nil && *known != nil {
		return *known, nil
	} else if known != nil {
		return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			if depth > maxDepth {
				return dst, errTooDeep
			}
			return (*known)(dst, v, depth+1)
		}, nil
	}
	c[t] = &encode

	if standard := standardFor(t); standard != nil {
		return standard.encode, nil
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Secret]():
		return encodeSecret, nil
	case t.Implements(reflect.TypeFor[context.Context]()),
		kind == reflect.Func, kind == reflect.Chan, kind == reflect.UnsafePointer:
		return nil, fmt.Errorf("it holds a %v, which has no value to key on", t)
	case kind == reflect.Struct:
		return c.compileStruct(t)
	case kind == reflect.Map:
		return orNil(c.compileMap(t))
	case kind == reflect.Slice:
		return orNil(c.compileList(t))
	case kind == reflect.Array:
		return c.compileList(t)
	case kind == reflect.Pointer:
		return orNil(c.compilePointer(t))
	case kind == reflect.Interface:
		return encodeInterface, nil
	default:
		return encodeScalar, nil
	}
}

// orNil keeps nil apart from empty: to a loader, one may be no filter and the other a filter that nothing passes.
func orNil(encode encoder, err error) (encoder, error) {
	return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
		if v.IsNil() {
			return append(dst, '~'), nil
		}
		return encode(dst, v, depth)
	}, err
}

func encodeScalar(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	switch {
	case v.Kind() == reflect.String:
		return appendEscaped(dst, v.String()), nil
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case v.CanFloat():
		return strconv.AppendFloat(dst, unsigned(v.Float()), 'g', -1, v.Type().Bits()), nil
	case v.CanComplex():
		c := complex(unsigned(real(v.Complex())), unsigned(imag(v.Complex())))
		return append(dst, strconv.FormatComplex(c, 'g', -1, v.Type().Bits())...), nil
	default:
		return strconv.AppendBool(dst, v.Bool()), nil
	}
}

// unsigned turns a negative zero into the zero that it equals.
func unsigned(f float64) float64 {
	if f == 0 {
		return 0
	}
	return f
}

var reserved = [256]bool{'%': true, '&': true, '=': true, ',': true, '[': true, ']': true, '{': true, '}': true, '~': true, '*': true}

func appendEscaped(dst []byte, s string) []byte {
	const digits = "0123456789ABCDEF"
	start := 0
	for i := range len(s) {
		if c := s[i]; reserved[c] {
			dst = append(append(dst, s[start:i]...), '%', digits[c>>4], digits[c&15])
			start = i + 1
		}
	}
	return append(dst, s[start:]...)
}

func encodeInterface(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	if v.IsNil() {
		return append(dst, '~'), nil
	}
	if depth > maxDepth {
		return dst, errTooDeep
	}
	held := readable(v).Elem()
	return encodeHeld(append(append(dst, nameOf(held.Type())...), '~'), held, depth+1)
}

// encodeHeld appends a value that is not addressable.
func encodeHeld(dst []byte, held reflect.Value, depth int) ([]byte, error) {
	encode, err := encoderFor(held.Type())
	if err != nil {
		return dst, err
	}
	value := reflect.New(held.Type()).Elem()
	value.Set(held)
	return encode(dst, value, depth)
}

// readable lifts reflection's ban on copying out of an unexported field.
func readable(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func (c compiler) compilePointer(t reflect.Type) (encoder, error) {
	encode, err := c.compile(t.Elem())
	mayBeNil := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map}, t.Elem().Kind())
	return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
		if mayBeNil {
			dst = append(dst, '*') // a pointer to nil is not nil
		}
		return encode(dst, v.Elem(), depth)
	}, err
}

func (c compiler) compileList(t reflect.Type) (encoder, error) {
	if t.Elem().Kind() == reflect.Uint8 {
		return func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return hex.AppendEncode(dst, v.Bytes()), nil
		}, nil
	}
	encode, err := c.compile(t.Elem())
	ofStrings := t.Elem().Kind() == reflect.String
	return func(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if ofStrings && v.Len() == 1 {
			return encode(dst, v.Index(0), depth) // so that url.Values reads like a query string
		}
		dst = append(dst, '[')
		for i := 0; i < v.Len() && err == nil; i++ {
			start := len(dst)
			dst, err = encode(dst, v.Index(i), depth+1)
			// An empty last element keeps its comma, or it could not be told from none.
			if i < v.Len()-1 || len(dst) == start {
				dst = append(dst, ',')
			}
		}
		return append(dst, ']'), err
	}, err
}

// fieldsOf returns the fields that are part of a struct's text, in their order there.
func fieldsOf(t reflect.Type) []reflect.StructField {
	fields := slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Name == "_" })
	slices.SortFunc(fields, func(a, b reflect.StructField) int { return cmp.Compare(a.Name, b.Name) })
	return fields
}

func (c compiler) compileStruct(t reflect.Type) (encoder, error) {
	type field struct {
		name   string
		index  int
		encode encoder
	}
	var fields []field
	for _, f := range fieldsOf(t) {
		encode, err := c.compile(f.Type)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		fields = append(fields, field{f.Name, f.Index[0], encode})
	}
	return braced(func(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
		for i := 0; i < len(fields) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, '&')
			}
			f := &fields[i]
			dst, err = f.encode(append(append(dst, f.name...), '='), v.Field(f.index), depth+1)
		}
		return dst, err
	}), nil
}

func (c compiler) compileMap(t reflect.Type) (encoder, error) {
	if isValues(t) {
		return braced(func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return appendValues(dst, *at[map[string][]string](v)), nil
		}), nil
	}
	encodeKey, err := c.compile(t.Key())
	if err != nil {
		return nil, err
	}
	encodeValue, err := c.compile(t.Elem())
	return braced(func(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		pairs := make([][]byte, 0, v.Len())
		text := make([]byte, 0, 16*v.Len())
		for entries := readable(v).MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			value.SetIterValue(entries)
			start := len(text)
			if text, err = encodeKey(text, key, depth+1); err != nil {
				return dst, err
			}
			if text, err = encodeValue(append(text, '='), value, depth+1); err != nil {
				return dst, err
			}
			pairs = append(pairs, text[start:])
		}
		slices.SortFunc(pairs, bytes.Compare)
		for i, pair := range pairs {
			if i > 0 {
				dst = append(dst, '&')
			}
			dst = append(dst, pair...)
		}
		return dst, nil
	}), err
}

func braced(pairs encoder) encoder {
	return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
		if depth == 0 {
			return pairs(dst, v, depth)
		}
		dst, err := pairs(append(dst, '{'), v, depth)
		return append(dst, '}'), err
	}
}
