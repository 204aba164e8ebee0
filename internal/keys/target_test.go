package keys_test

import (
	"testing"

	"github.com/larder-cache/larder/internal/keys"
)

func TestTargetKeepsNoValue(t *testing.T) {
	for target, want := range map[string]string{
		"":                                      "",
		"/a/b":                                  "/a/b",
		"/p?page=2&filter[id]=s":                "/p?page=*&filter[id]=*",
		"/p?secret":                             "/p?*",
		"/p?c2VjcmV0=&c2VjcmV0==":               "/p?*&*",
		"/p?a=1;token=secret":                   "/p?a=*",
		"/p?https://ann:secret@b.test/?x=1":     "/p?*",
		"/p?0123456789abcdef0123456789abcdef=1": "/p?*",
		"/a;jsessionid=secret/b;v=secret?x=1":   "/a;*/b;*?x=*",
		"/p#access_token=secret?a=1":            "/p",
	} {
		if got := string(keys.AppendTarget(nil, target)); got != want {
			t.Errorf("%s becomes %s; want %s", target, got, want)
		}
	}
}
