package varnish_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/varnish"
	"github.com/larder-cache/larder/internal/testserver"
)

// backend numbers its answers, and takes their headers from the query.
func backend(t *testing.T) string {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		w.Header().Set("Cache-Control", cmp.Or(query.Get("control"), "public, max-age=0, must-revalidate, s-maxage=600, stale-while-revalidate=600, stale-if-error=0"))
		w.Header().Set("Age", cmp.Or(query.Get("age"), "0"))
		w.Header().Set("Xkey", query.Get("tags"))
		fmt.Fprint(w, calls.Add(1))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, method, url string, header http.Header) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(body)
}

func open(t *testing.T, config varnish.Config) edge.CDN {
	t.Helper()
	cdn, err := varnish.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return cdn
}

func TestShippedVCL(t *testing.T) {
	t.Parallel()
	server := testserver.Varnish(t, backend(t))
	plain := open(t, varnish.Config{URL: server.URL})
	gentle := open(t, varnish.Config{URL: server.URL, SoftHeader: "xkey-softpurge"})
	get := func(t *testing.T, query string) string {
		t.Helper()
		response, body := send(t, "GET", server.URL+"/"+t.Name()+"?"+query, nil)
		if response.StatusCode != 200 || response.Header["Xkey"] != nil {
			t.Fatalf("got %s with the tags %q", response.Status, response.Header["Xkey"])
		}
		return body
	}
	purge := func(t *testing.T, cdn edge.CDN, soft bool, tags ...string) {
		t.Helper()
		if err := cdn.Purge(t.Context(), tags, soft); err != nil {
			t.Fatal(err)
		}
	}
	// Varnish may deliver a response just before it indexes it, which is what Limits.Echo is for.
	fill := func(t *testing.T, query string) string {
		t.Helper()
		first := get(t, query)
		if again := get(t, query); again != first {
			t.Fatalf("%s was not cached", query)
		}
		return first
	}

	t.Run("a purge removes only what has the tag", func(t *testing.T) {
		tagged, other := fill(t, "tags=a+b"), fill(t, "tags=c")
		purge(t, plain, false, "z", "b")
		if get(t, "tags=a+b") == tagged || get(t, "tags=c") != other {
			t.Error("the wrong responses were purged")
		}
	})
	t.Run("a soft purge is hard without its header", func(t *testing.T) {
		old := fill(t, "tags=d")
		purge(t, plain, true, "d")
		if get(t, "tags=d") == old {
			t.Error("the old response was served")
		}
	})
	t.Run("a soft purge serves stale in spite of must-revalidate", func(t *testing.T) {
		old := fill(t, "tags=e")
		purge(t, gentle, true, "e")
		if get(t, "tags=e") != old {
			t.Error("the stale response was not served")
		}
		testserver.Await(t, "a new response", func() error {
			if get(t, "tags=e") == old {
				return os.ErrNotExist
			}
			return nil
		})
	})
	t.Run("a hard purge removes what a soft one left", func(t *testing.T) {
		old := fill(t, "tags=f")
		purge(t, gentle, true, "f")
		purge(t, gentle, false, "f")
		if get(t, "tags=f") == old {
			t.Error("the old response was served")
		}
	})
	t.Run("the most tags fit in both headers", func(t *testing.T) {
		tags := make([]string, max(plain.Headers.MaxTags, plain.Limits.Batch))
		for i := range tags {
			tags[i] = fmt.Sprintf("%0*x", edge.TagLength, i)
		}
		all, last := "tags="+strings.Join(tags, "+"), "tags="+tags[len(tags)-1]
		old := fill(t, all)
		purge(t, plain, false, tags[len(tags)-1])
		if get(t, all) == old {
			t.Error("a response's last tag was lost")
		}
		old = fill(t, last)
		purge(t, plain, false, tags...)
		if get(t, last) == old {
			t.Error("a purge's last tag was lost")
		}
	})
	t.Run("Age counts and private is obeyed", func(t *testing.T) {
		for _, query := range []string{"age=600&control=s-maxage=600,stale-while-revalidate=0", "control=private,max-age=600"} {
			if first := get(t, query); get(t, query) == first {
				t.Errorf("%s was cached", query)
			}
		}
	})
	t.Run("a forwarded purge is refused", func(t *testing.T) {
		old := fill(t, "tags=g")
		response, _ := send(t, "PURGE", server.URL, http.Header{"Xkey": {"g"}, "X-Forwarded-For": {"192.0.2.1"}})
		if response.StatusCode != 403 || get(t, "tags=g") != old {
			t.Errorf("got %s", response.Status)
		}
	})
	t.Run("a purge that reaches no xkey call is an error", func(t *testing.T) {
		for want, config := range map[string]varnish.Config{
			"No xkey":               {URL: server.URL, Header: "xkey-purge"},
			"by a backend, not by":  {URL: server.URL, Method: "BAN"},    // piped, as PURGE is without the VCL
			"answered by a backend": {URL: server.URL, Method: "DELETE"}, // passed
		} {
			if err := open(t, config).Purge(t.Context(), []string{"h"}, false); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", config, err, want)
			}
		}
	})
}

func TestPurgeFailsWithoutTheVCL(t *testing.T) {
	t.Parallel()
	server := testserver.VarnishWith(t, "", backend(t), backend(t))
	err := open(t, varnish.Config{URL: server.URL}).Purge(t.Context(), []string{"a"}, false)
	if err == nil || !strings.Contains(err.Error(), "include larder.vcl") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyALoopbackVarnishIsNamedForItsMachine(t *testing.T) {
	machine, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]string{
		"http://127.0.0.1:6081":    "varnish 127.0.0.1:6081 on " + machine,
		"http://localhost:6081/":   "varnish localhost:6081 on " + machine,
		"http://varnish.test:6081": "varnish varnish.test:6081",
	} {
		if got := open(t, varnish.Config{URL: url}).Name; got != want {
			t.Errorf("%s is named %q, want %q", url, got, want)
		}
	}
}
