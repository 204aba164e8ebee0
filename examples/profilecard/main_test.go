package main

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLifetimes(t *testing.T) {
	simulate(t, func(r *rig) {
		first := r.render(5).isFresh().shows("Sample Profile", "128 followers", "teapot", "★ 448", "63 files", "As of 1 Jan 2000 00:00")
		r.read("report.html").isFresh().shows("A sample called pantry.", "README tests CI")
		if files, _ := os.ReadDir(r.out); len(files) != 2 {
			r.t.Fatalf("wrote %v, want the card and the report", files)
		}

		r.github.user["followers"], r.login = 129, "Sample"
		synctest.Sleep(6*time.Hour - time.Minute)
		if again := r.render(0); again != first {
			r.t.Fatalf("the same data gave another card: %s", again.text)
		}
		synctest.Sleep(2 * time.Minute)
		r.render(2).isFresh().shows("129 followers")
		synctest.Sleep(18*time.Hour - 2*time.Minute)
		r.render(2)
		synctest.Sleep(2 * time.Minute)
		r.render(3).isFresh()
	})
}

func TestKeys(t *testing.T) {
	simulate(t, func(r *rig) {
		usual := r.options
		r.render(5)
		r.version++
		r.render(5)
		r.limits.Files = 10
		r.render(5).shows("10+ files")
		r.limits.Repositories = 1
		r.render(3).lacks("pantry")
		r.options = usual
		r.render(0).shows("63 files", "pantry")

		r.github.repos[8]["default_branch"] = "release/2"
		synctest.Sleep(7 * time.Hour)
		r.render(3) // the profile, and that repository alone
		r.read("report.html").shows("release/2")
	})
}

func TestAStaleCardSaysSo(t *testing.T) {
	simulate(t, func(r *rig) {
		r.render(5)
		r.github.outage = true
		synctest.Sleep(7 * time.Hour)
		r.render(1).shows("STALE: GitHub could not be read", "As of 1 Jan 2000 00:00", "128 followers")
		r.read("report.html").shows("STALE: GitHub could not be read")

		// The profile is fresh, and its repositories are refused.
		r.github.outage = false
		r.intercept = func(w http.ResponseWriter, q *http.Request) bool {
			refused := strings.HasPrefix(q.URL.Path, "/repos/")
			if refused {
				w.Header().Set("X-RateLimit-Resource", "core")
				w.Header().Set("X-RateLimit-Limit", "60")
				w.Header().Set("X-RateLimit-Remaining", "0")
				w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
				w.WriteHeader(http.StatusForbidden)
			}
			return refused
		}
		synctest.Sleep(24 * time.Hour)
		r.render(-1).shows("STALE: GitHub's rate limit was reached", "As of 1 Jan 2000 00:00", "63 files")
		r.read("report.html").shows("(stale)")
		r.render(0).shows("STALE") // the next run knows of the refusal

		r.intercept = nil
		synctest.Sleep(2 * time.Hour)
		r.render(3).isFresh().shows("As of 2 Jan 2000")
	})
}

func TestFallback(t *testing.T) {
	simulate(t, func(r *rig) {
		r.limits.Repositories = 1
		r.github.outage = true
		r.render(1).shows("@sample", "UNAVAILABLE: GitHub could not be read").lacks("followers")
		r.read("report.html").shows("UNAVAILABLE")

		r.github.outage = false
		r.render(3).isFresh() // the fallback was not stored

		r.github.outage = true
		synctest.Sleep(8 * 24 * time.Hour)
		r.render(1).shows("UNAVAILABLE")
	})
}

func TestRepositoriesThatCannotBeScanned(t *testing.T) {
	simulate(t, func(r *rig) {
		r.intercept = func(w http.ResponseWriter, q *http.Request) bool {
			status := map[string]int{"/repos/sample/teapot/git/trees/main": 500, "/repos/sample/pantry/git/trees/main": 409}[q.URL.Path]
			if status != 0 {
				w.WriteHeader(status)
			}
			return status != 0
		}
		r.render(5).shows("PARTIAL: 1 of 3 not scanned", "0 files")
		r.intercept = nil
		r.render(1).isFresh()
	})
}

func TestAProfileThatHasGoneLosesItsCard(t *testing.T) {
	simulate(t, func(r *rig) {
		r.limits.Repositories = 1
		r.render(3)
		r.intercept = func(w http.ResponseWriter, q *http.Request) bool { http.NotFound(w, q); return true }
		synctest.Sleep(7 * time.Hour)
		if _, err := run(r.t.Context(), r.options, r.upstream); err == nil || !strings.Contains(err.Error(), "no public profile called sample") {
			r.t.Fatalf("got the error %v", err)
		}
		r.read("card.svg").shows("UNAVAILABLE: there is no such profile").lacks("Sample Profile")
		r.intercept, r.github.outage = nil, true
		r.render(1).shows("UNAVAILABLE") // and does not come back as stale
	})
}

func TestRefreshKeepsToTheLimits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.limits = limits{Repositories: 7, Files: 10} // nine calls a run
		r.render(9)
		r.github.user["followers"], r.refresh = 129, true
		r.render(9).isFresh().shows("129 followers", "top 7", "10+ files")
		for range 4 {
			r.render(9).isFresh()
		}
		r.render(6).shows("STALE: GitHub's rate limit was reached", "10+ files").lacks("not scanned")
		r.render(0).shows("STALE: GitHub's rate limit was reached", "129 followers")
	})
}

func TestStrangersTextStaysText(t *testing.T) {
	simulate(t, func(r *rig) {
		r.limits.Repositories = 1
		card, report := r.render(3), r.read("report.html")
		const markup, entities, forbidden = `</text></td><script>1</script>`, `"'&amp;]]><!--{{.}}`, "a\x00\x1b\u202e\uffff\nb"
		r.github.user["name"], r.github.user["login"] = markup, entities
		r.github.user["bio"] = markup + entities + forbidden + strings.Repeat("é", 500)
		for _, field := range []string{"name", "description", "language", "default_branch"} {
			r.github.repos[8][field] = forbidden + markup
		}
		r.refresh = true
		for was, is := range map[document]document{card: r.render(3), report: r.read("report.html")} {
			if is.shows(markup+entities+"a bé", "a b</text></td>", "é…").lacks(strings.Repeat("é", 400)); is.markup != was.markup {
				r.t.Fatalf("the markup has become %s", is.markup)
			}
		}
	})
}

func TestBadInputIsNamed(t *testing.T) {
	simulate(t, func(r *rig) {
		for want, change := range map[string]func(*options){
			"not a GitHub login": func(o *options) { o.login = "../orgs" },
			"--github":           func(o *options) { o.api = "api.github.com" },
			"--max-repos":        func(o *options) { o.limits.Repositories = 51 },
			"--max-files":        func(o *options) { o.limits.Files = 0 },
		} {
			o := r.options
			change(&o)
			if _, err := run(r.t.Context(), o, r.upstream); err == nil || !strings.Contains(err.Error(), want) || r.calls.Load() > 0 {
				r.t.Errorf("got the error %v after %d calls, want one about %s", err, r.calls.Load(), want)
			}
		}
	})
}
