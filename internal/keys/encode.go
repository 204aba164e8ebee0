package keys

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"
)

// maxDepth ends the walk of a key that refers to itself.
const maxDepth = 100

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep, or refers to itself", maxDepth)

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

// A compiler holds the encoders being built, so that a recursive type can refer to its own.
type compiler map[reflect.Type]*encoder

func (c compiler) compile(t reflect.Type) (encode encoder, err error) {
	if pending := c[t]; pending != nil {
		return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			if depth > maxDepth {
				return dst, errTooDeep
			}
			return (*pending)(dst, v, depth+1)
		}, nil
	}
	c[t] = &encode
	defer delete(c, t)

	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return encodeTime, nil
	case t == reflect.TypeFor[Secret]():
		return encodeSecret, nil
	case t.Implements(reflect.TypeFor[context.Context]()),
		kind == reflect.Func, kind == reflect.Chan, kind == reflect.UnsafePointer:
		return nil, fmt.Errorf("it holds a %v, which has no value to key on", t)
	case kind == reflect.Struct:
		return c.compileStruct(t)
	case kind == reflect.Map:
		return c.compileMap(t)
	case kind == reflect.Slice, kind == reflect.Array:
		return c.compileList(t)
	case kind == reflect.Pointer:
		return c.compilePointer(t)
	case kind == reflect.Interface:
		return encodeInterface, nil
	default:
		return encodeScalar, nil
	}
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
		return strconv.AppendFloat(dst, v.Float(), 'g', -1, v.Type().Bits()), nil
	case v.CanComplex():
		return append(dst, strconv.FormatComplex(v.Complex(), 'g', -1, v.Type().Bits())...), nil
	default:
		return strconv.AppendBool(dst, v.Bool()), nil
	}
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

// encodeTime keeps the zone, since a loader may ask which day it is there.
func encodeTime(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	t := *(*time.Time)(v.Addr().UnsafePointer())
	dst = t.AppendFormat(dst, time.RFC3339Nano)
	if zone := t.Location(); zone != time.UTC {
		dst = appendEscaped(append(dst, '@'), zone.String())
	}
	return dst, nil
}

func encodeInterface(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	if v.IsNil() {
		return append(dst, '~'), nil
	}
	if depth > maxDepth {
		return dst, errTooDeep
	}
	held := readable(v).Elem()
	encode, err := encoderFor(held.Type())
	if err != nil {
		return dst, err
	}
	name := held.Type().String()
	if path := held.Type().PkgPath(); path != "" {
		name = path + "." + held.Type().Name()
	}
	value := reflect.New(held.Type()).Elem()
	value.Set(held)
	return encode(append(appendEscaped(dst, name), '~'), value, depth+1)
}

// readable lifts reflection's ban on copying out of an unexported field.
func readable(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func (c compiler) compilePointer(t reflect.Type) (encoder, error) {
	encode, err := c.compile(t.Elem())
	mayBeNil := t.Elem().Kind() == reflect.Pointer || t.Elem().Kind() == reflect.Interface
	return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
		if v.IsNil() {
			return append(dst, '~'), nil
		}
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

func (c compiler) compileStruct(t reflect.Type) (encoder, error) {
	type field struct {
		name   string
		index  int
		encode encoder
	}
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name == "_" {
			continue
		}
		encode, err := c.compile(f.Type)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		fields = append(fields, field{f.Name, i, encode})
	}
	slices.SortFunc(fields, func(a, b field) int { return cmp.Compare(a.name, b.name) })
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
