package keys

import (
	"errors"
	"reflect"
	"strings"
)

// Secret is a string that is written only as its hash.
type Secret string

// String keeps the secret out of formatted text.
func (Secret) String() string { return "[secret]" }

// GoString does the same for %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText does the same for JSON and for logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// secretMark cannot come from anything else, because strings have their asterisks escaped.
const secretMark = "*secret*"

func encodeSecret(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return AppendHash(append(dst, secretMark...), v.String()), nil
}

// HoldsSecret reports whether a key, whose text is given, has a Secret in it.
func (e *Encoder[K]) HoldsSecret(key K, text string) bool {
	if e.kind == reflect.String {
		return false
	}
	if strings.HasPrefix(text, "#") { // hashed for its length
		whole, _ := e.encode(nil, reflect.ValueOf(new(key)).Elem(), 0) // it has been encoded before
		text = string(whole)
	}
	return strings.Contains(text, secretMark)
}

// Settings returns the whole canonical text of a value that holds no Secret.
func Settings(settings any) (string, error) {
	if settings == nil {
		return "~", nil
	}
	// Not nameOf: each function that defines a query may well have its own "type settings".
	held := reflect.ValueOf(settings)
	text, err := encodeHeld(append(appendEscaped(nil, qualified(held.Type())), '~'), held, 1)
	if err == nil && strings.Contains(string(text), secretMark) {
		err = errors.New("it holds a Secret; give a name for the account instead, so that a new token keeps the entries")
	}
	return string(text), err
}
