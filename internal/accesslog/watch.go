package accesslog

import (
	"bufio"
	"bytes"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/hit"
)

// Handler logs the requests that net/http answers.
func (l *Log) Handler(next http.Handler) http.Handler {
	if l == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		watched := &watcher{ResponseWriter: w, began: time.Now(), request: r, aborted: true}
		defer watched.finish(l) // also for the panic with which a broken response is cut off
		next.ServeHTTP(watched, r.WithContext(engine.WithMissNote(r.Context(), &watched.miss)))
		watched.aborted = false
	})
}

type watcher struct {
	http.ResponseWriter
	entry
	miss engine.MissNote
}

func (w *watcher) finish(l *Log) {
	if !w.aborted {
		w.begin(http.StatusOK)
	}
	if w.request.Method == http.MethodHead {
		w.bytes = 0 // net/http takes a body, and sends none
	}
	if h := w.Header(); len(h["Cache-Status"]) > 0 {
		w.xCache, w.cacheStatus = h.Get("X-Cache"), h["Cache-Status"][len(h["Cache-Status"])-1]
	}
	w.missed = w.miss.Reason()
	l.write(&w.entry)
}

func (w *watcher) begin(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *watcher) WriteHeader(status int) {
	// An interim response may come from the transport's goroutine, so it touches nothing here.
	if status >= 200 || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *watcher) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

func (w *watcher) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (w *watcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Hits logs the requests that the hit path answers. It takes and returns what hitpath.Listen does.
func (l *Log) Hits(answerer func(remoteAddr string) hit.Func) func(remoteAddr string) hit.Func {
	if l == nil {
		return answerer
	}
	return func(remoteAddr string) hit.Func {
		// A connection sends one hit before it reads the next, so it needs only one of each of these.
		answer := answerer(remoteAddr)
		var (
			e       entry
			release func()
		)
		sent := func() {
			if release != nil {
				release()
			}
			l.write(&e)
			e, release = entry{}, nil // they would keep an evicted body, or a buffer, alive
		}
		return func(r *http.Request, dst []byte) (hit.Response, bool) {
			began := time.Now()
			response, ok := answer(r, dst)
			if ok {
				e = entry{began: began, request: r}
				e.readResponse(response)
				release, response.Done = response.Done, sent
			}
			return response, ok
		}
	}
}

// readResponse takes its strings from the head's own bytes, which stay as they are until the next hit.
func (e *entry) readResponse(response hit.Response) {
	head, body, _ := bytes.Cut(response.Head, []byte("\r\n\r\n"))
	text := unsafe.String(unsafe.SliceData(head), len(head))
	e.status, _ = strconv.Atoi(text[len("HTTP/1.1 "):][:3])
	e.bytes = int64(len(body) + len(response.Body))
	e.xCache, e.cacheStatus = lastField(text, "\r\nX-Cache: "), lastField(text, "\r\nCache-Status: ")
}

func lastField(head, start string) (value string) {
	if _, rest, found := strings.CutLast(head, start); found {
		value, _, _ = strings.Cut(rest, "\r\n")
	}
	return value
}
