package quota_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/quota"
)

func TestWhereARequestIsCounted(t *testing.T) {
	for _, c := range []struct{ path, resource, store string }{
		{"/user", "", ""},
		{"/search/issues", "search", ""},
		{"/search/code", "code_search", ""},
		{"/api/v3/search/code", "code_search", ""},
		{"/searching", "", ""},
		{"/graphql", "graphql", ""},
		{"/api/graphql", "graphql", ""},
		{shop, "graphql", ""},
		{"/orgs/graphql", "", ""},
		{"/api/v3/repos/a/graphql", "", ""},
		{"/stores/abc/v3/catalog/products", "", "/stores/abc"},
		{"/stores/abc/graphql", "graphql", "/stores/abc"},
		{"/stores/london/hours", "", ""},
	} {
		for _, u := range []url.URL{{Path: c.path}, {Opaque: c.path}, {Opaque: "//other" + c.path}} {
			u.Host = "API.example:8080"
			r := &http.Request{URL: &u}
			path, resource, site := quota.Path(r), quota.Resource(r), quota.Site(r)
			if path != c.path || resource != c.resource || site != "api.example:8080"+c.store {
				t.Errorf("%#v: got %q, %q and %q", u, path, resource, site)
			}
		}
	}
}

func TestCredential(t *testing.T) {
	of := func(target, head string) string {
		u, err := url.Parse(target)
		if err != nil {
			t.Fatal(err)
		}
		return quota.Credential(&http.Request{URL: u, Header: response(200, "", head, "").Header})
	}
	// Those in a row are one caller, and the first row is nobody.
	seen := map[string]int{"": 0}
	for i, same := range [][]string{
		{of("/", ""), of("/?page=2&token=next", "Cookie: a=secret"), of("/?api_key=", "Authorization: ")},
		{of("/a", "Authorization: secret"), of("/b?page=2", "Authorization: secret\nCookie: a=b")},
		{of("/", "Authorization: secret2")},
		{of("/", "Authorization: secret\nAuthorization: 2")},
		{of("/", "X-Auth-Token: secret")},
		{of("/", "X-Shopify-Access-Token: secret")},
		{of("//ann:secret@example.com/", "")},
		{of("//ann:other@example.com/", "")},
		{of("/?access_token=secret&page=1", ""), of("/?page=2&access_token=%73ecret", "")},
	} {
		if row, ok := seen[same[0]]; ok != (i == 0) {
			t.Errorf("row %d has %q, like row %d: %v", i, same[0], row, ok)
		}
		seen[same[0]] = i
		for _, got := range same {
			if got != same[0] || strings.Contains(got, "secret") {
				t.Errorf("row %d: %q", i, same)
			}
		}
	}
}
