package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testcdn"
	"github.com/larder-cache/larder/internal/testserver"
)

// A reloadable is a gateway whose file a test rewrites.
type reloadable struct {
	*rig
	file  string
	flags []string
}

func startReloadable(t *testing.T, p protocol, origin, content string, flags ...string) *reloadable {
	flag := withSchema(t, shopSchema, content)
	if flags = append(flags, flag); p.tls {
		flags = append(flags, tlsFlags(t)...)
	}
	g := startGateway(t, protocol{h2: p.h2}, origin, flags...)
	return &reloadable{g, strings.TrimPrefix(flag, "--config="), append(flags, "--origin="+origin, "--drain-timeout=1ms")}
}

func (g *reloadable) tryReload(content string) error {
	must(g.t, os.WriteFile(g.file, []byte(content), 0o600))
	config, err := configure(g.flags...)
	if err != nil {
		return err
	}
	return g.Reload(config)
}

func (g *reloadable) reload(content string) {
	g.t.Helper()
	must(g.t, g.tryReload(content))
}

func (g *rig) tellAdmin(verb, body string, fields ...string) answer {
	g.t.Helper()
	return g.do(g.request("POST", g.AdminURL()+"/v1/"+verb, strings.NewReader(body), append(fields, jsonType)...))
}

// counting answers with the number of calls for the path so far, and the X-Token that it was sent.
func counting() http.HandlerFunc {
	var calls sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		count, _ := calls.LoadOrStore(r.URL.Path, new(atomic.Int64))
		w.Header().Set("Cache-Control", "max-age=3600")
		fmt.Fprint(w, count.(*atomic.Int64).Add(1), r.Header.Get("X-Token"))
	}
}

func withAndWithoutAStore(t *testing.T, test func(t *testing.T, flags ...string)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { t.Parallel(); test(t) })
	t.Run("with a store", func(t *testing.T) { t.Parallel(); test(t, "--store="+testserver.StartRedis(t).URL, unhurried) })
}

func ruleFor(path, more string) string {
	return fmt.Sprintf("- {path: %q, max_age: 1h, scope: public, %s}\n", path, more)
}

func TestReloadKeepsOnlyTheEntriesOfUnchangedRules(t *testing.T) {
	withAndWithoutAStore(t, func(t *testing.T, flags ...string) {
		same, lasting := ruleFor("/same/", ""), ruleFor("/lasting", "across_deploys: true")
		first := "rules:\n" + same + lasting + ruleFor("/changed", "tags: [c]")
		g := startReloadable(t, http1, serveOrigin(t, http1, counting()).URL, first, flags...)
		for _, path := range []string{"/same/a", "/same/taken", "/lasting", "/changed", "/unruled"} {
			g.get(path).is("MISS", "1")
		}

		g.reload("rules:\n" + ruleFor("/changed", "origin_headers: {X-Token: t}") + "- {path: /same/taken, no_store: true}\n" + lasting + same)
		handled := g.handled.Load()
		for _, path := range []string{"/same/a", "/lasting", "/unruled"} {
			g.get(path).is("HIT", "1")
		}
		equal(t, "the hits that left the hit path", g.handled.Load()-handled, 0)
		g.get("/changed").is("MISS", "2t")
		g.get("/same/taken").is("BYPASS", "2")
		explained := g.tellAdmin("explain", `{"url":"/same/taken"}`).text
		equal(t, "that explain follows the new rules in "+explained, strings.Contains(explained, `"BYPASS"`), true)

		equal(t, "the invalidation", g.tellAdmin("invalidate", `{"tags":["c"]}`).StatusCode, 200)
		g.reload(first)
		g.get("/changed").is("MISS", "3")

		g.reload("deploy: next\n" + first)
		g.get("/lasting").is("HIT", "1")
		g.get("/same/a").is("MISS", "2")
		g.get("/unruled").is("MISS", "2")
	})
}

