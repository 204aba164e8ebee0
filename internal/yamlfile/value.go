package yamlfile

import (
	"encoding"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"

	"github.com/larder-cache/larder/internal/duration"
)

// A Value is a scalar, a list or a mapping in a File.
type Value struct {
	file     *File
	node     *yaml.Node
	children []*Value
	key      string // in a mapping
	label    string // what messages call it
	line     int
	failed   bool
	// variables holds those that its text took, by name.
	variables map[string]string
	// shape is set in a probe.
	shape *Shape
}

// Keys gives the target of each key that a mapping may have: see [Value.Decode].
type Keys map[string]any

// Decode reads the value into target, and reports whether nothing in it was wrong.
//
// target is Keys, a func(*Value), an encoding.TextUnmarshaler, or a pointer to a
// string, bool, int, time.Duration, []string or map[string]string.
func (v *Value) Decode(target any) bool {
	if v.IsProbe() {
		v.note(target)
		return false
	}
	switch target := target.(type) {
	case func(*Value):
		target(v)
	case Keys:
		v.decodeKeys(target)
	case *[]string:
		v.decodeList(target)
	case *map[string]string:
		*target = map[string]string{}
		for _, child := range v.entries() {
			child.label = "an entry of " + v.label // a secret may have been typed where its key belongs
			(*target)[child.key], _ = child.Text()
		}
	default:
		if text, ok := v.Text(); ok {
			v.DecodeText(text, target)
		}
	}
	return !v.Failed()
}

// DecodeText is Decode for the value's text, or a part of it.
func (v *Value) DecodeText(text string, target any) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch target := target.(type) {
	case *string:
		*target = text
	case *bool:
		*target = IsTrue(word)
		if !*target && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			v.Errorf("%s must be true or false", v.label)
		}
	case *int:
		if n, err := strconv.Atoi(word); err != nil {
			v.Errorf("%s must be a whole number, in digits alone", v.label)
		} else {
			*target = n
		}
	case *time.Duration:
		if d, err := duration.Parse(word); err != nil {
			v.Errorf("%s must be a duration such as %s", v.label, duration.Examples)
		} else {
			*target = d
		}
	case encoding.TextUnmarshaler:
		switch err := target.UnmarshalText([]byte(strings.TrimSpace(text))); {
		case err == nil:
		case len(v.variables) > 0: // the error may quote any part of the text
			v.Errorf("%s is not valid with the value of %s", v.label, strings.Join(slices.Sorted(maps.Keys(v.variables)), " and "))
		default:
			v.Errorf("%s: %s", v.label, strings.TrimPrefix(err.Error(), "larder: "+v.label+" "))
		}
	default:
		panic(fmt.Sprintf("yamlfile: cannot decode into %T", target))
	}
}

// IsTrue reports whether a text is one of the words for true.
func IsTrue(text string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(text))
}

// Text returns a scalar as it is written, with its variables expanded. So 007 and 1e3 stay as they are.
func (v *Value) Text() (text string, ok bool) {
	switch {
	case v.IsProbe():
		v.note(&text)
		return "", false
	case v.failed:
	case v.node.Kind == yaml.SequenceNode:
		v.Errorf("%s must be a single value, not a list", v.label)
	case v.node.Kind == yaml.MappingNode:
		v.Errorf("%s must be a single value, not a mapping; put one that has braces or a colon in quotes", v.label)
	case isNull(v.node):
		v.Errorf("%s has no value", v.label)
	default:
		text = v.expand()
	}
	return text, !v.failed
}

// Items returns the items of a list. A key without a value has none, and a scalar is its only item.
func (v *Value) Items() []*Value {
	switch {
	case v.IsProbe():
		return v.probeItems()
	case v.node.Kind == yaml.MappingNode:
		v.Errorf("%s must be a list, not a mapping; start each item with a hyphen and a space", v.label)
		return nil
	case v.node.Kind == yaml.ScalarNode && !isNull(v.node):
		return []*Value{v}
	}
	return v.children
}

func (v *Value) decodeList(target *[]string) {
	if isNull(v.node) { // an empty list and no list can mean opposite things
		v.Errorf("%s has no value; write [] for an empty list", v.label)
		return
	}
	*target = []string{}
	for _, item := range v.Items() {
		text, ok := item.Text()
		if item == v && strings.Contains(text, ",") {
			v.Errorf("%s holds a comma; write a list as [a, b]", v.label)
		} else if ok {
			*target = append(*target, text)
		}
	}
}

// Key returns the value of a mapping's key, or nil.
func (v *Value) Key(name string) *Value {
	if i := slices.IndexFunc(v.children, func(child *Value) bool { return child.key == name }); i >= 0 {
		return v.children[i]
	}
	return nil
}

func (v *Value) entries() []*Value {
	if v.IsProbe() {
		return v.probeEntries()
	}
	if v.node.Kind == yaml.MappingNode {
		return v.children
	}
	if !isNull(v.node) {
		v.Errorf(`%s must be a mapping, written as "key: value"`, v.label)
	}
	return nil
}

func (v *Value) decodeKeys(keys Keys) {
	for _, child := range v.entries() {
		if target, known := keys[child.key]; known {
			child.Decode(target)
		} else if v != v.file.Root || !strings.HasPrefix(child.key, "x-") { // a place for anchors
			child.Errorf("unknown key %q; the nearest valid one is %q", child.label, keys.nearest(child.label))
		}
	}
}

// nearest also looks one level down, for a key that has lost its section or its indentation.
func (k Keys) nearest(name string) string {
	name = strings.ToLower(name)
	distances := map[string]int{}
	for key, target := range k {
		distances[key] = levenshtein.ComputeDistance(name, key)
		section, _ := target.(Keys)
		for inner := range section {
			distances[key+": {"+inner+"}"] = min(levenshtein.ComputeDistance(name, inner), levenshtein.ComputeDistance(name, key+"_"+inner))
		}
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(distances)), func(a, b string) int { return distances[a] - distances[b] })
}

// Label returns what messages call the value.
func (v *Value) Label() string { return v.label }

// Errorf adds an error at the value's line to its File.
func (v *Value) Errorf(format string, args ...any) {
	v.failed = true
	v.file.fail(v.line, fmt.Sprintf(format, args...))
}

// Failed reports whether the value, or one inside it, has had an error.
func (v *Value) Failed() bool { return v.failed || slices.ContainsFunc(v.children, (*Value).Failed) }

// Problem returns an error at the value's line, for a text that may quote what was read from the file.
func (v *Value) Problem(text string) Problem {
	return Problem{File: v.file.name, Line: v.line, Text: v.file.Root.conceal(text)}
}
