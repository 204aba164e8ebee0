package gqldoc

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

const typename = "__typename"

// secret keeps anyone from storing one of our aliases in a JSON scalar ahead of time.
var secret = rand.Text()

// aliases are the names of added fields in an answer: the prefix, and an index into fields.
type aliases struct {
	prefix []byte
	// fields has the name of the field behind each. The first is __typename.
	fields []string
}

// newAliases gives each operation its own prefix, so that one which an origin lets slip is of no use against
// another. It is the same every time, so that the origin's cache of parsed documents still works.
func newAliases(hash [32]byte, document string) aliases {
	for {
		hash = sha256.Sum256(append(hash[:], secret...))
		if prefix := "l" + hex.EncodeToString(hash[:6]) + "_"; !strings.Contains(document, prefix) {
			return aliases{prefix: []byte(prefix), fields: []string{typename}}
		}
	}
}

// selection returns the text that selects the field with an index.
func (a *aliases) selection(index int) string {
	return string(a.prefix) + strconv.Itoa(index) + ":" + a.fields[index]
}

// cut returns the field behind the alias that b starts with, and what follows the alias.
func (a *aliases) cut(b []byte) (field string, rest []byte, ok bool) {
	rest, ok = bytes.CutPrefix(b, a.prefix)
	if !ok {
		return "", b, false
	}
	index := 0
	for len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9' {
		if index = index*10 + int(rest[0]-'0'); index >= len(a.fields) {
			return "", rest, true
		}
		rest = rest[1:]
	}
	return a.fields[index], rest, true
}

func (a *aliases) within(b []byte) bool { return bytes.Contains(b, a.prefix) }

// reveal replaces each alias in a text with the name of its field.
func (a *aliases) reveal(b []byte) []byte {
	var out []byte
	for {
		i := bytes.Index(b, a.prefix)
		if i < 0 {
			return append(out, b...)
		}
		field, rest, _ := a.cut(b[i:])
		out, b = append(append(out, b[:i]...), field...), rest
	}
}
