package httpcache_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// A site is a rig behind a real server.
type site struct {
	*rig
	*httptest.Server
}

var quiet = log.New(io.Discard, "", 0)

func listen(t *testing.T, handler http.Handler, http2 bool) *httptest.Server {
	// Close does not wait for the handler of a reset HTTP/2 stream or of a hijacked connection.
	var running sync.RWMutex
	t.Cleanup(running.Lock)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		running.RLock()
		defer running.RUnlock()
		handler.ServeHTTP(w, q)
	}))
	server.Config.ErrorLog, server.EnableHTTP2 = quiet, http2
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

// overEachNetwork runs a test with the origin as the cache's own handler, and behind a reverse proxy.
func overEachNetwork(t *testing.T, test func(site), protocols ...string) {
	for _, protocol := range protocols {
		for _, proxied := range []bool{false, true} {
			t.Run(fmt.Sprint(protocol, ", proxied ", proxied), func(t *testing.T) {
				r := newRig(t, limited)
				t.Cleanup(func() { // after the servers have waited for their handlers
					if n := r.cache.Stats().InFlightBytes; n != 0 {
						t.Errorf("%d bytes are still in flight", n)
					}
				})
				if proxied {
					origin := listen(t, http.HandlerFunc(r.serveOrigin), false)
					proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: origin.Listener.Addr().String()})
					proxy.Transport, proxy.ErrorLog, proxy.FlushInterval = origin.Client().Transport, quiet, streamDelay
					r.handler = r.middleware.Handler(proxy)
				}
				test(site{r, listen(t, r.handler, protocol == "h2")})
			})
		}
	}
}

func (s site) open(ctx context.Context, header ...string) (*http.Response, error) {
	q, _ := http.NewRequestWithContext(ctx, "GET", s.URL, nil)
	addLines(q.Header, header)
	return s.Client().Do(q)
}

func (s site) mustOpen(ctx context.Context, header ...string) *http.Response {
	s.Helper()
	response, err := s.open(ctx, header...)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { response.Body.Close() })
	return response
}

func (s site) reads(response *http.Response, label, want string) {
	s.Helper()
	body, err := io.ReadAll(response.Body)
	if got := response.Header.Get("X-Cache"); err != nil || string(body) != want || got != label {
		s.Errorf("got %s %s, %v; want %s %s", got, brief(body), err, label, brief(want))
	}
}

