package sqlite

import (
	"path/filepath"
	"strings"
	"testing"
)

// Any absolute path is taken as it is written, whatever options follow it.
func FuzzParseURL(f *testing.F) {
	f.Add("a b/%41?#.db", "max_size=2MiB&max_marks=1000")
	f.Add("~/:memory:", "max_size=9EiB")
	f.Fuzz(func(t *testing.T, name, options string) {
		if strings.Contains(options, "?") {
			return
		}
		want, _ := filepath.Abs("/cache/" + name)
		got, l, err := parseURL("sqlite:" + want + "?" + options)
		if (err == nil && (got != want || l == limits{})) || (err != nil && options == "") {
			t.Fatalf("%q with %q is read as %q, %+v, %v", want, options, got, l, err)
		}
	})
}
