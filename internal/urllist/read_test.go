package urllist

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func wrap(root, child string, locs []string) string {
	text := "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<" + root + ` xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">`
	for _, loc := range locs {
		text += fmt.Sprintf("\n<%s><loc>%s</loc><lastmod>2026-01-01</lastmod></%[1]s>", child, loc)
	}
	return text + "</" + root + ">"
}

func urlset(locs ...string) string { return wrap("urlset", "url", locs) }
func index(locs ...string) string  { return wrap("sitemapindex", "sitemap", locs) }

func zipped(text string) string {
	var b strings.Builder
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	io.WriteString(w, text)
	w.Close()
	return b.String()
}

func utf16(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

// read returns the pages, separated by spaces, or else the error.
func read(t *testing.T, in Input) string {
	pages, err := Read(t.Context(), in)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, page := range pages {
		all = append(all, page.Host+page.Target)
	}
	return strings.Join(all, " ")
}

func readText(t *testing.T, text string) string {
	return read(t, Input{Sources: []string{"-"}, Stdin: strings.NewReader(text)})
}

func gatewayWith(documents map[string]string) func(context.Context, Address) (*http.Response, error) {
	return func(_ context.Context, a Address) (*http.Response, error) {
		w := httptest.NewRecorder()
		if text, ok := documents[a.Host+a.Target]; ok {
			io.WriteString(w, text)
		} else {
			w.WriteHeader(404)
		}
		return w.Result(), nil
	}
}

func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(name), 0o777)
		if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryFormGivesTheSamePages(t *testing.T) {
	const list, want = "https://shop.test/é\n/b?x=1&y=2\n", "shop.test/%C3%A9 /b?x=1&y=2"
	sitemap := urlset("https://shop.test/é", "/b?x=1&amp;y=2")
	for name, text := range map[string]string{
		"clean":          list,
		"CRLF and BOM":   "\uFEFF" + strings.ReplaceAll(list, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(list, "\n", "\r"),
		"UTF-16":         utf16(list),
		"gzip":           zipped(list),
		"untidy":         "# pages\n\n \thttps://shop.test/é#top\u00a0\n  # more\n\uFEFF/b?x=1&y=2 # b\nhttps://SHOP.test/%C3%A9",
		"sitemap":        sitemap,
		"padded sitemap": "\uFEFF\n\n" + urlset("\n https://shop.test/é\n", "<![CDATA[/b?x=1&y=2]]>"),
		"UTF-16 sitemap": zipped(utf16(strings.Replace(sitemap, "UTF-8", "UTF-16", 1))),
		"extensions":     strings.ReplaceAll(sitemap, "<url>", `<x:a xmlns:x="x"/><url xmlns:i="i"><i:loc>/c</i:loc><i:image><loc>/d</loc></i:image>`),
	} {
		if got := readText(t, text); got != want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestBadInputNamesFileLineAndCause(t *testing.T) {
	whole := zipped(strings.Repeat("/a\n", 5000))
	for text, want := range map[string]string{
		"/a\n\n# c\nshop.test/b":                    "stdin:4: not a URL",
		"/a\n/" + strings.Repeat("x", 1<<17):        "stdin:2: the URL is longer",
		"# nothing":                                 "no URLs",
		"<!DOCTYPE html><html lang=en>":             "stdin:1: it is an HTML page",
		"\n<HTML><body>":                            "stdin:2: it is an HTML page",
		`<?xml version="1.0"?><rss></rss>`:          "its root is <rss>",
		urlset("/a", "b"):                           "stdin:4: not a URL",
		urlset("/a", "/b?a&hunter2=1"):              "stdin:4: the XML is malformed: write & as &amp;",
		strings.TrimSuffix(urlset("/a"), "urlset>"): "unexpected EOF",
		"<urlset><url/></urlset>":                   "a <url> has no <loc>",
		whole[:len(whole)-9]:                        "unexpected EOF",
		zipped("/a\n")[:20]:                         "unexpected EOF",
		strings.Repeat(zipped(strings.Repeat("#"+strings.Repeat("x", 1<<15)+"\n", 32)), 101): "stdin: it is larger than 100 MiB",
	} {
		if got := readText(t, text); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40q gives %q; want %q", text, got, want)
		}
	}
}

func TestSiteCompletesPaths(t *testing.T) {
	got := read(t, Input{URLs: []string{"/a", "https://shop.test/a", "https://blog.test/a"}, Site: Address{Scheme: "https", Host: "shop.test"}})
	if got != "shop.test/a blog.test/a" {
		t.Errorf("got %q", got)
	}
}

func TestLocalIndexFindsItsChildrenBesideItOrAtTheGateway(t *testing.T) {
	inFolderWith(t, map[string]string{
		"outside.xml": urlset("/outside"),
		"site/index.xml": index("https://shop.test/maps/a.xml.gz", "https://shop.test/de/b.xml", "c.xml", "https://shop.test/maps/a.xml.gz",
			"https://shop.test/fr/a.xml.gz", "https://shop.test/en/index.xml", "https://shop.test/..%2Foutside.xml"),
		"site/a.xml.gz": zipped(urlset("/a")),
		"site/de/b.xml": urlset("/b"),
		"site/c.xml":    urlset("/c"),
	})
	got := read(t, Input{Sources: []string{"site/index.xml"}, Gateway: gatewayWith(map[string]string{
		"shop.test/fr/a.xml.gz": urlset("/fr"), "shop.test/en/index.xml": urlset("/en"), "shop.test/..%2Foutside.xml": urlset("/gateway"),
	})})
	if got != "/a /b /c /fr /en /gateway" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheNamedHostIsCalled(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was called") }))
	defer other.Close()
	named := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2":
			w.WriteHeader(401)
		case r.URL.Path == "/index.xml":
			io.WriteString(w, index("http://"+r.Host+"/own.xml", other.URL+"/other.xml"))
		case r.URL.Path == "/own.xml":
			io.WriteString(w, urlset("/own"))
		default:
			http.Redirect(w, r, other.URL+"/?key=hunter2", http.StatusFound)
		}
	}))
	defer named.Close()
	gateway := gatewayWith(map[string]string{other.Listener.Addr().String() + "/other.xml": urlset("/other")})
	for path, want := range map[string]string{
		"/index.xml":         "/own /other",
		"/moved?key=hunter2": named.URL + "/moved?***: 302 Found to " + other.URL + "/?***",
	} {
		source := strings.Replace(named.URL, "//", "//ada:hunter2@", 1) + path
		if got := read(t, Input{Sources: []string{source}, Gateway: gateway}); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestIndexesHaveLimits(t *testing.T) {
	documents := map[string]string{"/a": index("/b"), "/b": index("/a")}
	for i := range 10 {
		documents[fmt.Sprint("/", i)] = index(fmt.Sprint("/", i+1))
	}
	inFolderWith(t, map[string]string{
		"cycle.xml": index("/a"), "self.xml": index("https://shop.test/self.xml"), "deep.xml": index("/0"), "gone.xml": index("/gone"),
		"wide.xml": "<sitemapindex>" + strings.Repeat("<sitemap><loc>/a?b</loc></sitemap>", maxSitemaps+1),
	})
	for source, want := range map[string]string{
		"cycle.xml":   "/b:3: the indexes form a cycle",
		"self.xml":    "self.xml:3: the indexes form a cycle",
		"deep.xml":    "/4:3: indexes are nested more than 5 deep",
		"wide.xml":    "wide.xml:1: there are more than 50000 sitemaps",
		"gone.xml":    "/gone: asked of the gateway: 404 Not Found",
		"missing.txt": "give a single page with --url",
		".":           "it is a folder",
	} {
		if got := read(t, Input{Sources: []string{source}, Gateway: gatewayWith(documents)}); !strings.Contains(got, want) {
			t.Errorf("%s gives %q; want %q", source, got, want)
		}
	}
}
