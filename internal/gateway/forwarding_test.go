package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

var claims = []string{
	"Forwarded: for=claimed", "X-Forwarded-Host: claimed.test", "X-Forwarded-Proto: claimed", "X-Forwarded-Prefix: /claimed",
	"X-Real-Ip: claimed", "Client-Ip: claimed", "Cf-Connecting-Ip: claimed", "X-Original-Url: /claimed", "X-Host: claimed.test",
}

func TestUntrustedPeerCannotSetForwardingHeaders(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin, seen := serveRecorder(t, http1)
		g := startGateway(t, p, origin, "--trusted-proxies=192.0.2.0/24,::1")
		for range 2 {
			g.get("/", append([]string{"X-Forwarded-For: claimed", "X_forwarded_host: claimed", "X_Other: kept"}, claims...)...)
			sent := receive(t, seen).Header
			for name, values := range sent {
				if strings.Contains(strings.Join(values, ""), "claimed") {
					t.Errorf("the origin was sent %s: %s", name, values)
				}
			}
			equal(t, "X-Forwarded-For", sent.Get("X-Forwarded-For"), "127.0.0.1")
			equal(t, "the public URL", sent.Get("X-Forwarded-Proto")+"://"+sent.Get("X-Forwarded-Host"), g.URL())
			equal(t, "X_Other", sent.Get("X_Other"), "kept")
		}
	}, http1, http1TLS, http2TLS, h2c)
}

func TestTrustedPeerCan(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1)
	for _, trusted := range []string{"127.0.0.1", "192.0.2.1, 127.0.0.0/8", "::ffff:127.0.0.1", "::ffff:127.0.0.0/104"} {
		g := startGateway(t, http1, origin, "--trusted-proxies="+trusted)
		g.get("/", append([]string{"X-Forwarded-For: 192.0.2.7", "X-Forwarded-For: 192.0.2.8", "X_Real_IP: spoofed"}, claims...)...)
		sent := receive(t, seen).Header
		for _, claim := range claims {
			name, value, _ := strings.Cut(claim, ": ")
			equal(t, name+" from "+trusted, sent.Get(name), value)
		}
		equal(t, "X-Forwarded-For", sent.Get("X-Forwarded-For"), "192.0.2.7, 192.0.2.8, 127.0.0.1")
		equal(t, "X_Real_IP", sent.Get("X_Real_IP"), "")
	}
}

func TestEntriesAreKeyedOnWhatTheOriginWasSent(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600")
		w.Header().Set("Vary", "X-Forwarded-For")
		io.WriteString(w, r.Header.Get("X-Forwarded-Host")+" for "+r.Header.Get("X-Forwarded-For"))
	}).URL
	fromA, fromB := head("GET", "/", "X-Forwarded-For: a"), head("GET", "/", "X-Forwarded-For: b")
	otherHost := head("GET", "/", "X-Forwarded-For: a", "X-Forwarded-Host: other.test")

	c := startGateway(t, http1, origin, "--trusted-proxies=127.0.0.1").dial()
	for _, outcome := range []string{"MISS", "HIT"} {
		c.ask(fromA).is(outcome, "shop.test for a, 127.0.0.1")
		c.ask(fromB).is(outcome, "shop.test for b, 127.0.0.1")
		c.ask(otherHost).is(outcome, "other.test for a, 127.0.0.1")
	}
	c = startGateway(t, http1, origin).dial()
	c.ask(otherHost).is("MISS", "shop.test for 127.0.0.1")
	c.ask(otherHost).is("HIT", "shop.test for 127.0.0.1")
	c.ask(fromB).is("HIT", "shop.test for 127.0.0.1")
}