func TestWebSocket(t *testing.T) {
	overEachNetwork(t, func(s site) {
		s.answer(200, "the page at the same URL", minute)
		s.reads(s.mustOpen(s.Context()), "MISS", "the page at the same URL")
		s.serve(func(w http.ResponseWriter, q *http.Request) {
			conn, err := websocket.Accept(w, q, nil)
			if err != nil {
				return
			}
			defer conn.CloseNow() //nolint:errcheck // the client reports what went wrong
			for err == nil {
				var message []byte
				if _, message, err = conn.Read(q.Context()); err == nil {
					err = conn.Write(q.Context(), websocket.MessageText, message)
				}
			}
		})

		asFirefox := roundTripper(func(q *http.Request) (*http.Response, error) {
			q.Header.Set("Connection", "keep-alive, Upgrade")
			return s.Client().Transport.RoundTrip(q)
		})
		conn, response, err := websocket.Dial(s.Context(), s.URL, &websocket.DialOptions{HTTPClient: &http.Client{Transport: asFirefox}})
		if err != nil {
			s.Fatal(err)
		}
		checkLines(s.T, "the 101", response.Header, lines("X-Cache: BYPASS", "Cache-Status: larder; fwd=request; detail=upgrade"))
		for _, message := range []string{"one", "two"} {
			sendErr := conn.Write(s.Context(), websocket.MessageText, []byte(message))
			if _, echo, err := conn.Read(s.Context()); err != nil || string(echo) != message {
				s.Fatalf("the echo of %q is %q, %v", message, echo, errors.Join(sendErr, err))
			}
		}
		if err := conn.Close(websocket.StatusNormalClosure, ""); err != nil {
			s.Error(err)
		}
	}, "h1")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(q *http.Request) (*http.Response, error) { return f(q) }

func TestHandlerCanTakeOverTheConnectionOfAPlainGet(t *testing.T) {
	r := newRig(t, usual)
	r.serve(func(w http.ResponseWriter, _ *http.Request) {
		controller := http.NewResponseController(w)
		if err := controller.SetWriteDeadline(time.Time{}); err != nil {
			t.Error(err)
		}
		if conn, _, err := controller.Hijack(); err == nil {
			io.WriteString(conn, "raw")
			conn.Close()
		}
	})
	conn, err := net.Dial("tcp", listen(t, r.handler, false).Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	if got, err := io.ReadAll(conn); string(got) != "raw" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestChunksCrossTheNetworkAtOnce(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "text/plain"} {
		t.Run(contentType, func(t *testing.T) {
			overEachNetwork(t, func(s site) {
				chunks, stopped := make(chan string), make(chan struct{})
				s.serve(func(w http.ResponseWriter, q *http.Request) {
					defer close(stopped)
					respond(w, 200, "", minute, "Content-Type: "+contentType)
					for {
						w.(http.Flusher).Flush()
						select {
						case chunk := <-chunks:
							io.WriteString(w, chunk)
						case <-q.Context().Done():
							return
						}
					}
				})
				response := s.mustOpen(s.Context())
				body := bufio.NewReader(response.Body)
				// The long one ends any attempt to store the body.
				for _, chunk := range []string{"one\n", "two\n", string(make([]byte, 1<<20)) + "\n", "three\n"} {
					chunks <- chunk
					if got, err := body.ReadString('\n'); got != chunk {
						s.Fatalf("got %s, %v; want %s", brief(got), err, brief(chunk))
					}
				}
				response.Body.Close()
				<-stopped
			}, "h1", "h2")
		})
	}
}

func TestClientSeesABreakAcrossTheNetwork(t *testing.T) {
	overEachNetwork(t, func(s site) {
		begun := make(chan struct{})
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, 200, "half", minute)
			w.(http.Flusher).Flush()
			<-begun
			panic(http.ErrAbortHandler)
		})
		response := s.mustOpen(s.Context())
		close(begun)
		if body, err := io.ReadAll(response.Body); err == nil {
			s.Errorf("the client took %q for the whole", body)
		}
		s.answer(200, "whole", minute)
		s.reads(s.mustOpen(s.Context()), "MISS", "whole")
		s.reads(s.mustOpen(s.Context()), "HIT", "whole")
	}, "h1", "h2")
}

func TestOversizeBodyCrossesTheNetwork(t *testing.T) {
	overEachNetwork(t, func(s site) {
		s.answer(200, large, minute)
		if body, err := io.ReadAll(s.mustOpen(s.Context()).Body); err != nil || string(body) != large {
			s.Errorf("got %s, %v", brief(body), err)
		}
		s.serve(serveFile(large, minute))
		s.reads(s.mustOpen(s.Context()), "BYPASS", large)
		s.reads(s.mustOpen(s.Context(), "Range: bytes=1000000-"), "BYPASS", large[1000000:])
	}, "h1", "h2")
}

func TestEarlyHintsAndTrailersCrossTheNetwork(t *testing.T) {
	overEachNetwork(t, func(s site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</style.css>")
			w.WriteHeader(103)
			clear(w.Header())
			respond(w, 200, "body", minute, "Trailer: X-Sum")
			w.Header().Set("X-Sum", "1")
		})
		hints := make(chan string, 1)
		response := s.mustOpen(httptrace.WithClientTrace(s.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
				hints <- fmt.Sprint(status, h["Link"])
				return nil
			},
		}))
		s.reads(response, "BYPASS", "body")
		checkLines(s.T, "the response", response.Header, lines("Link:"))
		checkLines(s.T, "the trailer", response.Trailer, lines("X-Sum: 1"))
		if len(hints) != 1 || <-hints != "103 [</style.css>]" {
			s.Error("the 103 did not arrive with its Link")
		}
	}, "h1", "h2")
}

func TestRevalidationAcrossTheNetwork(t *testing.T) {
	overEachNetwork(t, func(s site) {
		s.serve(serveFile(page, "Cache-Control: no-cache", `Etag: "1"`))
		s.reads(s.mustOpen(s.Context()), "MISS", page)
		s.reads(s.mustOpen(s.Context()), "MISS", page)
		s.originSaw(`If-None-Match: "1"`)
	}, "h1", "h2")
}
