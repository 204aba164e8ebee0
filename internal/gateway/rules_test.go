package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// serveEcho starts an origin that answers with its name and the target, and redirects what ends in /moved.
func serveEcho(t *testing.T, name string) string {
	return serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		if base, moved := strings.CutSuffix(r.URL.Path, "/moved"); moved {
			http.Redirect(w, r, "http://"+r.Host+base+"/here", http.StatusFound)
			return
		}
		cacheable(name+" "+r.RequestURI)(w, r)
	}).URL
}

func TestSecondOriginByPathAndByHost(t *testing.T) {
	t.Parallel()
	g := startGateway(t, http1, serveEcho(t, "main"), configFlag(t, fmt.Sprintf(`rules:
  - {host: shop.test, origin: "%s"}
  - {path: /reviews/, origin: "%s/v2"}
`, serveEcho(t, "shop"), serveEcho(t, "reviews"))))
	for _, outcome := range []string{"MISS", "HIT"} {
		g.get("/a").is(outcome, "main /a")
		g.atShop("GET", "/a").is(outcome, "shop /a")
		g.get("/reviews/1").is(outcome, "reviews /v2/reviews/1")
	}
	equal(t, "the answer to a write", g.do(g.request("POST", "/reviews/1", strings.NewReader("new"))).text, "reviews /v2/reviews/1")
	equal(t, "Location", g.get("/reviews/moved").Header.Get("Location"), g.URL()+"/reviews/here")
	for _, target := range []string{"/reviews/../../a", "/reviews/..;/..;/a", "/reviews/%2e%2e%2f%2e%2e%2fa"} {
		equal(t, "the status of "+target, g.get(target).StatusCode, 400)
	}
}

func TestEachOriginHasOneBudgetOfItsOwn(t *testing.T) {
	t.Parallel()
	g := startGateway(t, http1, serveEcho(t, "main"), configFlag(t, fmt.Sprintf(`budget: {requests: 1, per: 1h}
rules:
  - {path: /free/, origin: "%s"}
  - {path: /a/, origin: "%s", scope: public, max_age: 1h}
  - {path: /b/, origin: "%[2]s/", budget: {requests: 2, per: 1h}}
`, serveEcho(t, "free"), serveEcho(t, "limited"))))
	var statuses []int
	for _, target := range []string{"/1", "/2", "/free/1", "/free/2", "/free/3", "/a/1", "/b/1", "/a/2", "/b/2"} {
		statuses = append(statuses, g.get(target).StatusCode)
	}
	same(t, "the statuses", statuses, []int{200, 429, 200, 200, 200, 200, 200, 429, 429})
}

func TestOriginHeadersReachOnlyTheirOrigin(t *testing.T) {
	t.Setenv("TOKEN", "hunter2\n")
	main, seenByMain := serveRecorder(t, http1)
	api, seenByAPI := serveRecorder(t, http1)
	g := startGateway(t, http1, main, configFlag(t, fmt.Sprintf(`rules:
  - {path: /api/, origin: "%s", origin_headers: {Authorization: "Bearer ${TOKEN}"}}
`, api)))
	for _, method := range []string{"GET", "POST"} {
		for _, field := range []string{"Authorization: Bearer mine", "Connection: Authorization"} {
			g.do(g.request(method, "/api/a", nil, field))
			equal(t, "the token of a "+method+" with "+field, receive(t, seenByAPI).Header.Get("Authorization"), "Bearer hunter2")
		}
	}
	g.get("/a")
	equal(t, "the main origin's token", receive(t, seenByMain).Header.Get("Authorization"), "")
	equal(t, "that it is logged", strings.Contains(g.log.String(), "hunter2"), false)
}

func TestScopedRequestStillSaysHowTheClientKnowsTheGateway(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1)
	g := startGateway(t, http1, origin, "--trusted-proxies=127.0.0.1", configFlag(t, "rules: [{path: /, scope: public, max_age: 1h}]"))
	g.get("/a?b=1&utm_source=x&a=2", "X-Forwarded-Proto: https", "X-Forwarded-Host: www.shop.test", "X-Forwarded-For: 192.0.2.9")
	r := receive(t, seen)
	same(t, "the request", []string{r.RequestURI, r.Header.Get("X-Forwarded-Proto"), r.Header.Get("X-Forwarded-Host"), r.Header.Get("X-Forwarded-For")},
		[]string{"/a?a=2&b=1", "https", "www.shop.test", ""})
}

