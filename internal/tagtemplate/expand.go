package tagtemplate

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// What one template may give for one document.
const (
	MaxTexts = 10_000
	maxBytes = 4 << 20
)

// ErrTooMany is for a template that would pass those limits.
var ErrTooMany = fmt.Errorf("it gives more than %d texts or %d MiB", MaxTexts, maxBytes>>20)

// lenient takes what senders' own parsers do. Of two members with one name, the last counts.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// IsObject reports whether a document is one JSON object.
func IsObject(document []byte) bool {
	return jsontext.Value(document).Kind() == '{' && jsontext.Value(document).IsValid(lenient...)
}

// An Escape returns a value as it must be written after the template's text so far.
type Escape func(before, value string) string

// Expand returns the texts that a document gives, each once, in one pass over it. Numbers
// keep their digits. escape may be nil.
//
// A field that is missing, null, empty or an object gives no text. That is an error,
// returned with the texts that other elements gave. No error quotes the document.
func (t *Template) Expand(document []byte, escape Escape) ([]string, error) {
	if len(t.fields) == 0 {
		return []string{t.text}, nil
	}
	// A bytes.Buffer is parsed in place.
	w := walk{fields: t.fields, decoder: jsontext.NewDecoder(bytes.NewBuffer(document), lenient...)}
	rows, err := w.value(&t.root)
	if err != nil {
		return nil, err
	}
	var texts []string
	seen, size := map[string]bool{}, 0
	for _, values := range rows {
		text := t.join(values, escape)
		if size += len(text); size > maxBytes {
			return nil, ErrTooMany
		}
		if !seen[text] {
			seen[text], texts = true, append(texts, text)
		}
	}
	return texts, w.unfilled
}

func (t *Template) join(values row, escape Escape) string {
	var text strings.Builder
	for i, value := range values {
		if text.WriteString(t.literals[i]); escape != nil {
			value = escape(text.String(), value)
		}
		text.WriteString(value)
	}
	return text.String() + t.literals[len(values)]
}

// A row has a value for each field that is beneath some node, and "" for the others.
type row []string

type walk struct {
	fields   []field
	decoder  *jsontext.Decoder
	unfilled error
	// multiplied counts the rows of all products. A limit on each alone would
	// let every element of a long array cost as much as the limit allows.
	multiplied int
}

// value reads the next value, and returns the rows that it gives for the fields beneath n.
func (w *walk) value(n *node) ([]row, error) {
	switch kind := w.decoder.PeekKind(); {
	case kind == '[':
		return w.array(n)
	case kind == '{' && !n.isLeaf():
		return w.object(n)
	case kind == 'n':
		w.lack(n, "null")
	case kind == '{' || !n.isLeaf():
		// Not even "?" allows it: the template is wrong about the document's shape.
		w.complain(n.fields[0], "not a string, a number or a boolean at that path")
	default:
		return w.scalar(n)
	}
	return nil, w.skip()
}

func (w *walk) scalar(n *node) ([]row, error) {
	token, err := w.decoder.ReadToken()
	if err != nil {
		return nil, errSyntax
	}
	text := token.String()
	if text == "" {
		w.lack(n, "empty")
		return nil, nil
	}
	values := make(row, len(w.fields))
	for _, i := range n.fields {
		values[i] = text
	}
	return []row{values}, nil
}

// array flattens nested arrays in one loop, so that no row is handled once for each level.
func (w *walk) array(n *node) (rows []row, err error) {
	seen, size := map[string]bool{}, 0
	for outside := w.decoder.StackDepth(); ; {
		if kind := w.decoder.PeekKind(); kind == '[' || kind == ']' {
			if _, err := w.decoder.ReadToken(); err != nil {
				return nil, errSyntax
			}
			if w.decoder.StackDepth() == outside {
				return rows, nil
			}
			continue
		}
		found, err := w.value(n)
		if err != nil {
			return nil, err
		}
		for _, values := range found {
			// Decoded strings are valid UTF-8, which never has this byte.
			if key := strings.Join(values, "\xff"); !seen[key] {
				seen[key], size, rows = true, size+len(key), append(rows, values)
			}
			if len(rows) > MaxTexts || size > maxBytes {
				return nil, ErrTooMany
			}
		}
	}
}

func (w *walk) object(n *node) ([]row, error) {
	members, present := make([][]row, len(n.children)), make([]bool, len(n.children))
	_, err := w.decoder.ReadToken()
	for err == nil && w.decoder.PeekKind() != '}' {
		token, failed := w.decoder.ReadToken()
		if failed != nil {
			return nil, errSyntax
		}
		name := token.String()
		if i := slices.IndexFunc(n.children, func(child *node) bool { return child.name == name }); i >= 0 {
			members[i], err = w.value(n.children[i])
			present[i] = true
		} else {
			err = w.skip()
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err := w.decoder.ReadToken(); err != nil {
		return nil, errSyntax
	}
	for i, child := range n.children {
		if !present[i] {
			w.lack(child, "missing")
		}
	}
	return w.product(members)
}

func (w *walk) product(factors [][]row) ([]row, error) {
	if slices.ContainsFunc(factors, func(rows []row) bool { return len(rows) == 0 }) {
		return nil, nil
	}
	rows := factors[0]
	for _, factor := range factors[1:] {
		if len(rows) > 1 && len(factor) > 1 {
			if w.multiplied += len(rows) * len(factor); w.multiplied > MaxTexts {
				return nil, ErrTooMany
			}
		}
		merged := make([]row, 0, len(rows)*len(factor))
		for _, left := range rows {
			for _, right := range factor {
				values := make(row, len(left))
				for i := range values {
					values[i] = cmp.Or(left[i], right[i])
				}
				merged = append(merged, values)
			}
		}
		rows = merged
	}
	return rows, nil
}

// errSyntax stands for the decoder's errors, which quote the document.
var errSyntax = errors.New("the document is not valid JSON")

func (w *walk) skip() error {
	if w.decoder.SkipValue() != nil {
		return errSyntax
	}
	return nil
}

// lack notes that the fields beneath n have no value.
func (w *walk) lack(n *node, how string) {
	for _, i := range n.fields {
		if !w.fields[i].optional {
			w.complain(i, how)
		}
	}
}

func (w *walk) complain(field int, how string) {
	if w.unfilled == nil {
		w.unfilled = fmt.Errorf("%s is %s", w.fields[field].path, how)
	}
}
