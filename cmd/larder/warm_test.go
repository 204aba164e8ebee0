package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/crawl"
	"github.com/larder-cache/larder/internal/testorigin"
)

func listOf(t *testing.T, lines ...string) string {
	name := filepath.Join(t.TempDir(), "list.txt")
	must(t, os.WriteFile(name, []byte(strings.Join(lines, "\n")), 0o666))
	return name
}

// expect runs a command, and checks its status and that its output holds some texts and no secret.
func expect(t *testing.T, line string, wantStatus int, wants ...string) (stdout string) {
	t.Helper()
	stdout, stderr, status := run(t, line)
	all := stdout + stderr
	if status != wantStatus || strings.Contains(all, "hunter2") || (status == 0 && stderr != "") {
		t.Errorf("%s: status %d:\n%s", line, status, all)
	}
	for _, want := range wants {
		if !strings.Contains(all, want) {
			t.Errorf("%s: no %q in:\n%s", line, want, all)
		}
	}
	return stdout
}

// visitorGets returns X-Cache and the body for a request with some headers, as name and value.
func visitorGets(t *testing.T, client *http.Client, url, host string, header ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), "GET", url, nil)
	must(t, err)
	request.Host = host
	for ; len(header) > 0; header = header[2:] {
		request.Header.Set(header[0], header[1])
	}
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.Header.Get("X-Cache") + " " + string(body)
}

// echoSite answers with the URL and language that it takes to have been asked for.
func echoSite(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=3600")
	w.Header().Set("Vary", "Accept-Language")
	w.Header().Set("Content-Type", "text/html")
	fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto"), "://", r.Header.Get("X-Forwarded-Host"), r.RequestURI, r.Header.Get("Accept-Language"))
}

func TestWarmedEntriesAreThoseThatVisitorsHit(t *testing.T) {
	s := serve(t, "--trusted-proxies 127.0.0.1 --origin "+serveOrigin(t, echoSite))
	line := "warm LARDER_GATEWAY=" + s.url + " --language de --language en-GB,en;q=0.9 --url /b " + listOf(t, "https://shop.test/é(1)?q=a b")
	expect(t, line, 0, "4 fetched, 0 already fresh")
	expect(t, line, 0, "0 fetched, 4 already fresh")
	const target = "/%C3%A9(1)?q=a%20b"
	got := visitorGets(t, http.DefaultClient, s.url+target, "shop.test", "X-Forwarded-Proto", "https", "Accept-Language", "de")
	if got != "HIT https://shop.test"+target+"de" {
		t.Errorf("behind a proxy, a visitor gets %q", got)
	}
	if got := visitorGets(t, http.DefaultClient, s.url+"/b", "", "Accept-Language", "en-GB,en;q=0.9"); !strings.HasPrefix(got, "HIT") {
		t.Errorf("at the gateway, a visitor gets %q", got)
	}
}

func TestWarmThroughAGatewayThatEndsTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // its certificate is good for example.com
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := listOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	settings := fmt.Sprintf(" --tls-cert %s --tls-key %[1]s --store sqlite:%[1]s.db --origin %s", file, serveOrigin(t, echoSite))
	expect(t, "warm --url https://example.com/a"+settings, 0, "1 fetched")
	s := serve(t, settings)
	if got := visitorGets(t, donor.Client(), s.url+"/a", "example.com"); got != "HIT https://example.com/a" {
		t.Errorf("a visitor gets %q", got)
	}
	expect(t, "warm --url https://example.com/a --gateway "+s.url, 1, "the gateway cannot be reached", "certificate")
}

func TestWarmFillsAStoreWithoutARunningGateway(t *testing.T) {
	settings := " --trusted-proxies 10.0.0.0/8,127.0.0.1 --store sqlite:" + filepath.Join(t.TempDir(), "db") + " --origin " + serveOrigin(t, echoSite)
	expect(t, "warm --listen :8080 --url /a --url https://shop.test/b"+settings, 0, "2 fetched")
	s := serve(t, settings)
	got := visitorGets(t, http.DefaultClient, s.url+"/a", "127.0.0.1:8080") + " " +
		visitorGets(t, http.DefaultClient, s.url+"/b", "shop.test", "X-Forwarded-Proto", "https")
	if got != "HIT http://127.0.0.1:8080/a HIT https://shop.test/b" {
		t.Errorf("visitors get %q", got)
	}
}

func TestWarmReportsEachOutcome(t *testing.T) {
	origin := serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sitemap.xml":
			io.WriteString(w, "<urlset><url><loc>/listed</loc></url></urlset>")
		case "/cart":
			w.Header().Set("Cache-Control", "private")
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "/old":
			http.Redirect(w, r, "/new?key=hunter2", http.StatusMovedPermanently)
		case "/gone", "/new":
			http.NotFound(w, r)
		default:
			echoSite(w, r)
		}
	})
	s := serve(t, "--origin "+origin)
	index := listOf(t, "<sitemapindex><sitemap><loc>https://shop.test/sitemap.xml</loc></sitemap></sitemapindex>")
	// Without a store, the variables of a gateway say where it runs.
	line := "warm LARDER_ORIGIN=" + origin + " LARDER_LISTEN=" + strings.TrimPrefix(s.url, "http://") + " " + index + " " +
		listOf(t, "/a", "/cart", "/events", "/old", "/gone?key=hunter2")
	expect(t, line, 1, "list.txt:2): private\n", "list.txt:3): stream\n", "301 Moved Permanently to /new?***\n", "failed: /gone?*** (",
		"2 fetched, 0 already fresh, 2 not cacheable, 1 redirected, 0 stale, 1 failed\n", "error: 1 of 6 failed")
	var report crawl.Report
	must(t, json.Unmarshal([]byte(expect(t, line+" --json", 1)), &report))
	if report.Total != 6 || report.Counts["already_fresh"] != 2 || len(report.Pages) != 4 || report.Pages[3].Status != 404 {
		t.Errorf("got %+v", report.Pages)
	}
	expect(t, "warm --url /a --gateway "+origin, 1, "is --gateway the gateway's address?")
}

