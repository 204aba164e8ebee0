package gqldoc

import (
	"slices"
	"strings"
)

// idFields has the names of id fields by type, and the plain ones under "".
type idFields map[string][]string

func newIDFields(fields []string) idFields {
	ids := idFields{}
	for _, f := range fields {
		typeName, name, typed := strings.Cut(f, ".")
		if !typed {
			typeName, name = "", f
		}
		ids[typeName] = append(ids[typeName], name)
	}
	return ids
}

func (ids idFields) of(typeName string) []string {
	if own, ok := ids[typeName]; ok {
		return own
	}
	return ids[""]
}

// named reports whether a field of this name is an id of any type.
func (ids idFields) named(name string) bool {
	for _, names := range ids {
		if slices.Contains(names, name) {
			return true
		}
	}
	return false
}

// fields returns the id fields that an object type has.
func (ids idFields) fields(t *composite) []*field {
	var out []*field
	for _, name := range ids.of(t.name) {
		if f := t.field(name); f != nil && f.shape != "" {
			out = append(out, f)
		}
	}
	return out
}