func TestLoadInFlightIsNotServedUnderTheNewRule(t *testing.T) {
	withAndWithoutAStore(t, func(t *testing.T, flags ...string) {
		entered, release := make(chan bool, 1), make(chan bool)
		origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Token") == "old" {
				entered <- true
				<-release
			}
			io.WriteString(w, r.Header.Get("X-Token"))
		})
		g := startReloadable(t, http1, origin.URL, "rules:\n"+ruleFor("/a", "origin_headers: {X-Token: old}"), flags...)
		early := make(chan answer)
		go func() { early <- g.get("/a") }()
		receive(t, entered)
		g.reload("rules:\n" + ruleFor("/a", "origin_headers: {X-Token: new}"))
		g.get("/a").is("MISS", "new")
		close(release)
		receive(t, early).is("MISS", "old")
		g.get("/a").is("HIT", "new")
	})
}

func TestRebuildAfterAReloadFollowsTheNewRules(t *testing.T) {
	t.Parallel()
	other := serveOrigin(t, http1, counting()).URL
	old := ruleFor("/", "origin_headers: {X-Token: old}, origin: "+other)
	g := startReloadable(t, http1, serveOrigin(t, http1, counting()).URL, "rules:\n"+old)
	g.get("/kept").is("MISS", "1old")
	g.get("/taken").is("MISS", "1old")
	g.reload("rules:\n" + ruleFor("/taken", "origin_headers: {X-Token: new}") + old)
	equal(t, "the rebuild", g.tellAdmin("rebuild", fmt.Sprintf(`{"urls":["%s/kept","%[1]s/taken"]}`, g.URL())).StatusCode, 200)
	g.get("/kept").is("HIT", "2old")
	g.get("/taken", "Accept: text/html,application/xhtml+xml,image/webp").is("HIT", "1new")
	equal(t, "the next call that the old rule's origin gets", g.get(other+"/taken").text, "2")
}

func TestReloadDisturbsNoConnection(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		release := make(chan bool)
		origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/socket":
				conn, in, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
				io.Copy(conn, io.LimitReader(in, 4))
			case "/events":
				w.Header().Set("Content-Type", "text/event-stream")
				flush(w)
				<-release
				fallthrough
			default:
				io.WriteString(w, r.URL.Path)
			}
		})
		g := startReloadable(t, p, origin.URL, "rules:\n"+ruleFor("/page", ""))
		events := g.open(g.request("GET", "/events", nil))
		var socket *wire
		if p == http1 {
			socket = g.dial()
			equal(t, "the upgrade", socket.ask(head("GET", "/socket", "Connection: Upgrade", "Upgrade: websocket")).StatusCode, 101)
		}
		var readers sync.WaitGroup
		for range 3 {
			readers.Go(func() {
				for range 50 {
					equal(t, "the page", g.get("/page").text, "/page")
				}
			})
		}
		for i := range 20 {
			g.reload(fmt.Sprintf("preserve_host: %t\nrules:\n", i%4 == 0) + ruleFor("/page", fmt.Sprintf("tags: [t%d]", i/2)))
		}
		readers.Wait()
		close(release)
		equal(t, "the stream", readAnswer(t, events).text, "/events")
		if socket != nil {
			io.WriteString(socket, "ping")
			echo, _ := io.ReadAll(io.LimitReader(socket.in, 4))
			equal(t, "the echo", string(echo), "ping")
		}
	}, http1, http1TLS, http2TLS, h2c)
}

func TestBadFileChangesNothing(t *testing.T) {
	t.Parallel()
	g := startReloadable(t, http1, serveOrigin(t, http1, counting()).URL, "rules:\n"+ruleFor("/a", ""))
	g.get("/a").is("MISS", "1")
	for _, content := range []string{"", "rules: [", "rulez: []", "rules: [{path: /a, scope: all}]", "memory: 1"} {
		if err := g.tryReload(content); err == nil || !strings.Contains(err.Error(), "larder.yaml:") {
			t.Errorf("%q: got %v", content, err)
		}
		g.get("/a").is("HIT", "1")
	}
}

