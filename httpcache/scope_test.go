package httpcache_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"strings"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

var browser = []string{
	"User-Agent: Mozilla/5.0", "Referer: https://a.test/?token=1", "Sec-Fetch-Site: none", "X-Forwarded-For: 192.0.2.9", "Priority: u=0",
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8", "Traceparent: 00-1",
}

func (r *rig) getAs(user, target string, header ...string) *client {
	c := r.client("GET", target, header...)
	c.request = c.request.WithContext(larder.WithUser(c.request.Context(), user))
	return r.send(c)
}

func TestScopeAuto(t *testing.T) {
	s := ruled(rule{Path: "/", Policy: anHour})
	for _, header := range []string{"Authorization", "Cookie", "X-Tenant", "Accept", "Accept-Language", "Origin"} {
		s.sub(t, header+" splits the key", func(r *rig) {
			r.echo(header)
			for _, label := range []string{"MISS", "HIT"} {
				r.get("/", header+": a=1").is(label, 200, "/|a=1")
				r.get("/", header+": a=2").is(label, 200, "/|a=2")
				r.get("/").is(label, 200, "/|")
			}
		})
	}
	s.sub(t, "so does each of many unknown headers", func(r *rig) {
		r.echo("X-9")
		header := lines("X-1: a", "X-2: a", "X-3: a", "X-4: a", "X-5: a", "X-6: a", "Cookie: a=1")
		for _, label := range []string{"MISS", "HIT"} {
			r.get("/", append(header, "X-9: a")...).is(label, 200, "/|a")
			r.get("/", append(header, "X-9: b")...).is(label, 200, "/|b")
		}
	})
	s.sub(t, "neutral headers are neither keyed nor sent", func(r *rig) {
		r.echo()
		r.get("/", append(browser, "Cookie: b=2; _ga=1; a=1", "Forwarded: for=192.0.2.9;proto=https", "Larder-Key: forged")...)
		q := r.originSaw("User-Agent: larder", "Referer:", "Sec-Fetch-Site:", "X-Forwarded-For:", "Larder-Key:", "Traceparent: 00-1",
			"Cookie: a=1; b=2", "Forwarded: proto=https", "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8")
		if q.RemoteAddr != "0.0.0.0:0" {
			r.Errorf("the handler sees the address %s", q.RemoteAddr)
		}
		r.get("/", "Accept: text/html,application/xhtml+xml,*/*", "Cookie: a=1; b=2; _fbp=3", "Forwarded: proto=https;for=x").is("HIT", 200, "/")
	})
	s.sub(t, "so do a user in the context and a certificate", func(r *rig) {
		r.echo()
		for _, label := range []string{"MISS", "HIT"} {
			for _, name := range []string{"ann", "bob"} {
				r.getAs(name, "/").is(label, 200, "/")
				c := r.client("GET", "/")
				c.request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: []byte(name)}}}
				r.send(c).is(label, 200, "/")
			}
		}
	})
	s.sub(t, "a private response is not stored", func(r *rig) {
		r.answer(200, "mine", "Cache-Control: private, max-age=60")
		r.get("/", "Authorization: a")
		r.get("/", "Authorization: a").is("BYPASS", 200, "mine")
	})
}

func TestScopePublic(t *testing.T) {
	s := ruled(rule{Path: "/", Policy: anHour, Scope: httpcache.ScopePublic, Vary: httpcache.Vary{
		Headers: []string{"x-store", "User-Agent"}, Cookies: []string{"currency"},
	}})
	s.sub(t, "the origin sees only what is in the key", func(r *rig) {
		r.echo("X-Store", "Cookie", "Authorization", "X-User", "User-Agent")
		r.get("/", "X-Store: de", "Cookie: s=ann; currency=EUR", "Authorization: ann", "X-User: ann", "User-Agent: x").
			is("MISS", 200, "/|de|currency=EUR|||x").has("Vary: Accept, Accept-Language, Origin, X-Store, User-Agent, Cookie")
		r.getAs("bob", "/", "X-Store: de", "Cookie: currency=EUR; s=bob", "User-Agent: x").is("HIT", 200, "/|de|currency=EUR|||x")
		r.get("/", "X-Store: de", "Cookie: currency=CHF", "User-Agent: x").is("MISS", 200, "/|de|currency=CHF|||x")
		r.get("/", "X-Store: ch", "Cookie: currency=CHF").is("MISS", 200, "/|ch|currency=CHF|||larder")
	})
	s.sub(t, "a new session does not replace the one that was withheld", func(r *rig) {
		r.answer(200, "page", "Set-Cookie: session=new", "Set-Cookie: currency=EUR")
		r.get("/", "Cookie: session=ann; currency=CHF").is("BYPASS", 200, "page").has("Set-Cookie: currency=EUR")
		r.get("/").has("Set-Cookie: session=new | currency=EUR")
	})
	s.sub(t, "a request that skips the cache has its credentials, and a private answer", func(r *rig) {
		r.answer(200, "page", shared)
		r.get("/", "Authorization: ann", "Cache-Control: no-store").is("BYPASS", 200, "page").has("Cache-Control: private, max-age=60")
		r.originSaw("Authorization: ann")
		r.do("POST", "/", "Authorization: bob")
		r.originSaw("Authorization: bob")
	})
}

func TestScopeUser(t *testing.T) {
	s := ruled(rule{Path: "/", Policy: anHour, Scope: httpcache.ScopeUser, Vary: httpcache.Vary{Headers: []string{"X-User"}}})
	s.run(t, func(r *rig) {
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			respond(w, 200, q.Header.Get("Cookie")+q.Header.Get("X-User"), "Cache-Control: private, max-age=5")
		})
		for _, label := range []string{"MISS", "HIT"} {
			r.get("/", "Cookie: s=ann").is(label, 200, "s=ann").has("Cache-Control: private, max-age=5")
			r.get("/", "X-User: bob").is(label, 200, "bob")
			r.getAs("cy", "/").is(label, 200, "")
			r.get("/", "Cookie: _ga=1", "X-Other: 1").is("BYPASS", 200, "_ga=1").says("detail=no-user")
		}
		r.invalidate(larder.UserTag("cy"))
		r.getAs("cy", "/").is("MISS", 200, "")
		r.get("/", "X-User: bob").is("HIT", 200, "bob")
	})
	s.sub(t, "whatever the origin says, it is private", func(r *rig) {
		for _, status := range []int{200, 302, 500} {
			r.answer(status, "mine", shared, "Surrogate-Control: max-age=60", "Set-Cookie: a=1")
			r.get("/", "Cookie: s=ann").has("Cache-Control: private, max-age=60", "Surrogate-Control:")
		}
	})
}

func TestKeyFunction(t *testing.T) {
	ruled(rule{Path: "/", Policy: anHour, Scope: httpcache.ScopePublic, Key: func(q *http.Request) string {
		_, device, _ := strings.Cut(q.UserAgent(), "/")
		return strings.ReplaceAll(device, "~", "\n")
	}}).run(t, func(r *rig) {
		r.echo("Larder-Key")
		r.get("/", "User-Agent: a/phone").is("MISS", 200, "/|phone")
		r.get("/", "User-Agent: b/phone").is("HIT", 200, "/|phone")
		r.get("/", "User-Agent: b/x~Cookie: y").is("MISS", 200, "/|x%0ACookie:%20y")
		r.get("/", "Larder-Key: phone").is("MISS", 200, "/|")
	})
}