func TestWarmStaysInsideTheBudget(t *testing.T) {
	// The origin's window is the shorter by a margin for calls that reach it late on a busy machine.
	origin := &testorigin.BigCommerce{Requests: 10, Per: 100 * time.Millisecond, Silent: true, MaxAge: time.Hour}
	s := serve(t, "--budget-requests 10 --budget-per 250ms --origin "+serveOrigin(t, origin.ServeHTTP))
	line := "warm --gateway " + s.url
	for i := range 28 {
		line += fmt.Sprint(" --url /", i)
	}
	expect(t, line, 0, "28 fetched")
	if counts := origin.Counts(); counts.Refused != 0 || counts.Served != 28 {
		t.Errorf("the origin has %+v", counts)
	}
}

func TestWarmSendsItsHeaders(t *testing.T) {
	seen := make(chan http.Header, 1)
	standIn := serveOrigin(t, func(_ http.ResponseWriter, r *http.Request) {
		r.Header.Set("Host", r.Host)
		seen <- r.Header
	})
	for flags, want := range map[string]string{
		"": "1 shop.test https [text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8]",
		"--header accept:a/b,c/d --header X-Forwarded-Proto: --header Host:other.test": "1 other.test  [a/b,c/d]",
	} {
		run(t, "warm --url https://shop.test/ --gateway "+standIn+" "+flags)
		h := <-seen
		if got := fmt.Sprint(h.Get("Larder-Warm"), " ", h.Get("Host"), " ", h.Get("X-Forwarded-Proto"), " ", h["Accept"]); got != want {
			t.Errorf("%q sends %q", flags, got)
		}
	}
}

func TestHelpHidesTheFlagsOfServeAndTheManualHasTheRest(t *testing.T) {
	manual, err := os.ReadFile("../../docs/warm.md")
	must(t, err)
	expect(t, "--help", 0, "warm [<list> ...]", "export --out=DIR [<list> ...]")
	help := expect(t, "warm --help", 0, "--language", "--origin") + expect(t, "export --help", 0, "--out")
	for line := range strings.Lines(help) {
		if flag, ok := strings.CutPrefix(strings.TrimSpace(line), "--"); ok && len(line)-len(strings.TrimLeft(line, " ")) <= 6 {
			if name := flag[:strings.IndexAny(flag, "= ")]; name == "admin" || !strings.Contains(string(manual), "`--"+name) {
				t.Errorf("--%s is in the help, and should be hidden or in docs/warm.md", name)
			}
		}
	}
}

func TestWarmWaitsForAFreshResponse(t *testing.T) {
	var calls atomic.Int32
	s := serve(t, "--origin "+serveOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=60, stale-while-revalidate=3600")
		if calls.Add(1) == 1 {
			w.Header().Set("Age", "600")
		}
	}))
	for _, want := range []string{"1 fetched", "1 fetched", "1 already fresh"} {
		expect(t, "warm --url /a --gateway "+s.url, 0, want)
	}
}

func TestConfigFileGivesTheRulesAndTheGateway(t *testing.T) {
	var calls atomic.Int32
	settings := "origin: " + serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		io.WriteString(w, r.Header.Get("Accept-Language"))
	}) + "\nrules: [{path: /, max_age: 1h, languages: [en, de]}]"
	visit := func(s *server) {
		t.Helper()
		got := visitorGets(t, http.DefaultClient, s.url+"/a?utm_source=x", "shop.test", "Accept-Language", "de-AT,de;q=0.9", "Sec-Fetch-Mode", "navigate",
			"Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7")
		if got != "HIT de" {
			t.Errorf("a browser gets %q", got)
		}
	}
	const page = " LARDER_LISTEN= --url http://shop.test/a --config "

	running := serve(t, "--config "+listOf(t, settings))
	expect(t, "warm --language de"+page+listOf(t, settings, "listen: "+strings.TrimPrefix(running.url, "http://")), 0, "1 fetched")
	visit(running)

	shared, dir := listOf(t, settings, "store: sqlite:db"), t.TempDir()
	expect(t, "warm --language de"+page+shared, 0, "1 fetched")
	visit(serve(t, "--config "+shared))
	expect(t, "export --header Accept-Language:de --out "+dir+page+shared, 0, "1 written")
	expectFiles(t, dir, map[string]string{"a": "de"})
	if calls.Load() != 2 {
		t.Errorf("the origin was called %d times; want once for each cache", calls.Load())
	}
}
