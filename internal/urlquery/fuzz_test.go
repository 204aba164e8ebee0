package urlquery_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/glob"
	"github.com/larder-cache/larder/internal/urlquery"
)

// An origin reads from the normal form what it would have read from the client's, but for what is dropped.
func FuzzTarget(f *testing.F) {
	f.Add("b=2&a[1]=x&%61[0]=y&&A=1&utm_source=z&re%66=1&b=1", false)
	f.Add("b&a=%zz;c&ref[]=1&=&x+y=?", true)
	f.Fuzz(func(t *testing.T, query string, exact bool) {
		filter := urlquery.Filter{Only: glob.Names{"*"}, Drop: glob.Names{"ref"}, Exact: exact}
		normal := filter.Target("/p?" + query)
		path, kept, _ := strings.Cut(normal, "?")
		if again := filter.Target(normal); path != "/p" || again != normal {
			t.Fatalf("%q becomes %q, and then %q", query, normal, again)
		}
		want, malformed := url.ParseQuery(query)
		got, _ := url.ParseQuery(kept)
		for name, values := range want {
			if name == "ref" || strings.HasPrefix(name, "ref[") {
				values = nil
			}
			if !slices.Equal(got[name], values) {
				t.Fatalf("%q becomes %q, where %q is %q", query, normal, name, got[name])
			}
			value, found := urlquery.Lookup("/p?"+query, name)
			if plain, _ := url.QueryUnescape(value); malformed == nil && name != "" && (!found || plain != want.Get(name)) {
				t.Fatalf("%q in %q is %q", name, query, value)
			}
		}
		if len(got) > len(want) {
			t.Fatalf("%q becomes %q, which has more", query, normal)
		}
	})
}
