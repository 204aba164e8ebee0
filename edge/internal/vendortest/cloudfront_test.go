package vendortest

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestPathsAreSpelledAsCloudFrontRequires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cdn, server := cloudFrontByPath.start(t)
		for path, want := range map[string]string{
			"/*":                            "/*",
			"/a-b_c.d/e,f;g=h@i:j+k?l=m&n":  "/a-b_c.d/e,f;g=h@i:j+k?l=m&n",
			"/café au lait*":                "/caf%C3%A9%20au%20lait*",
			"/caf%C3%A9":                    "/caf%C3%A9",
			"/[1]/{a}|<b>^`\"\\#\n":         "/%5B1%5D/%7Ba%7D%7C%3Cb%3E%5E%60%22%5C%23%0A",
			"/100%/50%z":                    "/100%25/50%25z",
			"/~ann/page":                    "/*",
			"/users/%7eann":                 "/users/*",
			"/a*b":                          "/a*",
			"/" + strings.Repeat("é", 1000): "/" + strings.Repeat("%C3%A9", 666) + "*",
		} {
			must(t, cdn.Purge(t.Context(), []string{path}, false))
			if got := server.Purges(); !slices.Equal(got[len(got)-1].Items, []string{want}) {
				t.Errorf("%.50q became %.50q", path, got[len(got)-1].Items)
			}
			time.Sleep(time.Second)
		}
		must(t, cdn.Purge(t.Context(), []string{"/u/~ann", "/u/~bob"}, false)) // one wildcard, or it is refused
	})
}

// A path that was refused would be tried for ever.
func TestCloudFrontAcceptsAnyPath(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		cdn, _ := cloudFrontByPath.start(t)
		piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"%", "%7", "E", "%25", "\xff", strings.Repeat("a", 3995)}))
		path := "/" + strings.Join(rapid.SliceOfN(piece, 0, 6).Draw(r, "pieces"), "")
		if err := cdn.Purge(t.Context(), []string{path}, false); err != nil {
			r.Fatal(err)
		}
	})
}

// Without this, a client that reused its CallerReference would pass.
func TestCloudFrontIgnoresARepeatedCall(t *testing.T) {
	server := cloudFrontByTag.serve()
	cdn := cloudFrontByTag.open(t, settings{transport: transport(func(r *http.Request) (response *http.Response, err error) {
		body, err := io.ReadAll(r.Body)
		for i := 0; i < 2 && err == nil; i++ {
			r.Body = io.NopCloser(bytes.NewReader(body))
			response, err = server.RoundTrip(r)
		}
		return response, err
	})})
	must(t, cdn.Purge(t.Context(), items(cdn, 1), false))
	if got := server.Purges(); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}
