package yamlfile

import (
	"iter"

	"go.yaml.in/yaml/v4"
)

// IsMapping is for a value that has a short form and a long one.
func (v *Value) IsMapping() bool { return v.node.Kind == yaml.MappingNode }

// Entries returns those of a mapping whose keys the user chooses.
func (v *Value) Entries() iter.Seq2[string, *Value] {
	return func(yield func(string, *Value) bool) {
		for _, child := range v.entries() {
			if !yield(child.key, child) {
				return
			}
		}
	}
}
