package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

// taggedSite tags each page with its path.
func taggedSite(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=3600, stale-while-revalidate=3600")
	w.Header().Set("Cache-Tag", r.URL.Path[1:])
}

// finds checks the X-Cache of each "target=LABEL".
func (s *server) finds(pairs ...string) {
	s.t.Helper()
	for _, pair := range pairs {
		target, want, _ := strings.Cut(pair, "=")
		if got := get(s.t, s.url+target, "").Header.Get("X-Cache"); got != want {
			s.t.Errorf("%s: got %s; want %s", target, got, want)
		}
	}
}

func TestCommandsThroughTheAdminAPI(t *testing.T) {
	t.Parallel()
	s := serve(t, "LARDER_ADMIN_TOKEN=hunter2 --origin "+serveOrigin(t, taggedSite))
	to := " LARDER_ADMIN_TOKEN=hunter2 --admin " + strings.TrimPrefix(s.admin, "http://")
	s.finds("/a=MISS", "/b=MISS", "/c=MISS", "/d=MISS")
	expect(t, "invalidate a --tag b --url /c --user ann --query menu"+to, 0, "invalidated 2 tags, 1 URL, 1 user, 1 query\n")
	s.finds("/a=MISS", "/b=MISS", "/c=MISS", "/d=HIT")
	for _, spelling := range []string{"/f?q=a+b", "/f?q=a%20b"} {
		for _, other := range []string{"/f?q=a+b", "/f?q=a%20b"} {
			get(t, s.url+other, "")
			expect(t, "invalidate --url "+spelling+to, 0, "invalidated 1 URL\n")
			if got := get(t, s.url+other, "").Header.Get("X-Cache"); got != "MISS" {
				t.Errorf("%s is a %s after %s was invalidated", other, got, spelling)
			}
		}
	}
	expect(t, "rebuild --url /a --url "+s.url+"/e"+to, 0, "rebuilt 2\n")
	s.finds("/e=HIT")
	expect(t, "expire --all --json LARDER_ADMIN_TOKEN=hunter2 --admin "+s.admin, 0, `{"all":true,"tags":0,"urls":0}`)
	s.finds("/d=STALE")

	expect(t, "invalidate --url shop.test/a"+to, 1, "400: urls[0]", "a URL must start")
	expect(t, "rebuild --query menu --key 1"+to, 1, "no query has that name")
	expect(t, "invalidate a --admin "+s.admin, 1, "needs a token")
	expect(t, "invalidate a LARDER_ADMIN_TOKEN=wrong --admin "+s.admin, 1, "refused the token")
	expect(t, "invalidate a --admin "+s.url, 1, "not as Larder's admin API does")
}

func TestCommandsExplainWhyNothingHappened(t *testing.T) {
	t.Parallel()
	silent := serveOrigin(t, func(_ http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	stopped, missing := httptest.NewServer(nil), filepath.Join(t.TempDir(), "cache.db")
	stopped.Close()
	expect(t, "invalidate a --admin "+stopped.URL, 1, "no admin API could be reached")
	for line, want := range map[string]string{
		"invalidate --admin " + silent:                               "nothing is selected",
		"expire a --timeout 50ms --admin " + silent:                  "no answer within the --timeout of 50ms",
		"expire a --name shop --admin " + silent:                     "--name goes with --store",
		"expire a --store sqlite:" + missing + " --admin " + silent:  "give either",
		"rebuild --url /a --name shop --admin " + silent:             "--name goes with --store",
		"expire caf\xe9 --admin " + silent:                           "not valid UTF-8",
		"expire a --admin off":                                       "give the address",
		"expire a --store sqlite:" + missing:                         "no such SQLite file",
		"rebuild --query menu --key tea --admin " + silent:           "is not JSON",
		"rebuild --query menu --admin off --store sqlite:" + missing: "only a running",
	} {
		expect(t, line, 1, want)
	}
	if _, err := os.Stat(missing); err == nil {
		t.Error("the store's file was created")
	}
}

func TestCommandsStraightToAStore(t *testing.T) {
	t.Parallel()
	redis, file := testserver.StartRedis(t), filepath.Join(t.TempDir(), "larder.yaml")
	settings := fmt.Sprintf("origin: %s\nstore: %s\nname: shop\nadmin_token: hunter2\nrules: [{path: /, ignore_query: [ref]}]\n", serveOrigin(t, taggedSite), redis.URL)
	must(t, os.WriteFile(file, []byte(settings), 0o600))
	s := serve(t, "--config "+file)
	s.finds("/a=MISS", "/b=MISS", "/c=MISS", "/d=MISS")

	expect(t, "invalidate a --name shop --store "+redis.URL, 0, "invalidated 1 tag\n")
	expect(t, "expire --url /b?ref=mail --admin off --config "+file, 0, "expired 1 URL\n")
	for range 2 { // the first must not make the name known
		expect(t, "invalidate d --name shpo --store "+redis.URL, 1, `no cache named "shpo"`)
	}
	must(t, os.WriteFile(file, []byte(settings+"admin: "+strings.TrimPrefix(s.admin, "http://")), 0o600))
	expect(t, "invalidate c LARDER_ADMIN= --config "+file, 0, "invalidated 1 tag\n")
	s.finds("/a=MISS", "/b=STALE", "/c=MISS", "/d=HIT")

	redis.Do("ACL", "SETUSER", "default", "-@scripting")
	expect(t, "invalidate d --name shop --store "+redis.URL, 1, "NOPERM")
}
