package urllist

import (
	"encoding/xml"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add(" HTTPS://Bücher.example:443/a/../%2e/b c\\d?q=\"é\"#top")
	f.Add("/.//a?")
	f.Add("http://a\uFF0Fb")
	f.Add("http://[::1]:8080")
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Parse(text)
		if err != nil {
			return
		}
		whole := "http://shop.example" + a.Target
		if a.Host != "" {
			whole = a.Scheme + "://" + a.Host + a.Target
		}
		if again, err := Parse(whole); err != nil || again.Target != a.Target || (a.Host != "" && again != a) {
			t.Fatalf("%q is %#v, which is read again as %#v, %v", text, a, again, err)
		}
		if _, err := url.Parse(whole); err != nil {
			t.Fatalf("%q is %#v: %v", text, a, err)
		}
	})
}

// A list has the same pages when it is written as a sitemap.
func FuzzList(f *testing.F) {
	f.Add("\uFEFF# pages\r\n/a?b&c\r/d\n\n https://shop.example/é \n/a?b&c")
	f.Add("<urlset><url><loc>/a</loc></url><x:y xmlns:x='x'/></urlset>")
	f.Add("\xff\xfe/\x00a\x00")
	read := func(document string) (addresses []Address, err error) {
		err = scan("list", strings.NewReader(document), func(e entry) error {
			a, err := Parse(e.text)
			addresses = append(addresses, a)
			return err
		})
		return addresses, err
	}
	f.Fuzz(func(t *testing.T, document string) {
		want, err := read(document)
		if err != nil {
			return
		}
		var sitemap strings.Builder
		for i, a := range want {
			want[i] = Address{"http", "shop.example", a.Target}
			sitemap.WriteString("<url><loc>http://shop.example")
			if err := xml.EscapeText(&sitemap, []byte(a.Target)); err != nil {
				t.Fatal(err)
			}
			sitemap.WriteString("</loc></url>")
		}
		if got, err := read("<urlset>" + sitemap.String() + "</urlset>"); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q has %q, but as a sitemap %q, %v", document, want, got, err)
		}
	})
}
