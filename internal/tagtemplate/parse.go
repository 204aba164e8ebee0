// Package tagtemplate fills texts such as "file:{commits[].modified[]}" from a JSON document.
//
// A field is a path of names between braces. An array anywhere on the path gives a text
// for each of its elements, whether or not "[]" says so. A final "?" lets the field be missing.
package tagtemplate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxLength = 1024

// A Template is safe for concurrent use.
type Template struct {
	text string
	// literals surround the fields, so there is one more of them.
	literals []string
	fields   []field
	root     node
}

type field struct {
	path     string
	optional bool
}

// A node is a step of one or more paths. Paths that begin alike share their nodes, which is
// what makes two fields of one array come from the same element.
type node struct {
	name     string
	children []*node
	// fields are those whose paths end here or, if there are children, beneath.
	fields []int
}

var step = regexp.MustCompile(`^([\pL\pN_$@:/-]+)(\[\])*$`)

// Parse reads a template.
func Parse(text string) (*Template, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return nil, errors.New("it is empty")
	case len(text) > maxLength:
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	t := &Template{text: text}
	for {
		literal, rest, opened := strings.Cut(text, "{")
		if strings.Contains(literal, "}") {
			return nil, errors.New("a } has no { before it")
		}
		if t.literals = append(t.literals, literal); !opened {
			return t, nil
		}
		path, rest, closed := strings.Cut(rest, "}")
		if !closed {
			return nil, errors.New("a { is not closed")
		}
		if err := t.addField(path); err != nil {
			return nil, err
		}
		text = rest
	}
}

func (t *Template) addField(written string) error {
	path, optional := strings.CutSuffix(written, "?")
	index, at := len(t.fields), &t.root
	t.fields = append(t.fields, field{path, optional})
	at.fields = append(at.fields, index)
	steps := strings.Split(path, ".")
	for i, text := range steps {
		match := step.FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf("{%s} is not a path such as {repository.id} or {commits[].modified[]}", written)
		}
		known := slices.IndexFunc(at.children, func(child *node) bool { return child.name == match[1] })
		if known < 0 {
			known, at.children = len(at.children), append(at.children, &node{name: match[1]})
		}
		at = at.children[known]
		if last := i == len(steps)-1; len(at.fields) > 0 && last != at.isLeaf() {
			return fmt.Errorf("{%s} and {%s} need %s to be both a value and an object", t.fields[at.fields[0]].path, path, at.name)
		}
		at.fields = append(at.fields, index)
	}
	return nil
}

func (n *node) isLeaf() bool { return len(n.children) == 0 }

// String returns the template as it was written.
func (t *Template) String() string { return t.text }

// Fill returns the text with the same value in every field.
func (t *Template) Fill(value string) string { return strings.Join(t.literals, value) }
