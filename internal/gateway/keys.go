package gateway

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/yamlfile"
)

// This file joins what the file's readers accept with what is said of each key.
// The schema, the reference and the effective configuration are all made from that.

// A key is one of the file's, or the file itself. Its items and entries share its path and its note.
type key struct {
	*yamlfile.Shape
	note
	// path has no step for a list or for a key that the user chooses, as in webhooks.events.tags.
	path string
	flag *kong.Flag // nil if only the file can set it

	item, entry *key
	// keys are in the order in which they are shown, and a variant's name ends its path.
	keys, variants []*key
}

// A note is what a reader's code does not say.
type note struct {
	text string
	// usual is the default, as it would be written. It is empty if there is none, or if text has to explain it.
	usual   string
	choices []string
	secrecy secrecy
}

type secrecy int

const (
	open secrecy = iota
	secret
	// partlySecret is for a URL.
	partlySecret
)

// describe returns the file's key. Its flags have c's values.
func (c *Config) describe() *key {
	flags := map[string]*kong.Flag{}
	for _, flag := range flagsOf(c) {
		flags[keyOf(flag.Name)] = flag
	}
	blank := Config{file: fromFile{places: map[string]*yamlfile.Value{}}}
	return newKey("", yamlfile.ShapeOf(blank.keys()), flags)
}

func newKey(path string, shape *yamlfile.Shape, flags map[string]*kong.Flag) *key {
	if shape == nil {
		return nil
	}
	k := &key{Shape: shape, path: path, flag: flags[path], note: noteOf(path, flags)}
	k.item, k.entry = newKey(path, shape.Item, flags), newKey(path, shape.Entry, flags)
	children := func(shapes map[string]*yamlfile.Shape) (all []*key) {
		for _, name := range slices.Sorted(maps.Keys(shapes)) {
			all = append(all, newKey(strings.TrimPrefix(path+"."+name, "."), shapes[name], flags))
		}
		return all
	}
	k.keys, k.variants = children(shape.Keys), children(shape.Variants)
	slices.SortStableFunc(k.keys, func(a, b *key) int { return a.rank() - b.rank() })
	return k
}

func (k *key) name() string { return k.path[strings.LastIndexByte(k.path, '.')+1:] }

// rank puts what a thing is first, and what has keys of its own last.
func (k *key) rank() int {
	switch {
	case k.path == "origin" || slices.Contains([]string{"kind", "path", "host", "operation", "field", "type", "tag"}, k.name()):
		return 0
	case len(k.inner().keys)+len(k.inner().variants) > 0:
		return 2
	}
	return 1
}

// inner returns the key that has the keys, for a list or a mapping of mappings.
func (k *key) inner() *key {
	if len(k.keys) > 0 {
		return k
	}
	return cmp.Or(k.item, k.entry, k)
}

func (k *key) isText() bool {
	_, typed := scalarKinds[k.Scalar]
	return !typed
}

// noteOf returns a key's own note, or else that of the key which it is read like.
func noteOf(path string, flags map[string]*kong.Flag) note {
	n, found := notes[path]
	if flag := flags[path]; flag != nil {
		help := flagName.ReplaceAllStringFunc(flag.Help, func(name string) string { return "`" + keyOf(name[2:]) + "`" })
		n.text, n.usual = strings.TrimSpace(help+" "+n.text), cmp.Or(n.usual, flag.Default)
		return n
	}
	switch steps := strings.Split(path, "."); {
	case found || len(steps) < 2:
		return n
	case steps[0] == "graphql":
		return noteOf("rules."+strings.TrimPrefix(strings.Join(steps[1:], "."), "rules."), flags)
	case steps[0] == "rules" && steps[1] == "budget":
		return noteOf(strings.Join(steps[1:], "."), flags)
	case steps[0] == "edge" && cdnKinds[steps[1]] != nil:
		return noteOf(strings.Join(slices.Delete(steps, 1, 2), "."), flags)
	}
	return n
}