func TestWhatNeedsARestartIsNamedAndKept(t *testing.T) {
	t.Parallel()
	g := startReloadable(t, http1, serveOrigin(t, http1, counting()).URL, "memory: 8MiB")
	pair := tlsFlags(t)
	for range 2 { // the second time too, since the file still differs from what runs
		before := len(g.log.String())
		g.reload("memory: 16MiB\nname: other\nedge: [{kind: varnish, url: '" + unavailable(t) + "'}]\nbudget: {shared: true}\n" +
			"tls_cert: " + strings.TrimPrefix(pair[0], "--tls-cert=") + "\ntls_key: " + strings.TrimPrefix(pair[1], "--tls-key="))
		log := g.log.String()[before:]
		if !strings.Contains(log, `settings="tls_cert, tls_key, name, memory, edge"`) || !strings.Contains(log, "budget.shared") {
			t.Errorf("the log is:\n%s", log)
		}
	}
	equal(t, "the memory", g.Stats().Budget, 8<<20)
	equal(t, "Cache-Control, without a CDN", g.get("/").Header.Get("Cache-Control"), "max-age=3600")
}

func TestReloadTakesTokensProxiesAndWebhooks(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Header.Get("X-Forwarded-Host")) })
	rules := "rules:\n" + ruleFor("/", "")
	g := startReloadable(t, http1, origin.URL, rules+"admin_token: first")
	conn, request := g.dial(), head("GET", "/", "X-Forwarded-Host: outer.test")
	conn.ask(request).is("MISS", "shop.test")
	conn.ask(request).is("HIT", "shop.test")

	g.reload(rules + "admin_token: second\ntrusted_proxies: [127.0.0.1]\n" +
		"webhooks: [{path: /hook, kind: github, secret: a-secret-that-is-long-enough, events: {push: [a]}}]")
	conn.ask(request).is("MISS", "outer.test")
	equal(t, "the old token", g.tellAdmin("expire", `{"all":true}`, "Authorization: Bearer first").StatusCode, 401)
	equal(t, "the new token", g.tellAdmin("expire", `{"all":true}`, "Authorization: Bearer second").StatusCode, 200)
	equal(t, "an unsigned delivery", g.do(g.request("POST", "/hook", strings.NewReader("{}"), jsonType)).StatusCode, 401)
}

func TestReloadTakesARenewedCertificate(t *testing.T) {
	t.Parallel()
	pair := tlsFlags(t)
	g := startReloadable(t, http1, unavailable(t), "name: a", pair...)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(7), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	chain, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(strings.TrimPrefix(pair[0], "--tls-cert="), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain}), 0o600))
	equal(t, "that half of a renewal is refused", g.tryReload("name: a") != nil, true)
	must(t, os.WriteFile(strings.TrimPrefix(pair[1], "--tls-key="), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	g.reload("name: a")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain}))
	conn, err := tls.Dial("tcp", g.address(), &tls.Config{RootCAs: roots})
	must(t, err)
	must(t, conn.Close())
}

func TestReloadOfGraphQL(t *testing.T) {
	withAndWithoutAStore(t, func(t *testing.T, flags ...string) {
		g := startReloadable(t, http1, serveOrigin(t, http1, shop("shop")).URL, shopSection, flags...)
		ask := func(outcome string) {
			t.Helper()
			g.do(g.request("POST", "/graphql", strings.NewReader(`{"query":"`+productQuery+`"}`), jsonType)).is(outcome, productNamed("product", 0))
		}
		ask("MISS")
		g.reload(shopSection + "rules:\n" + ruleFor("/a", ""))
		ask("HIT")
		must(t, os.WriteFile(filepath.Join(filepath.Dir(g.file), "schema.graphql"), []byte(shopSchema+" type Other {id: ID}"), 0o600))
		g.reload(shopSection)
		ask("MISS")
		g.reload(strings.Replace(shopSection, "max_age: 1h, scope: public", "no_store: true", 1))
		ask("BYPASS")
	})
}

