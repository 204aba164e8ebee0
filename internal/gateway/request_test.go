package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
)

func TestMissThenHitOverEveryRoute(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		var asked atomic.Int32
		text := strings.Repeat("larder ", 50000)
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			equal(t, "the origin's use of HTTP/2", r.ProtoMajor == 2, origin.h2)
			w.Header()["Content-Type"] = nil
			cacheable(text)(w, r)
		}).URL)
		for _, outcome := range []string{"MISS", "HIT", "HIT"} {
			a := g.get("/page")
			a.is(outcome, text)
			equal(t, "the client's use of HTTP/2", a.ProtoMajor == 2, client.h2)
			equal(t, "the guessed Content-Type", a.Header.Get("Content-Type"), "")
		}
		g.do(g.request("HEAD", "/page", nil)).is("HIT", "")
		equal(t, "the count of origin requests", asked.Load(), 1)
	})
}

func TestURLReachesTheOriginByteForByte(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin, seen := serveRecorder(t, p)
		for base, prefix := range map[string]string{"": "", "/": "", "/v1/": "/v1", "/a%2Fb": "/a%2Fb"} {
			c := startGateway(t, http1, origin+base).dial()
			for _, target := range []string{
				"/", "/a%2fb%2Fc", "/%7euser", "/a//b/./c/", "//a/b", "//a%2fb?c", `/a|b{c}"d"^`, "/é", "/a;v=1", "/a:b@c",
				"/?", "/?b=2&a=1&b=1", "/?a=1;b=2", "/?a=%zz&b=%", "/?a=b+c%20d", "/a?b?c", "/..a/b..",
			} {
				equal(t, "the status of "+target, c.ask(head("GET", target)).StatusCode, 200)
				equal(t, "the origin's target", receive(t, seen).RequestURI, prefix+target)
			}
			// net/http can send this one unchanged only in absolute form.
			c.ask(head("GET", "//a|b"))
			equal(t, "the origin's target", strings.TrimPrefix(receive(t, seen).RequestURI, origin), prefix+"//a|b")
			c.ask(head("GET", "http://elsewhere.test/a%2Fb?c"))
			equal(t, "the origin's target", receive(t, seen).RequestURI, prefix+"/a%2Fb?c")
		}
	}, http1, http2TLS)
}

func TestRequestCannotLeaveTheBasePath(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1)
	g := startGateway(t, http1, origin+"/public")
	for _, target := range []string{"/..", "/../x", "/a/../../x", "/%2e%2E/x", "/..%2fx", `/..\x`, "/..%5Cx", "/..;/x", "/..#", "http://a/../x"} {
		equal(t, "the status of "+target, g.dial().ask(head("GET", target)).StatusCode, 400)
	}
	equal(t, "the count of origin requests", len(seen), 0)

	startGateway(t, http1, origin).dial().ask(head("GET", "/a/../b"))
	equal(t, "the target without a base path", receive(t, seen).RequestURI, "/a/../b")
}

func TestHostHeader(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin, seen := serveRecorder(t, p)
		_, own, _ := strings.Cut(origin, "://")
		startGateway(t, http1, origin).dial().ask(head("GET", "/"))
		equal(t, "Host", receive(t, seen).Host, own)
		startGateway(t, http1, origin, "--preserve-host").dial().ask(head("GET", "/"))
		equal(t, "the preserved Host", receive(t, seen).Host, "shop.test")
	}, http1, http2TLS)
}

func TestLocationPointsAtTheGateway(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Location"], w.Header()["Content-Location"] = r.Header["X-To"], r.Header["X-To"]
		w.WriteHeader(http.StatusFound)
	}).URL
	for base, cases := range map[string]map[string]string{
		"": {
			origin + "/a?b#c": "http://shop.test/a?b#c", origin: "http://shop.test/", origin + "0/a": origin + "0/a",
			"/a": "/a", "a": "a", "https://elsewhere.test/a": "https://elsewhere.test/a", "//elsewhere.test/a": "//elsewhere.test/a",
			origin + "@elsewhere.test/": origin + "@elsewhere.test/",
		},
		"/v1": {
			origin + "/v1/a": "http://shop.test/a", "/v1/a": "/a", "/v1": "/", "/v1?a": "/?a", "/v10/a": "/v10/a",
			origin + "/v2/a": origin + "/v2/a", "/v1//elsewhere.test": "http://shop.test//elsewhere.test",
		},
	} {
		c := startGateway(t, http1, origin+base).dial()
		for sent, want := range cases {
			a := c.ask(head("GET", "/", "X-To: "+sent))
			equal(t, "Location for "+sent, a.Header.Get("Location"), want)
			equal(t, "Content-Location for "+sent, a.Header.Get("Content-Location"), want)
		}
	}
	a := startGateway(t, http1, origin, "--trusted-proxies=127.0.0.1").dial().
		ask(head("GET", "/", "X-To: "+origin+"/a", "X-Forwarded-Proto: https", "X-Forwarded-Host: www.shop.test"))
	equal(t, "Location behind a proxy", a.Header.Get("Location"), "https://www.shop.test/a")
}

