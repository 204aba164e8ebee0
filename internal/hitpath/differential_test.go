package hitpath

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func post(path, rest string) string { return "POST " + path + " HTTP/1.1\r\nHost: a\r\n" + rest }

var (
	aHit   = get("/hit")
	aPass  = get("/pass")
	aQuery = query("hit")
	// smuggled is a body that would be answered if it were taken for a request.
	smuggled = fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(aHit), aHit)
)

// inputs are tried as a connection's first bytes, and between other requests.
var inputs = map[string]string{
	"nothing":                 "",
	"hits":                    strings.Repeat(aHit, 3),
	"many hits":               strings.Repeat(aHit, 160),
	"miss, then hit":          get("/new") + get("/new") + get("/new?q") + aPass + aHit,
	"other host":              "GET /hit HTTP/1.1\r\nHost: b\r\n\r\n",
	"empty host":              strings.Repeat("GET /hit HTTP/1.1\r\nHost:\r\n\r\n", 2),
	"HEAD":                    "HEAD /hit HTTP/1.1\r\nHost: a\r\n\r\n",
	"no content":              get("/empty") + get("/empty"),
	"conditional":             get("/hit", `If-None-Match: "v1"`) + get("/hit", `If-None-Match: "v0"`) + get("/hit", `If-Match: "v1"`),
	"ranges":                  get("/hit", "Range: bytes=1-2") + get("/hit", "Range: bytes=99-"),
	"variants":                strings.Repeat(get("/vary", "x-a: 1")+get("/vary", "X-A: 1", "X-A: 2"), 2),
	"credentials":             get("/hit", "Authorization: Bearer x") + get("/hit", "cookie: s=1"),
	"directives":              get("/hit", "Pragma: no-cache") + get("/hit", "Pragma: no-cache", "Cache-Control: no-store"),
	"odd spelling":            "GET /hit HTTP/1.1\r\nhOST:\t a \r\nx_y-z:\r\nA: \xff\r\nB: 1\r\nC: 2\r\nb: 3\r\n\r\n",
	"odd targets":             strings.Repeat(get("/a|b")+get("//a")+get("/a#b")+get("/%61?%")+get("/é"), 2),
	"absolute target":         get("http://a/hit"),
	"asterisk":                "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n",
	"bad escape":              get("/%zz"),
	"lower-case method":       "get /hit HTTP/1.1\r\nHost: a\r\n\r\n",
	"body":                    post("/pass", smuggled),
	"unread body":             post("/unread", smuggled),
	"invalidating body":       post("/hit", smuggled) + aHit,
	"GET with a body":         "GET /hit HTTP/1.1\r\nHost: a\r\n" + smuggled,
	"long body":               post("/pass", "Content-Length: 9000\r\n\r\n"+bodyOf(9000)),
	"empty body":              get("/hit", "Content-Length: 0"),
	"short body":              post("/pass", "Content-Length: 999\r\n\r\nabc"),
	"chunked":                 post("/pass", "Transfer-Encoding: chunked\r\nTrailer: T\r\n\r\n3\r\nabc\r\n0\r\nT: 1\r\n\r\n"),
	"bad chunk":               post("/pass", "Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
	"both framings":           post("/pass", "Content-Length: 3\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n"),
	"unknown coding":          get("/hit", "Transfer-Encoding: gzip"),
	"equal lengths":           post("/pass", "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx"),
	"unequal lengths":         post("/pass", "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxy"),
	"signed length":           get("/hit", "Content-Length: +0"),
	"empty length":            get("/hit", "Content-Length:"),
	"padded length":           post("/pass", "Content-Length: 001\r\n\r\nx"),
	"huge length":             post("/pass", "Content-Length: 9223372036854775807\r\n\r\n"),
	"space before colon":      get("/hit", "Content-Length : 5"),
	"expect":                  post("/pass", "Expect: 100-continue\r\n"+smuggled),
	"expect, unread":          post("/unread", "Expect: 100-continue\r\n"+smuggled),
	"unknown expectation":     get("/hit", "Expect: nothing"),
	"HTTP/1.0":                "GET /hit HTTP/1.0\r\nHost: a\r\n\r\n",
	"HTTP/1.0 keep-alive":     "GET /hit HTTP/1.0\r\nHost: a\r\nConnection: keep-alive\r\n\r\n",
	"HTTP/9.9":                "GET /hit HTTP/9.9\r\nHost: a\r\n\r\n",
	"close":                   get("/hit", "Connection: close"),
	"close in a list":         get("/hit", "Connection: keep-alive", "Connection: x, Close"),
	"keep-alive":              get("/hit", "Connection: Keep-Alive"),
	"upgrade":                 get("/hit", "Connection: Upgrade", "Upgrade: websocket"),
	"no host":                 "GET /hit HTTP/1.1\r\n\r\n",
	"two hosts":               get("/hit", "Host: a"),
	"bad host":                "GET /hit HTTP/1.1\r\nHost: a/b\r\n\r\n",
	"folded":                  get("/hit", "A: 1", " b: 2"),
	"bare LF":                 "GET /hit HTTP/1.1\nHost: a\n\n",
	"bare LF at the end":      "GET /hit HTTP/1.1\r\nHost: a\r\n\n",
	"bare CR":                 get("/hit", "A: 1\rb: 2"),
	"control byte":            get("/hit", "A: \x00"),
	"no colon":                get("/hit", "A"),
	"empty line":              "\r\n",
	"line after POST":         post("/pass", smuggled) + "\r\n",
	"line after POST+hit":     post("/pass", smuggled) + aHit + "\r\n",
	"queries":                 aQuery + aQuery + query("miss") + aQuery + aHit + aQuery,
	"request in a query":      query("hit"+aHit) + query("miss"+aHit),
	"empty query":             query(""),
	"long queries":            query("hit"+bodyOf(9000)) + query(bodyOf(20<<10)) + aQuery,
	"short query":             strings.TrimSuffix(query("hit"+bodyOf(999)), bodyOf(999)),
	"query that expects":      query("hit", "Expect: 100-continue"),
	"query that closes":       query("hit", "Connection: close"),
	"query with a pragma":     query("hit", "Pragma: no-cache"),
	"query of two lengths":    query("hit", "Content-Length: 3"),
	"chunked query":           post("/query", "Transfer-Encoding: chunked\r\n\r\n3\r\nhit\r\n0\r\n\r\n"),
	"line after query":        aQuery + "\r\n" + aQuery + "\n" + query("miss") + "\r\n\r\n" + aQuery + "\r\n",
	"two lines after query":   aQuery + "\r\n\r\n",
	"three lines after query": aQuery + "\r\n\r\n\r\n",
	"three lines after miss":  query("miss") + "\r\n\r\n\r\n",
	"line after query+hit":    aQuery + aHit + "\n",
	"line, then doubt":        aQuery + "\r\n" + get("/hit", "Upgrade: x"),
	"line, then two bytes":    aQuery + "\r\nGE",
	"long head after a body":  query("hit"+bodyOf(20<<10)) + get("/hit", "A: "+strings.Repeat("a", 20<<10)),
	"garbage":                 "bad\r\n",
	"two bytes":               "GE",
	"partial head":            "GET /hit HTTP/1.1\r\nHo",
	"500 values":              get("/hit", slices.Repeat([]string{"A: 1"}, http.DefaultMaxHeaderValueCount-1)...),
	"501 values":              get("/hit", slices.Repeat([]string{"A: 1"}, http.DefaultMaxHeaderValueCount)...),
	"head of 4 KiB":           get("/hit", "A: "+strings.Repeat("a", firstBuffer)),
	"head of 16 KiB":          get("/hit", "A: "+strings.Repeat("a", maxHead-len(get("/hit", "A: ")))),
	"head of 20 KiB":          get("/hit", "A: "+strings.Repeat("a", 20<<10)),
}

const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

func TestAnswersEqualThoseOfNetHTTP(t *testing.T) {
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			compare(t, input+aHit, 0, false)
			compare(t, aHit+aHit+input, 1, false)
			compare(t, aHit+aQuery+input+aQuery, 3, false)
			compare(t, aPass+input+aHit, 7, false)
			compare(t, aHit+aHit+input+aHit+aPass+aHit, 0, false)
			compare(t, aHit+aHit+input+aHit, 0, true)
		})
	}
	t.Run("HTTP/2 preface after a hit", func(t *testing.T) { compare(t, aHit+preface, 0, false) })
	t.Run("head over the limit", func(t *testing.T) { compare(t, aHit+get("/hit", "A: "+strings.Repeat("a", 80<<10)), 255, false) })
}