func TestAdminInvalidatesAURLHoweverItsQueryIsWritten(t *testing.T) {
	t.Parallel()
	g := startGateway(t, http1, serveEcho(t, "main"), configFlag(t, "rules: [{path: /, scope: public, max_age: 1h}]"))
	g.get("/a?a=2&b=1").is("MISS", "main /a?a=2&b=1")
	equal(t, "the status", g.admin("/v1/invalidate", `{"urls": ["/a?b=1&a=2&utm_source=x"]}`), 200)
	g.get("/a?a=2&b=1").is("MISS", "main /a?a=2&b=1")
}

func TestHitsUnderRulesStayOnTheHitPath(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if r.URL.Path == "/page" {
			io.WriteString(w, `<p><esi:include src="/public"/>, <esi:include src="/auto"/>, <esi:include src="/far/a"/></p>`)
			return
		}
		io.WriteString(w, r.URL.Path+r.Header.Get("X-Store")+r.Header.Get("Cookie")+r.Header.Get("Authorization"))
	}).URL
	g := startGateway(t, http1, origin, configFlag(t, fmt.Sprintf(`rules:
  - {path: /auto, max_age: 1h}
  - {path: /public, max_age: 1h, scope: public, vary: {headers: X-Store, cookies: currency}}
  - {path: /user, max_age: 1h, scope: user}
  - {path: /far/, max_age: 1h, scope: public, origin: "%s"}
  - {path: /page, max_age: 1h, scope: public, esi: true}
`, serveEcho(t, "far"))))
	cases := []struct{ request, want string }{
		{head("GET", "/auto", "Cookie: id=ann"), "/autoid=ann"},
		{head("GET", "/auto", "Cookie: id=bob"), "/autoid=bob"},
		{head("GET", "/public?utm_source=x", "X-Store: 1", "Cookie: id=ann; currency=EUR"), "/public1currency=EUR"},
		{head("GET", "/public", "X-Store: 2", "Cookie: id=ann; currency=EUR"), "/public2currency=EUR"},
		{head("GET", "/user", "Authorization: Bearer ann"), "/userBearer ann"},
		{head("GET", "/user", "Authorization: Bearer bob"), "/userBearer bob"},
		{head("GET", "/page", "Cookie: id=cy"), "<p>/public, /autoid=cy, far /far/a</p>"},
	}
	kept := g.dial()
	for _, c := range cases {
		kept.ask(c.request).is("MISS", c.want)
	}
	for _, c := range cases {
		before := g.handled.Load()
		fast := kept.ask(c.request)
		equal(t, "the requests that net/http got for "+c.want, g.handled.Load()-before, 0)
		slow := g.dial().ask(c.request) // a connection's first request is always net/http's
		equal(t, "the requests that net/http then got", g.handled.Load()-before > 0, true)
		for _, a := range []answer{fast, slow} {
			a.is("HIT", c.want)
			// These count seconds, and one may end between the two answers.
			for _, name := range []string{"Age", "Date", "Cache-Status"} {
				a.Header.Set(name, strings.Map(withoutDigits, a.Header.Get(name)))
			}
		}
		same(t, "the header of "+c.want, fast.Header, slow.Header)
	}
}

func withoutDigits(r rune) rune {
	if '0' <= r && r <= '9' {
		return -1
	}
	return r
}

func TestFragmentStaysUnderTheBasePath(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if r.URL.Path != "/base/page" {
			io.WriteString(w, r.URL.Path)
			return
		}
		fmt.Fprintf(w, `<esi:include src="/..;/outside" alt="http://%s/base/inside"/>`, r.Host)
	}).URL
	g := startGateway(t, http1, origin+"/base", configFlag(t, "rules: [{path: /page, esi: true}]"))
	equal(t, "the page", g.get("/page").text, "/base/inside")
}
