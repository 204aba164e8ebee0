// Package esi reads the part of Edge Side Includes 1.0 that Larder carries out:
// include, remove, comment, and <!--esi -->.
package esi

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// A Node is a stretch of text or, if it has a Src, an include.
type Node struct {
	Text     []byte
	Src, Alt string
	// Optional is set by onerror="continue".
	Optional bool
}

// MaxIncludes is the most includes in a page, with those in its fragments.
const MaxIncludes = 256

// maxNodes keeps a document that is all markup from taking several times its size.
const maxNodes = 64 * MaxIncludes

type parser struct {
	document []byte
	nodes    []Node
	includes int
	// unclosed is set once no "-->" is left, so that each "<!--" does not search to the end again.
	unclosed bool
}

// MarkLength is the most bytes that Marked needs to see together.
const MarkLength = len("<!--esi")

// Marked reports whether text has the start of any ESI.
func Marked(text []byte) bool {
	return bytes.Contains(text, []byte("<esi:")) || bytes.Contains(text, []byte("<!--esi"))
}

// Parse returns the nodes of a document, whose texts point into it. marked is false if it has no ESI.
// An element that is not supported is an error, since passing it on could show what it was to hide.
func Parse(document []byte) (nodes []Node, marked bool, err error) {
	if !Marked(document) {
		return []Node{{Text: document}}, false, nil
	}
	p := parser{document: document}
	if at, err := p.parse(0, len(document)); err != nil {
		return nil, true, fmt.Errorf("line %d: %w", 1+bytes.Count(document[:at], []byte("\n")), err)
	}
	return p.nodes, true, nil
}

// parse reads a stretch of the document. If it fails, it says where.
func (p *parser) parse(start, end int) (at int, err error) {
	for at = start; ; {
		next := bytes.IndexByte(p.document[at:end], '<')
		if next < 0 {
			p.text(start, end)
			return end, nil
		}
		at += next
		switch rest := p.document[at:end]; {
		case len(p.nodes) > maxNodes:
			return at, fmt.Errorf("the document has more than %d ESI elements", maxNodes)
		case has(rest, "<!--esi") && len(rest) > len("<!--esi") && !isLetter(rest[len("<!--esi")]):
			length := bytes.Index(rest, []byte("-->"))
			if length < 0 {
				return at, errors.New("<!--esi has no -->")
			}
			p.text(start, at)
			if at, err := p.parse(at+len("<!--esi"), at+length); err != nil {
				return at, err
			}
			at += length + len("-->")
			start = at
		case has(rest, "<!--") && !p.unclosed: // what an ordinary comment holds is not carried out
			length := bytes.Index(p.document[at+len("<!"):], []byte("-->"))
			if p.unclosed = length < 0; !p.unclosed {
				at = min(end, at+len("<!")+length)
			}
		case has(rest, "<esi:"):
			p.text(start, at)
			after, err := p.element(rest[len("<esi:"):])
			if err != nil {
				return at, err
			}
			at = end - len(after)
			start = at
		default:
			at++
		}
	}
}

func has(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func (p *parser) text(start, end int) {
	if start < end {
		p.nodes = append(p.nodes, Node{Text: p.document[start:end:end]})
	}
}

const space = " \t\r\n"

// element reads what follows "<esi:", and returns what follows the element.
func (p *parser) element(rest []byte) (after []byte, err error) {
	length := 0
	for length < min(len(rest), 16) && isLetter(rest[length]) {
		length++
	}
	name := string(rest[:length])
	if name != "include" && name != "remove" && name != "comment" {
		return nil, fmt.Errorf("<esi:%s> is not supported", name)
	}
	node, rest, err := attributes(rest[length:])
	if err != nil {
		return nil, fmt.Errorf("<esi:%s> %w", name, err)
	}
	rest, empty := bytes.CutPrefix(rest, []byte("/"))
	rest = rest[len(">"):]
	endTag := []byte("</esi:" + name + ">")
	switch {
	case empty:
	case name == "remove":
		if _, rest, empty = bytes.Cut(rest, endTag); !empty {
			return nil, errors.New("<esi:remove> has no end tag")
		}
	default: // templates written as HTML have an end tag, or leave the element open
		if after, ended := bytes.CutPrefix(bytes.TrimLeft(rest, space), endTag); ended {
			rest = after
		}
	}
	switch {
	case name != "include":
	case node.Src == "":
		return nil, errors.New("<esi:include> has no src")
	case p.includes == MaxIncludes:
		return nil, fmt.Errorf("the document has more than %d includes", MaxIncludes)
	default:
		p.nodes, p.includes = append(p.nodes, node), p.includes+1
	}
	return rest, nil
}

// entities are those that escaping a URL gives. HTML's whole list would make a sign of the "&copy" in a query.
var entities = strings.NewReplacer("&amp;", "&", "&#38;", "&", "&lt;", "<", "&gt;", ">", "&quot;", `"`, "&#34;", `"`,
	"&apos;", "'", "&#39;", "'", "&#039;", "'", "&#x27;", "'", "&#43;", "+", "&#x2F;", "/", "&#x3D;", "=")

// attributes reads up to the "/>" or ">" that ends a tag.
func attributes(rest []byte) (node Node, end []byte, err error) {
	for {
		if rest = bytes.TrimLeft(rest, space); has(rest, ">") || has(rest, "/>") {
			return node, rest, nil
		}
		name, after, _ := bytes.Cut(rest, []byte("="))
		name, after = bytes.TrimRight(name, space), bytes.TrimLeft(after, space)
		if bytes.ContainsAny(name, "<>") || (!has(after, `"`) && !has(after, "'")) {
			return node, nil, errors.New(`must end with "/>", and have attributes such as src="/path"`)
		}
		value, after, closed := bytes.Cut(after[1:], after[:1])
		if !closed {
			return node, nil, errors.New("has a quote that is not closed")
		}
		switch rest = after; string(name) {
		case "src":
			node.Src = strings.Trim(entities.Replace(string(value)), space)
		case "alt":
			node.Alt = strings.Trim(entities.Replace(string(value)), space)
		case "onerror":
			node.Optional = string(value) == "continue"
		}
	}
}