func FuzzAnswersEqualThoseOfNetHTTP(f *testing.F) {
	for _, input := range inputs {
		if len(input) < 1000 {
			f.Add(aHit+input+aHit, uint8(200))
			f.Add(query("miss")+aQuery+input, uint8(5))
		}
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		// HTTP/2's frames come in no fixed order, and net/http's limit on a head depends on how it is split.
		if len(input) < 32<<10 && !strings.HasPrefix(input, preface) {
			compare(t, input, int(step), false)
		}
	})
}

// streamed matches a miss that has another header because the machine stalled for 10 ms while its handler ran.
var streamed = regexp.MustCompile(`(?m)fwd=uri-miss; ttl=\r?$`)

// compare sends input and then a half-close to servers with and without the hit
// path. They get step bytes per read or, if step is 0, all of it through a real socket.
func compare(t *testing.T, input string, step int, overTLS bool) {
	t.Helper()
	var answers, seen [2]string
	for i, plain := range []bool{true, false} {
		o := options{plain: plain, record: true, tls: overTLS, shortWhile: 2 * time.Millisecond}
		for range 5 {
			if step > 0 {
				o.listener = newMemoryListener()
			}
			r := newRig(t, o)
			answers[i] = normalise(r.play(input, step))
			r.mu.Lock()
			seen[i] = strings.Join(r.seen, "\n")
			r.mu.Unlock()
			if !streamed.MatchString(answers[i]) {
				break
			}
		}
	}
	if answers[0] != answers[1] {
		t.Fatalf("input %.500q in steps of %d\nnet/http answers\n%.3000s\nthe hit path answers\n%.3000s", input, step, answers[0], answers[1])
	}
	if seen[0] != seen[1] {
		t.Fatalf("input %.500q in steps of %d\nnet/http reads\n%.3000s\nthe hit path reads\n%.3000s", input, step, seen[0], seen[1])
	}
}

