package edge

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/larder-cache/larder/internal/urltag"
)

// The paths of a tag reach the page that it stands for, and survive being stored with spaces between them.
func FuzzMappings(f *testing.F) {
	f.Add("product:", "/products/", "a b/é*?{id}")
	f.Add("a.(", "/a b/", strings.Repeat("é", maxPath))
	f.Fuzz(func(t *testing.T, tagPrefix, pathPrefix, id string) {
		all, err := parseMappings(map[string][]string{tagPrefix + "{id}": {pathPrefix + "{id}"}})
		if err != nil || id == "" || strings.Contains(tagPrefix, "{") || strings.HasPrefix(tagPrefix+id, urltag.Prefix) || !utf8.ValidString(tagPrefix) {
			return
		}
		page := (&url.URL{Path: pathPrefix + id}).EscapedPath()
		for _, tag := range []string{tagPrefix + id, urltag.For("shop.example", page+"?a=1")} {
			paths := all.of(tag)
			if len(paths) != 1 || !reaches(paths[0], page) || len(strings.Fields(paths[0])) != 1 || len(paths[0]) > 3*maxPath+1 {
				t.Fatalf("%q has the paths %q, for %q", tag, paths, page)
			}
		}
	})
}
