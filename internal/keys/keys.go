// Package keys turns a query's key into text that is canonical (equal keys give
// equal text), unambiguous (different keys of one type never do) and readable.
//
// A struct or map is name=value pairs joined by "&" and sorted by name, in braces
// when it is nested; a list is [a,b]; nil is "~", and is not the same key as
// empty. Those characters are percent-escaped in nested strings.
package keys

import (
	"crypto/sha256"
	"encoding/base64"
	"reflect"
	"strconv"
	"sync"
	"unsafe"
)

// MaxLength is the longest text that is kept as it is. Longer text is hashed.
const MaxLength = 200

// An Encoder writes keys of one type.
type Encoder[K any] struct {
	kind reflect.Kind
	// The commonest keys are read without reflection: flat ones, and url.Values.
	flat   []flatField
	values bool
	encode encoder
	// scratch gives reflection an addressable key without moving each caller's to the heap.
	scratch sync.Pool
}

type scratch[K any] struct {
	key  K
	text []byte
}

// NewEncoder returns the encoder for K, or says why K cannot be a key.
func NewEncoder[K any]() (*Encoder[K], error) {
	t := reflect.TypeFor[K]()
	encode, err := encoderFor(t)
	if err != nil {
		return nil, err
	}
	e := &Encoder[K]{kind: t.Kind(), flat: flatten(t), values: isValues(t), encode: encode}
	if t == reflect.TypeFor[Secret]() {
		e.kind = reflect.Invalid // not a string that is its own text
	}
	e.scratch.New = func() any { return new(scratch[K]) }
	return e, nil
}

// Plain returns the text of a key that is its own text: a string that needs no hashing.
func (e *Encoder[K]) Plain(key *K) (string, bool) {
	if e.kind != reflect.String {
		return "", false
	}
	text := *(*string)(unsafe.Pointer(key))
	return text, !needsHash(text)
}

// needsHash includes text that looks like a hash, which could otherwise equal one.
func needsHash(text string) bool { return len(text) > MaxLength || (text != "" && text[0] == '#') }

// Append appends the text of a key to dst.
func (e *Encoder[K]) Append(dst []byte, key *K) ([]byte, error) {
	switch e.kind {
	case reflect.String:
		return appendText(dst, *(*string)(unsafe.Pointer(key))), nil
	case reflect.Int:
		return strconv.AppendInt(dst, int64(*(*int)(unsafe.Pointer(key))), 10), nil
	case reflect.Int64:
		return strconv.AppendInt(dst, *(*int64)(unsafe.Pointer(key)), 10), nil
	default:
	}
	var whole []byte
	var done bool
	if e.flat != nil {
		whole, done = appendFlat(dst, e.flat, unsafe.Pointer(key))
	} else if e.values {
		whole, done = appendValues(dst, *(*map[string][]string)(unsafe.Pointer(key))), true
	}
	if !done {
		return e.appendReflected(dst, key)
	}
	if text := borrow(whole[len(dst):]); needsHash(text) {
		return appendMarkedHash(dst, text), nil
	}
	return whole, nil
}

// maxScratch keeps the text of one huge key from staying in the pool.
const maxScratch = 16 << 10

func (e *Encoder[K]) appendReflected(dst []byte, key *K) ([]byte, error) {
	s := e.scratch.Get().(*scratch[K])
	s.key = *key
	text, err := e.encode(s.text[:0], reflect.ValueOf(&s.key).Elem(), 0)
	if err == nil {
		dst = appendText(dst, borrow(text))
	}
	if cap(text) <= maxScratch {
		*s = scratch[K]{text: text}
		e.scratch.Put(s)
	}
	return dst, err
}

func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func appendText(dst []byte, text string) []byte {
	if !needsHash(text) {
		return append(dst, text...)
	}
	return appendMarkedHash(dst, text)
}

// appendMarkedHash reads text before it writes, so text may lie just behind dst.
func appendMarkedHash(dst []byte, text string) []byte {
	hash := [24]byte{'#'}
	return append(dst, AppendHash(hash[:1], text)...)
}

// AppendHash appends 132 bits of the SHA-256 of text, as 22 URL-safe characters.
func AppendHash(dst []byte, text string) []byte {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(text), len(text)))
	var encoded [24]byte
	base64.RawURLEncoding.Encode(encoded[:], sum[:18])
	return append(dst, encoded[:22]...)
}

// Hash is AppendHash as a string.
func Hash(text string) string {
	var buffer [24]byte
	return string(AppendHash(buffer[:0], text))
}
