package export

import (
	"path"
	"path/filepath"
	"testing"

	"github.com/larder-cache/larder/internal/urllist"
)

func FuzzFileStaysInItsFolder(f *testing.F) {
	f.Add("http://shop.example:8080/a/%2e%2e%2Fb/", true)
	f.Add("http://../a", true)
	f.Add("/a/.. /é", false)
	f.Fuzz(func(t *testing.T, text string, byHost bool) {
		a, err := urllist.Parse(text)
		if err != nil {
			return
		}
		page := urllist.Page{Address: a}
		l, err := newLayout([]urllist.Page{page}, byHost)
		if err != nil {
			return
		}
		if name, err := l.claim(page); err == nil && (!filepath.IsLocal(name) || path.Clean(name) != name || path.Clean(fold(name)) != fold(name)) {
			t.Fatalf("%q would be written to %q", text, name)
		}
	})
}
