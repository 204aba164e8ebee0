package gqldoc

import (
	"bytes"
	"encoding/json/jsontext"
	"iter"
)

// The functions here find where JSON values lie, so that a text can be edited in place. They do not validate.

func skipSpace(b []byte, i int) int {
	for i < len(b) && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// skipString returns the end of the string that opens at i, or -1.
func skipString(b []byte, i int) int {
	for {
		n := bytes.IndexByte(b[i+1:], '"')
		if n < 0 {
			return -1
		}
		i += n + 1
		escaped := false
		for j := i - 1; b[j] == '\\'; j-- {
			escaped = !escaped
		}
		if !escaped {
			return i + 1
		}
	}
}

// skipValue returns the end of the value that starts at i inside a valid object or array.
func skipValue(b []byte, i int) int {
	if b[i] != '"' && b[i] != '{' && b[i] != '[' {
		return i + bytes.IndexAny(b[i:], ",]} \t\r\n")
	}
	for depth := 0; ; {
		switch b[i] {
		case '"':
			i = skipString(b, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if i++; depth == 0 {
			return i
		}
	}
}

// An item is a member of an object, or an element of an array, which has no name.
type item struct {
	name       string
	value      []byte
	start, end int
}

// items ranges over a valid object or array. Any other value has none.
func items(b []byte) iter.Seq[item] {
	return func(yield func(item) bool) {
		if !opens(b, '{') && !opens(b, '[') {
			return
		}
		for i := skipSpace(b, 1); i < len(b)-1; {
			it := item{start: i}
			if b[0] == '{' {
				end := skipString(b, i)
				it.name = unquote(b[i:end])
				i = skipSpace(b, skipSpace(b, end)+1)
			}
			it.end = skipValue(b, i)
			it.value = b[i:it.end]
			if !yield(it) {
				return
			}
			i = skipSpace(b, skipSpace(b, it.end)+1)
		}
	}
}

// member returns the value of a valid object's member, or nil.
func member(object []byte, name string) []byte {
	for it := range items(object) {
		if it.name == name {
			return it.value
		}
	}
	return nil
}

// IndexMember returns where a member of a canonical object starts, or -1. The name has its quotes and its colon.
// The same text inside another member does not count.
func IndexMember(object []byte, name string) int {
	for i := len("{"); i < len(object)-len("}"); i = skipValue(object, skipString(object, i)+len(":")) + len(",") {
		if bytes.HasPrefix(object[i:], []byte(name)) {
			return i
		}
	}
	return -1
}

func opens(value []byte, c byte) bool { return len(value) > 0 && value[0] == c }

func isNull(value []byte) bool { return string(value) == "null" }

func unquote(quoted []byte) string { return string(unquoteBytes(quoted)) }

// unquoteBytes copies only a string that has escapes.
func unquoteBytes(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	// The only error left is invalid Unicode, which becomes U+FFFD.
	b, _ := jsontext.AppendUnquote(nil, quoted)
	return b
}

// scalarText returns what a string holds, or a number as it is spelt.
func scalarText(value []byte) (string, bool) {
	switch jsontext.Value(value).Kind() {
	case '"':
		return unquote(value), true
	case '0':
		return string(value), true
	}
	return "", false
}
