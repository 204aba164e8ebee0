package gqldoc

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"slices"
	"sync"
	"unicode/utf8"
)

// maxJSONDepth bounds sorting, which moves a value once for each object around it.
const maxJSONDepth = 128

// AppendCanonical appends a JSON object in a form that two spellings of it share: members sorted, strings
// escaped one way, numbers as they are. Nil, null and {} append nothing. It does not allocate for usual input.
// Invalid JSON, a repeated member or invalid Unicode is ErrMalformed, and too deep a nesting a *LimitError.
func AppendCanonical(dst, object []byte) ([]byte, error) {
	if len(object) == 0 {
		return dst, nil
	}
	c := newCanonicaliser(object, false)
	defer c.release()
	end := c.value(skipSpace(object, 0), maxJSONDepth)
	switch {
	case end == tooDeep:
		return dst, limitf("a JSON value is nested more than %d deep", maxJSONDepth)
	case end < 0 || skipSpace(object, end) != len(object):
		return dst, ErrMalformed
	case isNull(c.out) || string(c.out) == "{}":
		return dst, nil
	case c.out[0] != '{':
		return dst, ErrMalformed
	}
	return append(dst, c.out...), nil
}

// skipStrict returns the end of the value at i, which is negative unless it is valid by AppendCanonical's rules.
func skipStrict(b []byte, i, maxDepth int) int {
	c := newCanonicaliser(b, true)
	defer c.release()
	return c.value(i, maxDepth)
}

// A canonicaliser does what jsontext.AppendFormat can, which is too slow for the hit path and allocates for escapes.
// Its methods take the offset of a value and return its end, or one of these.
const (
	invalid = -1
	tooDeep = -2
)

type canonicaliser struct {
	in, out, scratch []byte
	// members is a stack of those of the objects that are open.
	members []span
	// checkOnly keeps no more of out than the names that could yet be repeated.
	checkOnly bool
}

// A span is a member in out: its name is [start, colon), and it ends with a comma.
type span struct{ start, colon, end int }

var canonicalisers = sync.Pool{New: func() any { return new(canonicaliser) }}

func newCanonicaliser(in []byte, checkOnly bool) *canonicaliser {
	c := canonicalisers.Get().(*canonicaliser)
	c.in, c.out, c.members, c.checkOnly = in, c.out[:0], c.members[:0], checkOnly
	return c
}

func (c *canonicaliser) release() {
	// One huge request must not leave its buffers behind.
	if c.in = nil; cap(c.out)+cap(c.scratch) <= 256<<10 {
		canonicalisers.Put(c)
	}
}

func (c *canonicaliser) at(i int, char byte) bool { return i < len(c.in) && c.in[i] == char }

func (c *canonicaliser) value(i, depthLeft int) int {
	if i >= len(c.in) {
		return invalid
	}
	var end int
	switch c.in[i] {
	case '"':
		return c.text(i)
	case '{':
		return c.container(i, depthLeft, '}')
	case '[':
		return c.container(i, depthLeft, ']')
	case 't':
		end = c.word(i, "true")
	case 'f':
		end = c.word(i, "false")
	case 'n':
		end = c.word(i, "null")
	default:
		end = c.number(i)
	}
	if end >= 0 {
		c.out = append(c.out, c.in[i:end]...)
	}
	return end
}

func (c *canonicaliser) word(i int, word string) int {
	if end := i + len(word); end <= len(c.in) && string(c.in[i:end]) == word {
		return end
	}
	return invalid
}

func (c *canonicaliser) number(i int) int {
	if c.at(i, '-') {
		i++
	}
	if c.at(i, '0') {
		i++
	} else if i = c.digits(i); i < 0 {
		return invalid
	}
	if c.at(i, '.') {
		if i = c.digits(i + 1); i < 0 {
			return invalid
		}
	}
	if !c.at(i, 'e') && !c.at(i, 'E') {
		return i
	}
	if i++; c.at(i, '+') || c.at(i, '-') {
		i++
	}
	return c.digits(i)
}

func (c *canonicaliser) digits(start int) int {
	i := start
	for i < len(c.in) && c.in[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

func (c *canonicaliser) text(start int) int {
	end, ascii := skipPlain(c.in, start+1)
	if c.at(end, '"') && (ascii || utf8.Valid(c.in[start:end])) {
		c.out = append(c.out, c.in[start:end+1]...)
		return end + 1
	}
	if end = skipString(c.in, start); end < 0 {
		return invalid
	}
	var err error
	if c.scratch, err = jsontext.AppendUnquote(c.scratch[:0], c.in[start:end]); err != nil {
		return invalid
	}
	// It cannot fail on what has just been found valid.
	c.out, _ = jsontext.AppendQuote(c.out, c.scratch)
	return end
}

// skipPlain returns the offset of the first quote, backslash or control character, and whether ASCII came before it.
func skipPlain(b []byte, i int) (end int, ascii bool) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	var seen uint64
	for ; i+8 <= len(b); i += 8 {
		// Subtracting sets the high bit of a byte that was zero, or below a space.
		w := binary.LittleEndian.Uint64(b[i:])
		if (((w^(ones*'"'))-ones)|((w^(ones*'\\'))-ones)|(w-ones*' '))&^w&highs != 0 {
			break
		}
		seen |= w
	}
	for ; i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] >= ' '; i++ {
		seen |= uint64(b[i])
	}
	return i, seen&highs == 0
}

func (c *canonicaliser) container(i, depthLeft int, closing byte) int {
	if depthLeft == 0 {
		return tooDeep
	}
	c.out = append(c.out, c.in[i])
	if i = skipSpace(c.in, i+1); c.at(i, closing) {
		c.out = append(c.out, closing)
		return i + 1
	}
	outer := len(c.members)
	for {
		if closing == '}' {
			i = c.member(i, depthLeft-1)
		} else {
			i = c.value(i, depthLeft-1)
		}
		if i < 0 {
			return i
		}
		c.out = append(c.out, ',')
		if i = skipSpace(c.in, i); !c.at(i, ',') {
			break
		}
		i = skipSpace(c.in, i+1)
	}
	if !c.at(i, closing) || !c.sort(c.members[outer:]) {
		return invalid
	}
	c.members = c.members[:outer]
	c.out[len(c.out)-1] = closing
	return i + 1
}

func (c *canonicaliser) member(i, depthLeft int) int {
	m := span{start: len(c.out)}
	if !c.at(i, '"') {
		return invalid
	}
	if i = c.text(i); i < 0 {
		return i
	}
	if i = skipSpace(c.in, i); !c.at(i, ':') {
		return invalid
	}
	m.colon = len(c.out)
	c.out = append(c.out, ':')
	if i = c.value(skipSpace(c.in, i+1), depthLeft); c.checkOnly {
		c.out = c.out[:m.colon]
	}
	m.end = len(c.out) + len(",")
	c.members = append(c.members, m)
	return i
}

// sort puts the members at the end of out in order, and reports whether their names all differ.
func (c *canonicaliser) sort(members []span) bool {
	if len(members) < 2 {
		return true
	}
	start, distinct := members[0].start, true
	// A sort has to compare any two that end up side by side, so it meets every repeat.
	slices.SortFunc(members, func(a, b span) int {
		order := bytes.Compare(c.out[a.start:a.colon], c.out[b.start:b.colon])
		distinct = distinct && (order != 0 || a == b)
		return order
	})
	if !c.checkOnly {
		c.scratch = c.scratch[:0]
		for _, m := range members {
			c.scratch = append(c.scratch, c.out[m.start:m.end]...)
		}
		copy(c.out[start:], c.scratch)
	}
	return distinct
}
