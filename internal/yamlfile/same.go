package yamlfile

import "slices"

// Same reports whether two values, either of which may be nil, say the same, however they are laid out.
func Same(a, b *Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	if a.node.Kind != b.node.Kind || a.node.Value != b.node.Value || len(a.children) != len(b.children) {
		return false
	}
	if !a.IsMapping() {
		return slices.EqualFunc(a.children, b.children, Same)
	}
	return !slices.ContainsFunc(a.children, func(child *Value) bool { return !Same(child, b.Key(child.key)) })
}
