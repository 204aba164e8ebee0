package gqldoc

import (
	"sort"
	"strings"
	"unicode/utf16"
)

// An insertion is a stretch of one line of Augmented that the client did not write.
//
// Servers count columns differently: graphql-js in UTF-16 units, and gqlparser in runes, from 2 after a CRLF.
// An answer does not say which, so an insertion has as many spaces at each end as the counts differ by. Then
// its tokens are in [start, end), and the client's are outside, however they are counted.
type insertion struct {
	line, start, end int
	// column is where it is in the client's line, and shift how far it and those before it move what follows.
	column, shift int
}

// maxPadding bounds the spaces in one document. After that, columns are taken to be those of graphql-js.
const maxPadding = 64 << 10

// An inserter adds to a text from left to right.
type inserter struct {
	text       string
	out        strings.Builder
	insertions []insertion
	padding    int
	// The rest is about text[:copied]. On its last line are runes, of which wide take two UTF-16 units.
	copied, line, runes, wide, shift int
	afterCRLF                        bool
}

func newInserter(text string) *inserter { return &inserter{text: text, line: 1} }

func (in *inserter) insert(offset int, addition string) {
	in.advance(offset)
	slack := in.wide
	if in.afterCRLF {
		slack = max(slack, 1)
	}
	column := 1 + in.runes + slack
	if in.padding += 2 * slack; in.padding > maxPadding {
		column, slack = 1+in.runes+in.wide, 0
	}
	spaces := strings.Repeat(" ", slack)
	in.out.WriteString(spaces + addition + spaces)
	start, length := column+in.shift, len(addition)+2*slack
	in.shift += length
	in.insertions = append(in.insertions, insertion{line: in.line, start: start, end: start - slack + length, column: column, shift: in.shift})
}

func (in *inserter) advance(offset int) {
	passed := in.text[in.copied:offset]
	for i, r := range passed {
		switch {
		case r == '\n' && i > 0 && passed[i-1] == '\r':
			in.afterCRLF = true
		case r == '\n' || r == '\r':
			in.line++
			in.runes, in.wide, in.shift, in.afterCRLF = 0, 0, 0, false
		default:
			in.runes++
			in.wide += utf16.RuneLen(r) - 1
		}
	}
	in.out.WriteString(passed)
	in.copied = offset
}

func (in *inserter) finish() (string, []insertion) {
	return in.out.String() + in.text[in.copied:], in.insertions
}

// clientColumn maps a place in Augmented to the client's column. One inside an insertion maps to where that is.
func clientColumn(insertions []insertion, line, column int) (mapped int, inside bool) {
	n := sort.Search(len(insertions), func(i int) bool {
		in := insertions[i]
		return in.line > line || in.line == line && in.start > column
	})
	if n == 0 || insertions[n-1].line != line {
		return column, false
	}
	in := insertions[n-1]
	if column < in.end {
		return in.column, true
	}
	return column - in.shift, false
}
