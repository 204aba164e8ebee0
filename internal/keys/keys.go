// Package keys turns a query's key into text that is canonical (equal keys give
// equal text), unambiguous (different keys of one type never do) and readable.
//
// A struct or map is name=value pairs joined by "&" and sorted by name, in braces
// when it is nested; a list is [a,b]; nil is "~". Those characters are
// percent-escaped in nested strings.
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
	kind   reflect.Kind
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
	e := &Encoder[K]{kind: t.Kind(), encode: encode}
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
	s := e.scratch.Get().(*scratch[K])
	s.key = *key
	text, err := e.encode(s.text[:0], reflect.ValueOf(&s.key).Elem(), 0)
	dst = appendText(dst, unsafe.String(unsafe.SliceData(text), len(text)))
	*s = scratch[K]{text: text}
	e.scratch.Put(s)
	return dst, err
}

func appendText(dst []byte, text string) []byte {
	if !needsHash(text) {
		return append(dst, text...)
	}
	return AppendHash(append(dst, '#'), text)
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
