package main

import (
	"fmt"
	"net/http"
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

// This is not in a script, which is UTF-8 itself.
func TestTagThatIsNotUTF8IsWrongUsage(t *testing.T) {
	expect(t, "expire caf\xe9 --admin "+serveOrigin(t, http.NotFound), 2, "not valid UTF-8")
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
