package webhook_test

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/webhook"
)

func padded(size int) string { return "{" + strings.Repeat(" ", size-2) + "}" }

func TestBodyLimit(t *testing.T) {
	for _, limit := range []int{100, 32 << 10, 100_000} {
		g := start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent, MaxBodySize: int64(limit)}, larder.Config{})
		g.expect(200, github("push", "1", padded(limit)))
		g.expect(413, unread(t, github("push", "1", padded(limit+1))))
		for size, want := range map[int]int{limit: 200, limit + 1: 413} {
			chunked := github("push", "1", padded(size))
			chunked.ContentLength = -1
			g.expect(want, chunked)
		}
		equal(t, "the bytes in flight", g.cache.Stats().InFlightBytes, 0)
	}
	start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent, MaxBodySize: math.MaxInt64}, larder.Config{}).expect(200, github("push", "1", padded(100_000)))
}

func TestBadRequestsChangeNothing(t *testing.T) {
	g := startGitHub(t, anyEvent)
	for _, body := range []string{"", "[]", `{"a":`, "{} {}", "payload=%zz", `{"a":` + strings.Repeat("[", 1<<20)} {
		equal(t, "the effect", g.effect(400, github("push", "1", body), "a"), "")
	}
	broken := github("push", "1", "{}")
	broken.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	g.expect(400, broken)
	equal(t, "Allow", g.send(httptest.NewRequest("GET", "/hook", nil)).Header().Get("Allow"), "POST")
}

func TestBodiesShareTheCachesBudget(t *testing.T) {
	g := start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent}, larder.Config{Memory: 2 << 20})
	slow, ended := github("push", "1", ""), make(chan string)
	reader, writer := io.Pipe()
	slow.Body, slow.ContentLength = reader, 20<<20
	go func() { ended <- g.expect(400, slow) }()

	io.WriteString(writer, "{")
	equal(t, "what a Content-Length takes", g.cache.Stats().InFlightBytes, 0)
	io.WriteString(writer, padded(600<<10))
	contains(t, g.expect(503, github("push", "2", padded(600<<10))), "no room")
	g.expect(200, github("push", "3", padded(30<<10)))

	writer.CloseWithError(io.ErrUnexpectedEOF)
	<-ended
	equal(t, "the bytes in flight", g.cache.Stats().InFlightBytes, 0)
	g.expect(200, github("push", "2", padded(600<<10)))
}

func TestStalledBodyIsAnswered(t *testing.T) {
	g := start(t, webhook.Config{Kind: webhook.GitHub, Events: anyEvent, Timeout: 50 * time.Millisecond}, larder.Config{})
	server := httptest.NewServer(g.handler)
	defer server.Close()
	for signature, want := range map[string]int{"sha256=" + strings.Repeat("0", 64): 408, "none": 401} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		must(t, err)
		defer conn.Close()
		conn.SetDeadline(time.Now().Add(20 * time.Second))
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nX-Hub-Signature-256: %s\r\n\r\n{", signature)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		equal(t, "the status", response.StatusCode, want)
		equal(t, "that the connection closes", response.Close, true)
	}
}

func BenchmarkPush(b *testing.B) {
	for _, megabytes := range []int{1, 5, 25} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			var body strings.Builder
			body.WriteString(`{"commits":[`)
			for i := 0; body.Len() < megabytes*1e6; i++ {
				fmt.Fprintf(&body, `{"id":"%040d","message":"Change a file","modified":["docs/%d.md","go.mod"]},`, i, i%5000)
			}
			body.WriteString(`{"modified":[]}],"repository":{"full_name":"a/b"}}`)
			cache, err := larder.New(larder.Config{Logger: quiet})
			must(b, err)
			defer cache.Close()
			handler, err := webhook.New(cache, webhook.Config{Kind: webhook.GitHub, Secrets: []string{secret}, Events: events{
				"push": {Tags: []string{"repo:{repository.full_name}", "file:{repository.full_name}:{commits[].modified[]}"}},
			}})
			must(b, err)
			r := github("push", "1", body.String())
			b.SetBytes(r.ContentLength)
			for b.Loop() {
				w := httptest.NewRecorder()
				r.Body = io.NopCloser(strings.NewReader(body.String()))
				if handler.ServeHTTP(w, r); !strings.Contains(w.Body.String(), `"tags":5002}`) {
					b.Fatal(w.Body)
				}
			}
		})
	}
}
