package yamlfile

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxWeight bounds the tree once aliases are followed, since a few lines of them can
// stand for gigabytes. A value weighs about as many bytes as it takes.
const maxWeight, valueWeight = 32 << 20, 256

// A builder turns the parser's graph into a tree, in which no alias or merge key is left.
type builder struct {
	file   *File
	weight int
	open   map[*yaml.Node]bool // the nodes that are being built
	broken bool
}

func (f *File) build(root *yaml.Node) *Value {
	b := builder{file: f, open: map[*yaml.Node]bool{}}
	if v := b.value(root, "the file"); !b.broken {
		return v
	}
	return nil
}

func (b *builder) value(node *yaml.Node, label string) *Value {
	v := &Value{file: b.file, label: label, line: node.Line}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	v.node = node
	b.weight += valueWeight + len(node.Value)
	switch {
	case b.broken:
		return v
	case b.open[node]:
		b.giveUp(v, "this alias is inside its own anchor")
		return v
	case b.weight > maxWeight:
		b.giveUp(v, "the file holds too many values once its aliases are expanded")
		return v
	case node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!"):
		v.Errorf("%s starts with !, which YAML takes for a tag; put it in quotes", label)
	}
	b.open[node] = true
	defer delete(b.open, node)
	if node.Kind == yaml.MappingNode {
		b.mapping(v)
		return v
	}
	for _, item := range node.Content {
		v.children = append(v.children, b.value(item, "an item of "+label))
	}
	return v
}

func (b *builder) giveUp(v *Value, text string) {
	b.broken = true
	v.Errorf("%s", text)
}

func (b *builder) mapping(v *Value) {
	lines := map[string]int{}
	var merged []*Value
	for i := 0; i < len(v.node.Content) && !b.broken; i += 2 {
		key := v.node.Content[i]
		if key.Kind != yaml.ScalarNode {
			v.failed = true
			b.file.fail(key.Line, "a key must be a plain name; put a value that starts with { in quotes")
			continue
		}
		child := b.value(v.node.Content[i+1], quotable(key.Value))
		child.key, child.line = key.Value, key.Line
		if first, repeated := lines[key.Value]; repeated {
			b.file.fail(key.Line, fmt.Sprintf("%s is given twice; the first is on line %d", child.label, first))
			continue
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			v.children = append(v.children, child)
		case child.node.Kind == yaml.SequenceNode:
			merged = child.children
		default:
			merged = []*Value{child}
		}
	}
	// A mapping's own keys beat merged ones, and an earlier source beats a later.
	for _, source := range merged {
		for _, child := range source.entries() {
			if _, given := lines[child.key]; !given {
				lines[child.key] = child.line
				v.children = append(v.children, child)
			}
		}
		v.failed = v.failed || source.failed
	}
}

var afterName = regexp.MustCompile(`(?s)[^\pL\pN_.<-].*`)

// quotable cuts a key short, because without the space after its colon it holds its value too.
func quotable(key string) string { return afterName.ReplaceAllString(key, "...") }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