func TestHopByHopHeadersGoNoFurther(t *testing.T) {
	t.Parallel()
	seen := make(chan http.Header, 1)
	c := startGateway(t, http1, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header
		for _, name := range []string{"X-Hop", "Keep-Alive", "Proxy-Authenticate", "X-End"} {
			w.Header().Set(name, "1")
		}
		w.Header().Set("Connection", "X-Hop")
	}).URL).dial()
	for _, fields := range [][]string{
		{"Connection: X-Hop, X-Forwarded-For", "X-Hop: 1", "Keep-Alive: 1", "Proxy-Authorization: 1", "Proxy-Connection: 1", "Te: gzip"},
		{"Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"},
		{"Connection: Upgrade", "Upgrade: websocket, H2C"},
	} {
		a := c.ask(head("GET", "/", append(fields, "X-End: 1")...))
		sent := receive(t, seen)
		for _, name := range []string{"Connection", "X-Hop", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Proxy-Authenticate", "Te", "Upgrade", "Http2-Settings"} {
			equal(t, "the request's "+name, sent.Get(name), "")
			equal(t, "the response's "+name, a.Header.Get(name), "")
		}
		equal(t, "the request's X-End", sent.Get("X-End"), "1")
		equal(t, "the response's X-End", a.Header.Get("X-End"), "1")
		equal(t, "X-Forwarded-For", sent.Get("X-Forwarded-For"), "127.0.0.1")
		equal(t, "Via", sent.Get("Via"), "1.1 larder")
		equal(t, "the invented headers", sent.Get("User-Agent")+sent.Get("Accept-Encoding"), "")
	}
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digest(r io.Reader) string {
	hash := sha256.New()
	n, err := io.Copy(hash, r)
	return fmt.Sprintf("%d %x %v", n, hash.Sum(nil), err)
}

func TestRequestBodiesArriveWhole(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			io.WriteString(w, fmt.Sprint(r.Method, " ", r.ContentLength, " ", digest(r.Body)))
		}).URL)
		for _, c := range []struct {
			method       string
			size, length int64
			fields       []string
		}{
			{"POST", 1, 1, nil}, {"PUT", 2 << 20, 2 << 20, nil}, {"PATCH", 1 << 20, -1, nil}, {"GET", 9, 9, nil},
			{"POST", 5000, 5000, []string{"Expect: 100-continue"}},
		} {
			r := g.request(c.method, "/", noise(c.size), c.fields...)
			r.ContentLength = c.length
			a := g.do(r)
			a.is("BYPASS", fmt.Sprint(c.method, " ", c.length, " ", digest(noise(c.size))))
			equal(t, "Connection: close", a.Close, false)
		}
	})
}

func TestOriginMayRefuseAnExpectedBody(t *testing.T) {
	t.Parallel()
	c := startGateway(t, http1, serveOrigin(t, http1, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}).URL).dial()
	equal(t, "the status", c.ask(head("PUT", "/", "Expect: 100-continue", "Content-Length: 10")).StatusCode, 401)
	c.expectClosed()
}

func TestOriginMayAnswerWhileItReads(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			for word := make([]byte, 4); ; flush(w) {
				if _, err := io.ReadFull(r.Body, word); err != nil {
					return
				}
				w.Write(word)
			}
		}).URL)
		body, upload := io.Pipe()
		defer upload.Close()
		response := g.open(g.request("POST", "/", io.MultiReader(strings.NewReader("ping"), body)))
		expectNext(t, response.Body, "ping")
		io.WriteString(upload, "pong")
		expectNext(t, response.Body, "pong")
		must(t, upload.Close())
		equal(t, "the rest", readAnswer(t, response).text, "")
	})
}

func expectNext(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	must(t, err)
	equal(t, "what came next", string(got), want)
}

func TestResponseTrailersArePassedOn(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "X-Declared")
			io.WriteString(w, "body")
			flush(w)
			w.Header().Set("X-Declared", "1")
			w.Header().Set(http.TrailerPrefix+"X-Undeclared", "2")
		}).URL)
		for _, method := range []string{"GET", "POST"} {
			a := g.do(g.request(method, "/", nil))
			equal(t, method+"'s body and trailers", a.text+a.Trailer.Get("X-Declared")+a.Trailer.Get("X-Undeclared"), "body12")
		}
	})
}

func TestRequestTrailersArePassedOn(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			io.Copy(io.Discard, r.Body)
			io.WriteString(w, r.Trailer.Get("X-Sum"))
		}).URL)
		r := g.request("PUT", "/", noise(10))
		r.Trailer = http.Header{"X-Sum": {"42"}}
		g.do(r).is("BYPASS", "42")
	})
}

func TestInterimResponsesArePassedOnAndNotStored(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		g := startGateway(t, client, serveOrigin(t, origin, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", "</a.css>; rel=preload")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			w.Header()["Content-Type"] = nil
			cacheable("page")(w, r)
		}).URL)
		for _, c := range [][3]string{{"GET", "MISS", "103 </a.css>; rel=preload"}, {"GET", "HIT", ""}, {"POST", "BYPASS", "103 </a.css>; rel=preload"}} {
			interim := ""
			r := g.request(c[0], "/", nil)
			a := g.do(r.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
					interim += fmt.Sprint(status, " ", h.Get("Link"))
					return nil
				},
			})))
			a.is(c[1], "page")
			equal(t, "the interim response", interim, c[2])
			equal(t, "the final Link", a.Header.Get("Link"), "")
			equal(t, "the guessed Content-Type", a.Header.Get("Content-Type"), "")
		}
	})
}
