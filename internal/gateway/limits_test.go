package gateway_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func TestBadRequestIsRefusedWithoutTheOrigin(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1)
	g := startGateway(t, http1, origin, "--max-request-body=1MiB")
	for request, status := range map[string]int{
		head("GET", "/"+strings.Repeat("a", 16<<10)):                         414,
		head("GET", "/", "Cookie: "+strings.Repeat("a", 80<<10)):             431,
		head("POST", "/", "Content-Length: 1048577"):                         413,
		head("POST", "/", "Content-Length: 1048577", "Expect: 100-continue"): 413,
		head("POST", "/", "Content-Length: -1"):                              400,
		head("POST", "/", "Content-Length: 1", "Content-Length: 2"):          400,
		head("GET", "/", "Expect: nothing"):                                  417,
		head("CONNECT", "shop.test:443"):                                     405,
		head("GET", "*"):                                                     400,
		head("GET", "mailto:a"):                                              400,
		head("GET", "/%zz"):                                                  400,
		head("GET", "/a b"):                                                  400,
		head("GET", "/", "A: \x01"):                                          400,
		head("GET", "/", "Host: another"):                                    400,
		"GET / HTTP/1.1\r\n\r\n":                                             400,
		"this is not HTTP\r\n":                                               400,
	} {
		c := g.dial()
		equal(t, "the status of "+request[:min(len(request), 80)], c.ask(request).StatusCode, status)
		c.expectClosed()
	}
	equal(t, "the count of origin requests", len(seen), 0)
}

// openStream sends one HTTP/2 request as it is given, which net/http's client would not.
func (g *rig) openStream(method, authority, path string) *http2.Framer {
	c := g.dial()
	io.WriteString(c, http2.ClientPreface)
	framer := http2.NewFramer(c, c.in)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":scheme": "http", ":method": method, ":authority": authority, ":path": path} {
		must(g.t, encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	must(g.t, framer.WriteSettings())
	must(g.t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
	return framer
}

func awaitFrame[F http2.Frame](t *testing.T, framer *http2.Framer) F {
	t.Helper()
	for {
		frame, err := framer.ReadFrame()
		must(t, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func TestHTTP2CannotSayWhatHTTP1CouldNot(t *testing.T) {
	t.Parallel()
	origin, seen := serveRecorder(t, http1)
	g := startGateway(t, h2c, origin, "--preserve-host")
	for _, c := range [][3]string{{"GET /other", "a", "/"}, {"GET", "a/b c", "/"}, {"GET", "a", "/a b"}, {"GET", "a", "/?a b"}} {
		response := awaitFrame[*http2.MetaHeadersFrame](t, g.openStream(c[0], c[1], c[2]))
		equal(t, "the status of "+strings.Join(c[:], ","), response.PseudoValue("status"), "400")
	}
	equal(t, "the count of origin requests", len(seen), 0)
}

func TestBodyOfUnknownLengthIsHeldToTheLimit(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		url, _ := serveRecorder(t, origin)
		g := startGateway(t, client, url, "--max-request-body=1000")
		equal(t, "the status at the limit", g.do(g.request("POST", "/", noise(1000))).StatusCode, 200)
		equal(t, "the status over it", g.do(g.request("POST", "/", noise(1001))).StatusCode, 413)
		g = startGateway(t, client, url, "--max-request-body=0")
		equal(t, "the status without one", g.do(g.request("POST", "/", noise(1001))).StatusCode, 200)
	})
}

func TestBrokenBodyIsTheClientsFault(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		origin, _ := serveRecorder(t, p)
		c := startGateway(t, http1, origin).dial()
		equal(t, "the status", c.ask(head("POST", "/", "Transfer-Encoding: chunked")+"1\r\na\r\nzz\r\n"+head("GET", "/")).StatusCode, 400)
		c.expectClosed()
	}, http1, http2TLS)
}

func TestStalledBodyGets408(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, client, origin protocol) {
		url, _ := serveRecorder(t, origin)
		g := startGateway(t, client, url, "--client-timeout=300ms")
		body, upload := io.Pipe()
		defer upload.Close()
		r := g.request("POST", "/", io.MultiReader(strings.NewReader("start"), body))
		r.Body = struct {
			io.Reader
			io.Closer
		}{r.Body, body}
		equal(t, "the status", g.do(r).StatusCode, 408)
	})
}

