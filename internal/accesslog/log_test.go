package accesslog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/internal/hit"
)

// A disk takes room bytes, once blocked is closed if there is one.
type disk struct {
	blocked chan struct{}

	mu   sync.Mutex
	text bytes.Buffer
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	if d.blocked != nil {
		<-d.blocked
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n, _ := d.text.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		return n, errors.New("no space left")
	}
	return n, nil
}

func (d *disk) Close() error { return nil }

func logTo(d *disk, problems io.Writer) *Log {
	l, _ := start(func() (io.WriteCloser, error) { return d, nil }, slog.New(slog.NewTextHandler(problems, nil)))
	return l
}

func TestBlockedDiskHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, line := &disk{blocked: make(chan struct{}), room: 1 << 30}, []byte(strings.Repeat("x", 1023)+"\n")
		l := logTo(d, io.Discard)
		l.add(line)
		synctest.Wait()
		for range maxPending/len(line) + 5 {
			l.add(line)
		}
		l.Close()
		close(d.blocked)
		<-l.stopped
		if l.Dropped() != 5 || d.text.Len() != maxPending+len(line) {
			t.Errorf("%d lines were dropped and %d bytes written", l.Dropped(), d.text.Len())
		}
	})
}

func TestFullDiskIsReportedAndTearsOneLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var problems bytes.Buffer
		d := &disk{room: 6}
		l := logTo(d, &problems)
		for _, line := range []string{"one\n", "two\n", "three\n"} {
			l.add([]byte(line))
			time.Sleep(time.Second)
		}
		d.mu.Lock()
		d.room = 100
		d.mu.Unlock()
		l.add([]byte("four\n"))
		l.Close()
		if d.text.String() != "one\ntw\nfour\n" || l.Dropped() != 2 || strings.Count(problems.String(), "no space left") != 1 {
			t.Errorf("the file has %q, %d were dropped, and the log says %s", &d.text, l.Dropped(), &problems)
		}
	})
}

func TestLineSaysWhatBecameOfTheRequest(t *testing.T) {
	const start = `{"time":"2000-01-01T00:00:00.000Z","method":"GET",`
	for _, c := range []struct {
		target, host string
		handler      http.HandlerFunc
		want         string
	}{
		{"/p?token=secret", "shop.test", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Cache", "BYPASS")
			w.Header().Set("Cache-Status", `cdn; detail=theirs, larder; fwd=uri-miss; fwd-status=200; detail=set-cookie`)
			w.WriteHeader(103)
			w.WriteHeader(404)
			time.Sleep(1500 * time.Microsecond)
			io.WriteString(w, "gone")
		}, `"host":"shop.test","path":"/p?token=*","status":404,"bytes":4,"duration_ms":1.5,"cache":"BYPASS","reason":"set-cookie"}`},
		{"http://ann:secret@shop.test/p?a=1", "ann:secret@\"\\\n\xff", func(http.ResponseWriter, *http.Request) {},
			`"host":"\"\\%0A%FF","path":"/p?a=*","status":200,"bytes":0,"duration_ms":0}`},
		{"/" + strings.Repeat("a", 2*maxField), "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			`"host":"","path":"/` + strings.Repeat("a", maxField-1) + `","status":0,"bytes":0,"duration_ms":0,"aborted":true}`},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, r := &disk{room: 1 << 20}, httptest.NewRequest("GET", c.target, nil)
			l := logTo(d, io.Discard)
			defer func() {
				_ = recover()
				if l.Close(); d.text.String() != start+c.want+"\n" || !json.Valid(d.text.Bytes()) {
					t.Errorf("the line is\n%swant\n%s", &d.text, start+c.want)
				}
			}()
			r.Host = c.host
			l.Handler(c.handler).ServeHTTP(headless{httptest.NewRecorder()}, r)
		})
	}
}

// headless takes interim responses, which a recorder takes for the final one.
type headless struct{ http.ResponseWriter }

func (headless) WriteHeader(int) {}

func TestHitIsLoggedOnceItIsSentAndAllocatesNothing(t *testing.T) {
	d, released := &disk{room: 1 << 20}, 0
	response := hit.Response{
		Head: []byte("HTTP/1.1 206 Partial Content\r\nX-Cache: HIT\r\nCache-Status: cdn; fwd=miss, larder; hit; ttl=5\r\n\r\n"),
		Body: []byte("tea"), Done: func() { released++ },
	}
	l := logTo(d, io.Discard)
	answer := l.Hits(func(string) hit.Func {
		return func(r *http.Request, _ []byte) (hit.Response, bool) { return response, r.Method == "GET" }
	})("192.0.2.1:1")
	answer(&http.Request{Method: "POST"}, nil)
	r := &http.Request{Method: "GET", Host: "shop.test", RequestURI: "/p?a=1"}
	// The average is rounded down, which leaves out the buffer's growth.
	allocations := testing.AllocsPerRun(999, func() {
		sent, _ := answer(r, nil)
		sent.Done()
	})
	l.Close()
	text := d.text.String()
	if allocations != 0 || released != 1000 || strings.Count(text, "\n") != 1000 ||
		strings.Count(text, `"path":"/p?a=*","status":206,"bytes":3,`) != 1000 || !strings.HasSuffix(text, `"cache":"HIT"}`+"\n") {
		t.Errorf("%v allocations, %d releases, and the lines %.300s", allocations, released, text)
	}
}
