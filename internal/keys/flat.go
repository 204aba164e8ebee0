package keys

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// This file writes the commonest keys without reflection, since every memory hit
// pays for its key. It calls no function value, which would move the key and the
// caller's buffer to the heap.

// A flatField is a string, an integer or a bool, and the text that comes before it.
type flatField struct {
	prefix string
	offset uintptr
	kind   reflect.Kind
}

// flatten returns nil unless t is a flatField or a struct of them.
func flatten(t reflect.Type) []flatField {
	if isFlat(t) {
		return []flatField{{kind: t.Kind()}}
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var flat []flatField
	separator := ""
	for _, f := range fieldsOf(t) {
		if !isFlat(f.Type) {
			return nil
		}
		flat, separator = append(flat, flatField{separator + f.Name + "=", f.Offset, f.Type.Kind()}), "&"
	}
	return flat
}

func isFlat(t reflect.Type) bool {
	kind := t.Kind()
	return (kind >= reflect.Bool && kind <= reflect.Uint64) || (kind == reflect.String && t != reflect.TypeFor[Secret]())
}

// appendFlat gives up on a key with long strings, which would outgrow the caller's buffer only to be hashed.
func appendFlat(dst []byte, fields []flatField, key unsafe.Pointer) (_ []byte, done bool) {
	limit := len(dst) + MaxLength
	for i := range fields {
		f := &fields[i]
		dst = append(dst, f.prefix...)
		switch p := unsafe.Add(key, f.offset); f.kind {
		case reflect.String:
			if len(dst)+len(*(*string)(p)) > limit {
				return nil, false
			}
			dst = appendEscaped(dst, *(*string)(p))
		case reflect.Bool:
			dst = strconv.AppendBool(dst, *(*bool)(p))
		case reflect.Int:
			dst = strconv.AppendInt(dst, int64(*(*int)(p)), 10)
		case reflect.Int8:
			dst = strconv.AppendInt(dst, int64(*(*int8)(p)), 10)
		case reflect.Int16:
			dst = strconv.AppendInt(dst, int64(*(*int16)(p)), 10)
		case reflect.Int32:
			dst = strconv.AppendInt(dst, int64(*(*int32)(p)), 10)
		case reflect.Int64:
			dst = strconv.AppendInt(dst, *(*int64)(p), 10)
		case reflect.Uint:
			dst = strconv.AppendUint(dst, uint64(*(*uint)(p)), 10)
		case reflect.Uint8:
			dst = strconv.AppendUint(dst, uint64(*(*uint8)(p)), 10)
		case reflect.Uint16:
			dst = strconv.AppendUint(dst, uint64(*(*uint16)(p)), 10)
		case reflect.Uint32:
			dst = strconv.AppendUint(dst, uint64(*(*uint32)(p)), 10)
		default:
			dst = strconv.AppendUint(dst, *(*uint64)(p), 10)
		}
	}
	return dst, true
}

// isValues reports whether t is a map such as url.Values or http.Header.
func isValues(t reflect.Type) bool { return t.ConvertibleTo(reflect.TypeFor[map[string][]string]()) }

func appendValues(dst []byte, values map[string][]string) []byte {
	if values == nil {
		return append(dst, '~')
	}
	type pair struct {
		name string
		list []string
	}
	pairs := make([]pair, 0, 8)
	for name, list := range values {
		pairs = append(pairs, pair{name, list})
	}
	slices.SortFunc(pairs, func(a, b pair) int { return strings.Compare(a.name, b.name) })
	for i := range pairs {
		if i > 0 {
			dst = append(dst, '&')
		}
		dst = appendStrings(append(appendEscaped(dst, pairs[i].name), '='), pairs[i].list)
	}
	return dst
}

// appendStrings writes what compileList's encoder would.
func appendStrings(dst []byte, list []string) []byte {
	switch {
	case list == nil:
		return append(dst, '~')
	case len(list) == 1:
		return appendEscaped(dst, list[0])
	}
	dst = append(dst, '[')
	for i, s := range list {
		if dst = appendEscaped(dst, s); i < len(list)-1 || s == "" {
			dst = append(dst, ',')
		}
	}
	return append(dst, ']')
}
