package gqldoc

import (
	"slices"
	"unicode/utf8"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"
)

// A document is parsed and within its limits. Each of its fragments is defined once and is on no cycle.
type document struct {
	*ast.QueryDocument
	text      string
	maxDepth  int
	tokens    int
	fragments map[string]*fragment
	// sets has the braces of each selection set, in the order in which they open. The syntax tree lacks them.
	sets []braces
	// literals has each string as it is spelt, by its position in runes.
	literals map[int]string
}

// braces has the position of the one that opens in runes, as the tree has them, and of the one that closes in bytes.
type braces struct{ open, close int }

type fragment struct {
	*ast.FragmentDefinition
	extent  extent
	entered bool
}

// An extent is what a selection set comes to with its fragments spread.
type extent struct {
	depth       int
	incremental bool
}

func parseDocument(text string, options *Options) (*document, error) {
	// The parser's own limit would look like a syntax error.
	d := &document{text: text, maxDepth: parser.MaxNestingDepth, fragments: map[string]*fragment{}, literals: map[int]string{}}
	if options.MaxDepth > 0 {
		d.maxDepth = min(d.maxDepth, options.MaxDepth)
	}
	if !utf8.ValidString(text) {
		return nil, ErrMalformed
	}
	source := &ast.Source{Input: text}
	err := d.scan(source, options.MaxTokens)
	if err != nil {
		return nil, err
	}
	if d.QueryDocument, err = parser.ParseQuery(source); err != nil {
		return nil, ErrMalformed
	}
	for _, f := range d.Fragments {
		if d.fragments[f.Name] != nil {
			return nil, ErrMalformed
		}
		d.fragments[f.Name] = &fragment{FragmentDefinition: f}
	}
	for _, f := range d.Fragments {
		if _, err := d.measureFragment(f.Name, 0); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *document) tooDeep() error {
	return limitf("the document is nested more than %d deep", d.maxDepth)
}

// scan applies the limits before anything recurses. It also refuses what gqlparser reads but the specification
// does not, which would otherwise have the hash of a valid document.
func (d *document) scan(source *ast.Source, maxTokens int) error {
	var (
		lex           = lexer.New(source)
		depth, parens int
		open          []int
		previous      lexer.Type
		runes, offset int
	)
	byteOffset := func(position int) int {
		for ; runes < position; runes++ {
			_, size := utf8.DecodeRuneInString(d.text[offset:])
			offset += size
		}
		return offset
	}
	for count := 1; ; count++ {
		token, err := lex.ReadToken()
		switch {
		case err != nil:
			return ErrMalformed
		case token.Kind == lexer.EOF:
			d.tokens = count - 1
			return nil
		case maxTokens > 0 && count > maxTokens:
			return limitf("the document has more than %d tokens", maxTokens)
		}
		switch token.Kind {
		case lexer.Comment:
			// It counts as a token, because the parser keeps it.
			continue
		case lexer.ParenL:
			parens++
		case lexer.ParenR:
			parens--
		case lexer.BraceL, lexer.BracketL:
			if depth++; depth > d.maxDepth {
				return d.tooDeep()
			}
			if token.Kind == lexer.BraceL && parens == 0 {
				open = append(open, len(d.sets))
				d.sets = append(d.sets, braces{open: token.Pos.Start})
			}
		case lexer.BraceR, lexer.BracketR:
			depth--
			if last := len(open) - 1; token.Kind == lexer.BraceR && parens == 0 && last >= 0 {
				d.sets[open[last]].close = byteOffset(token.Pos.Start)
				open = open[:last]
			}
		case lexer.Int, lexer.Float:
			if end := byteOffset(token.Pos.End); end < len(d.text) && startsName(d.text[end]) {
				return ErrMalformed
			}
		case lexer.String, lexer.BlockString:
			start := byteOffset(token.Pos.Start)
			end := byteOffset(token.Pos.End)
			// gqlparser takes "on" for the keyword, and ends a block string at the last three of its quotes.
			if previous == lexer.Spread || token.Kind == lexer.BlockString && end < len(d.text) && d.text[end] == '"' {
				return ErrMalformed
			}
			d.literals[token.Pos.Start] = d.text[start:end]
		}
		previous = token.Kind
	}
}

func startsName(c byte) bool { return c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// closing returns the offset of the brace that closes a selection set.
func (d *document) closing(set ast.SelectionSet) int {
	i, _ := slices.BinarySearchFunc(d.sets, set[0].GetPosition().Start, func(b braces, start int) int { return b.open - start })
	return d.sets[i-1].close
}

// operation returns the one that a request selects.
func (d *document) operation(name string) (*ast.OperationDefinition, error) {
	var chosen *ast.OperationDefinition
	for _, op := range d.Operations {
		if name == "" || op.Name == name {
			if chosen != nil {
				return nil, ErrMalformed
			}
			chosen = op
		}
	}
	if chosen == nil {
		return nil, ErrMalformed
	}
	return chosen, nil
}

// measure takes a selection set that has others around it. A spread is a level, as an inline fragment is.
func (d *document) measure(set ast.SelectionSet, directives ast.DirectiveList, around int) (extent, error) {
	e := extent{incremental: slices.ContainsFunc(directives, incremental)}
	if len(set) > 0 && around >= d.maxDepth {
		return e, d.tooDeep()
	}
	for _, selection := range set {
		var inner extent
		var err error
		switch s := selection.(type) {
		case *ast.Field:
			inner, err = d.measure(s.SelectionSet, s.Directives, around+1)
		case *ast.InlineFragment:
			inner, err = d.measure(s.SelectionSet, s.Directives, around+1)
		case *ast.FragmentSpread:
			inner, err = d.measureFragment(s.Name, around+1)
			inner.incremental = inner.incremental || slices.ContainsFunc(s.Directives, incremental)
		}
		if err != nil {
			return e, err
		}
		e.depth = max(e.depth, inner.depth+1)
		e.incremental = e.incremental || inner.incremental
	}
	return e, nil
}

func (d *document) measureFragment(name string, around int) (extent, error) {
	f := d.fragments[name]
	switch {
	case f == nil, f.entered && f.extent.depth == 0:
		return extent{}, ErrMalformed
	case !f.entered:
		f.entered = true
		var err error
		f.extent, err = d.measure(f.SelectionSet, f.Directives, around)
		return f.extent, err
	case around+f.extent.depth > d.maxDepth:
		return extent{}, d.tooDeep()
	}
	return f.extent, nil
}

func incremental(d *ast.Directive) bool {
	return d.Name == "defer" || d.Name == "stream" || d.Name == "live"
}
