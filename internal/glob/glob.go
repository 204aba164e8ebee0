// Package glob matches the names of cookies and query parameters.
package glob

import "strings"

// Names is a set of names. One that ends in "*" stands for all that start with the rest.
type Names []string

// Has reports whether a name is in the set.
func (n Names) Has(name string) bool {
	for _, listed := range n {
		if prefix, open := strings.CutSuffix(listed, "*"); listed == name || (open && strings.HasPrefix(name, prefix)) {
			return true
		}
	}
	return false
}
