package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// operate posts to the admin API, and checks the status and a part of the answer.
func (g *rig) operate(verb, body string, status int, text string) {
	g.t.Helper()
	response, err := http.Post(g.AdminURL()+"/v1/"+verb, "application/json", strings.NewReader(body))
	must(g.t, err)
	defer http.DefaultClient.CloseIdleConnections()
	defer response.Body.Close()
	if got := readAnswer(g.t, response); got.StatusCode != status || !strings.Contains(got.text, text) {
		g.t.Errorf("%s %s: got %d %s; want %d and %s", verb, body, got.StatusCode, got.text, status, text)
	}
}

func TestRebuildPages(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case version.Load() < 0:
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Path == "/broken":
			io.WriteString(w, "half")
			flush(w)
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/login":
			w.Header().Set("Set-Cookie", "session=1")
		}
		fmt.Fprint(w, version.Load(), r.Header.Get("Accept-Language"))
	})
	g := startGateway(t, http1, origin.URL, "--admin=127.0.0.1:0", "--trusted-proxies=127.0.0.1",
		configFlag(t, "rules: [{path: /, max_age: 1h, scope: public, ignore_query: [ref]}]"))
	g.get("/p", "Accept-Language: de").is("MISS", "0de")
	g.get("/p", "Accept-Language: fr").is("MISS", "0fr")
	g.get("/other").is("MISS", "0")

	version.Store(1)
	g.operate("rebuild", `{"urls": ["/p?ref=mail", "/p"]}`, 200, `"rebuilt":2`)
	g.get("/p", "Accept-Language: de").is("HIT", "1de")
	g.get("/p", "Accept-Language: fr").is("HIT", "1fr")
	g.get("/other").is("HIT", "0")

	g.operate("rebuild", `{"urls": ["https://`+g.address()+`/new"]}`, 200, `"rebuilt":1`)
	g.get("/new", "X-Forwarded-Proto: https", "Accept: text/html,application/xhtml+xml,image/webp").is("HIT", "1")
	g.operate("rebuild", `{"urls": ["`+g.URL()+`/login"]}`, 502, "set-cookie")
	g.operate("rebuild", `{"urls": ["`+g.URL()+`/broken"]}`, 502, "broke off")

	version.Store(-1)
	g.operate("rebuild", `{"urls": ["/p"]}`, 502, `"rebuilt":0,"failed":2,"error":"urls[0]: the answer was 500`)
	g.get("/p", "Accept-Language: de").is("HIT", "1de")
}

func TestAGatewaysUserIsACredential(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=3600")
		w.Header().Set("Vary", "Authorization")
	})
	g := startGateway(t, http1, origin.URL, "--admin=127.0.0.1:0", configFlag(t, "rules: [{path: /me, max_age: 1h, scope: user}, {path: /auto, max_age: 1h}]"))
	for _, c := range [][3]string{
		{"/me", "Authorization: Bearer ann", "ann"},
		{"/me", "Cookie: theme=dark; session=7", "session=7"},
		{"/auto", "X-User-Id: 42", "42"},
		{"/varies", "Authorization: Basic YW5u", "Basic YW5u"},
	} {
		g.get(c[0], c[1]).is("MISS", "")
		g.get(c[0], c[1]+"x").is("MISS", "")
		g.operate("invalidate", fmt.Sprintf(`{"users": [%q]}`, c[2]), 200, `"users":1`)
		g.get(c[0], c[1]).is("MISS", "")
		g.get(c[0], c[1]+"x").is("HIT", "")
	}
}

func TestAGraphQLOperationIsAQuery(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"variables":{"a":1}`) {
			t.Errorf("the origin got %s", body)
		}
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, productNamed("product", version.Add(1)))
	})
	g := startShop(t, origin.URL, "--admin=127.0.0.1:0")
	ask := func(name, outcome string, version int64) {
		t.Helper()
		body := fmt.Sprintf(`{"query":"query %s %s","variables":{"a":1}}`, name, productQuery)
		g.do(g.request("POST", "/graphql", strings.NewReader(body), jsonType)).is(outcome, productNamed("product", version))
	}
	ask("Home", "MISS", 1)
	ask("Other", "MISS", 2)
	g.operate("invalidate", `{"queries": ["Home"]}`, 200, `"queries":1`)
	ask("Home", "MISS", 3)
	for version := range int64(2) {
		g.operate("rebuild", `{"query": "Home"}`, 200, `"rebuilt":1`)
		ask("Home", "HIT", 4+version)
	}
	ask("Other", "HIT", 2)
}