func TestBodyThatIsOnlyDiscardedCannotHoldAConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, http1, unavailable(t), "--client-timeout=300ms", "--max-request-body=10")
	for _, request := range []string{
		head("POST", "/", "Content-Length: 11"), head("POST", "/", "Content-Length: 9", "Expect: nothing"), head("OPTIONS", "*", "Content-Length: 9"),
	} {
		c := g.dial()
		io.WriteString(c, request)
		if _, err := io.ReadAll(c.in); err != nil {
			t.Errorf("%q: %v", request, err)
		}
	}
}

func TestUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	early := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "the origin's path", r.URL.Path, "/")
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusForbidden)
	}).URL
	g := startGateway(t, http1, early)
	for _, c := range []struct{ framing, before, after string }{
		{"Content-Length: 5", "1", "2345"}, {"Content-Length: 999", "1", ""}, {"Transfer-Encoding: chunked", "1\r\na\r\n", "zz\r\n"},
	} {
		conn := g.dial()
		equal(t, "the status", conn.ask(head("POST", "/", c.framing)+c.before).StatusCode, 403)
		io.WriteString(conn, c.after+head("GET", "/smuggled"))
		conn.expectClosed()
	}
}

func TestClientTimeoutDoesNotRunWhileTheOriginIsSlow(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		arrived, release := make(chan struct{}, 2), make(chan struct{})
		g := startGateway(t, p, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			io.Copy(io.Discard, r.Body)
			if r.URL.Path == "/slow" {
				arrived <- struct{}{}
				<-release
			}
			io.WriteString(w, "done")
		}).URL, "--client-timeout=700ms")
		statuses := make(chan int, 2)
		for _, r := range []*http.Request{g.request("GET", "/slow", nil), g.request("POST", "/slow", strings.NewReader("body"))} {
			go func() {
				response, err := g.client.Do(r)
				if err != nil {
					statuses <- 0
					return
				}
				defer response.Body.Close()
				statuses <- response.StatusCode
			}()
			receive(t, arrived)
		}
		// A later request's timing out shows that the timeout has passed for these two.
		equal(t, "a stalled request's status", g.dial().ask(head("POST", "/", "Content-Length: 1")).StatusCode, 408)
		close(release)
		equal(t, "the statuses", [2]int{receive(t, statuses), receive(t, statuses)}, [2]int{200, 200})
	}, http1, h2c)
}

func TestHTTP2ClientThatGrantsNoWindowIsCutOff(t *testing.T) {
	t.Parallel()
	g := startGateway(t, h2c, serveOrigin(t, http1, cacheable(strings.Repeat("a", 1<<20))).URL, "--client-timeout=300ms")
	for range 2 { // a miss and a hit
		equal(t, "the stream that is reset", awaitFrame[*http2.RSTStreamFrame](t, g.openStream("GET", "a", "/")).StreamID, 1)
	}
}

func TestHeaderAndIdleTimeoutsAreApplied(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, cacheable("page")).URL
	startGateway(t, http1, origin, "--header-timeout=100ms").dial().expectClosed()
	c := startGateway(t, http1, origin, "--idle-timeout=100ms").dial()
	c.ask(head("GET", "/"))
	c.expectClosed()
}

func TestBodyOverTheObjectLimitPassesThrough(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("a", 1001)
	g := startGateway(t, http1, serveOrigin(t, http1, cacheable(text)).URL, "--max-object=1000")
	g.get("/").is("BYPASS", text)
	g.get("/").is("BYPASS", text)
}