func TestReloadRefillsNoBudget(t *testing.T) {
	withAndWithoutAStore(t, func(t *testing.T, flags ...string) {
		limited := serveOrigin(t, http1, counting()).URL
		file := func(requests int, per string) string {
			return "rules:\n" + ruleFor("/", fmt.Sprintf("origin: %q, budget: {requests: %d, per: %s}", limited, requests, per))
		}
		g := startReloadable(t, http1, unavailable(t), file(1, "1h"), flags...)
		g.get("/a").is("MISS", "1")
		for _, next := range []string{file(1, "1h"), file(1, "2h")} {
			g.reload("rules: []")
			g.reload(next)
			equal(t, "a call past the limit", g.get("/b").StatusCode, 429)
		}
		g.reload(file(2, "2h"))
		g.get("/b").is("MISS", "1")
		equal(t, "a call past the new limit", g.get("/c").StatusCode, 429)
	})
}

func TestReloadPurgesWhatTheOldRulesGaveTheCDN(t *testing.T) {
	withAndWithoutAStore(t, func(t *testing.T, flags ...string) {
		cdn := testcdn.Fastly()
		server := httptest.NewServer(cdn)
		t.Cleanup(server.Close)
		file := func(deploy, lifetime string) string {
			return fmt.Sprintf("deploy: %s\nedge: [{kind: fastly, service: %s, token: %s, endpoint: %q}]\nrules:\n", deploy, testcdn.ID, testcdn.Token, server.URL) +
				ruleFor("/asset", "across_deploys: true, edge_max_age: "+lifetime) + ruleFor("/page", "edge_max_age: 1m")
		}
		g := startReloadable(t, http1, serveOrigin(t, http1, counting()).URL, file("a", "1h"), flags...)
		tagOf := func(path string) string {
			g.get(path)
			return tagsIn(g.get(path).Header, "Surrogate-Key")[0]
		}
		purged := func(tag string) bool {
			return slices.ContainsFunc(cdn.Purges(), func(p testcdn.Purge) bool { return slices.Contains(p.Items, tag) })
		}
		await := func(tag string) {
			testserver.Await(t, "a purge", func() error {
				if !purged(tag) {
					return fmt.Errorf("%s is not in %v", tag, cdn.Purges())
				}
				return nil
			})
		}
		// The first purge, of everything, would stand for any other.
		await(tagsIn(g.get("/page").Header, "Surrogate-Key")[1])
		page, asset := tagOf("/page"), tagOf("/asset")
		g.reload(file("a", "1h"))
		equal(t, "the tag of unchanged rules", tagOf("/page"), page)
		g.reload(file("b", "1h"))
		await(page)
		equal(t, "that a deploy has purged what outlives it", purged(asset), false)
		g.reload(file("b", "1m"))
		await(asset)
		equal(t, "that the edge is said to have changed", strings.Contains(g.log.String(), "restart"), false)
	})
}

func TestIncludesFollowTheHostsOfTheNewRules(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, cacheable(`<esi:include src="http://other.test/part"/>`)).URL
	page := "rules:\n" + ruleFor("/page", "esi: true")
	g := startReloadable(t, http1, origin, page)
	equal(t, "a page with a foreign include", g.get("/page").StatusCode, 502)
	g.reload(page + ruleFor("/", "host: other.test, origin: "+serveOrigin(t, http1, cacheable("part")).URL))
	equal(t, "the page", g.get("/page").text, "part")
	g.reload(page)
	equal(t, "the page, once the host has gone", g.get("/page").StatusCode, 502)
}