func (r *rig) play(input string, step int) string {
	if step > 0 {
		s := &script{input: strings.NewReader(input), step: step, ended: make(chan struct{})}
		r.socket.(*memoryListener).conns <- s
		select {
		case <-s.ended:
		case <-time.After(patience):
			r.t.Fatalf("the connection stays open after %q", input)
		}
		return s.output.String()
	}
	c := r.dial()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		io.WriteString(c, input) // fails if the server has refused the start of it
		_ = closeWrite(c.Conn)
	})
	output, err := io.ReadAll(c.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("the connection stays open after %q", input)
	}
	return string(output)
}

// A script is a connection whose reads are split in a chosen way, as a socket's cannot be.
type script struct {
	input  *strings.Reader
	step   int
	output bytes.Buffer
	ended  chan struct{}
	once   sync.Once
}

func (s *script) Read(p []byte) (int, error)     { return s.input.Read(p[:min(len(p), s.step)]) }
func (s *script) Write(p []byte) (int, error)    { return s.output.Write(p) }
func (s *script) CloseWrite() error              { return s.Close() }
func (*script) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (*script) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (*script) SetDeadline(time.Time) error      { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func (s *script) Close() error {
	s.once.Do(func() { close(s.ended) })
	return nil
}

var clock = regexp.MustCompile(`^(Date: |Age: ).*|(ttl=)\d+`)

// normalise sorts each head's fields by name, and removes what depends on the time.
func normalise(output string) string {
	parts := strings.Split(output, "\r\n\r\n")
	for i, part := range parts {
		lines := strings.Split(part, "\r\n")
		for j, line := range lines {
			if strings.HasPrefix(line, "Date") || strings.HasPrefix(line, "Age") || strings.HasPrefix(line, "Cache-Status") {
				lines[j] = clock.ReplaceAllString(line, "$1$2")
			}
		}
		// The first line is the previous body and the status line.
		slices.SortStableFunc(lines[1:], func(a, b string) int {
			a, _, _ = strings.Cut(a, ":")
			b, _, _ = strings.Cut(b, ":")
			return strings.Compare(a, b)
		})
		parts[i] = strings.Join(lines, "\n")
	}
	return strings.Join(parts, "\n\n")
}

// FuzzHead needs no server, and so tries far more heads than the other target.
func FuzzHead(f *testing.F) {
	for _, input := range inputs {
		f.Add(input[:min(len(input), 500)], uint8(9))
	}
	f.Fuzz(func(t *testing.T, input string, split uint8) {
		h := head{request: http.Request{Header: make(http.Header)}}
		buffer := []byte(input)
		verdict := h.parse(buffer[:min(int(split), len(buffer))])
		if verdict == incomplete {
			verdict = h.parse(buffer)
		}
		source := strings.NewReader(input)
		reader := bufio.NewReader(source)
		want, err := http.ReadRequest(reader)
		if err != nil {
			// A bad escape is left to net/http: no response can be stored under it.
			if verdict >= candidate && !strings.Contains(h.request.RequestURI, "%") {
				t.Fatalf("%q is a candidate, but net/http says %v", input, err)
			}
			return
		}
		length := len(input) - source.Len() - reader.Buffered()
		switch got := &h.request; {
		case verdict == incomplete:
			t.Fatalf("%q is taken to be incomplete", input)
		case verdict == doubtful:
		case h.length != length || h.bodyLength != want.ContentLength:
			t.Fatalf("%q is framed as %d+%d; want %d+%d", input, h.length, h.bodyLength, length, want.ContentLength)
		case verdict == delimited:
		case want.Close || got.Method != want.Method || got.RequestURI != want.RequestURI || got.Host != want.Host:
			t.Fatalf("%q is read as %+v; want %+v", input, got, want)
		default:
			if delete(want.Header, "Host"); !reflect.DeepEqual(got.Header, want.Header) {
				t.Fatalf("%q has the header %q; want %q", input, got.Header, want.Header)
			}
		}
	})
}
