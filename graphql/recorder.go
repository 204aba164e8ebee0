package graphql

import (
	"cmp"
	"net/http"

	"github.com/larder-cache/larder/internal/quota"
)

// A recorder is the ResponseWriter that fills a reply.
type recorder struct {
	*reply
	// client, if it is set, gets a response that is not JSON or is too large, after begun has been called.
	client    http.ResponseWriter
	begun     func(status int)
	streaming bool
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if w.status != 0 || status < http.StatusOK {
		return
	}
	if w.status = status; w.client != nil && !quota.IsJSON(w.header) {
		w.stream()
	}
}

func (w *recorder) stream() {
	w.begun(w.status)
	w.streaming = true
	w.write(w.client)
}

func (w *recorder) Write(p []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); !w.streaming {
		n, err := w.body.Write(p)
		if err == nil || w.client == nil {
			return n, err
		}
		w.stream()
	}
	return w.client.Write(p)
}

func (w *recorder) Flush() {
	if w.WriteHeader(http.StatusOK); w.streaming {
		_ = http.NewResponseController(w.client).Flush() // a failure shows in the next write
	}
}

// Unwrap lets http.ResponseController set deadlines on the client's connection.
func (w *recorder) Unwrap() http.ResponseWriter { return w.client }

func (w *recorder) finish() *reply {
	w.status = cmp.Or(w.status, http.StatusOK)
	return w.reply
}

func (r *reply) write(w http.ResponseWriter) {
	h := w.Header()
	for name, values := range r.header {
		if name == "Vary" || name == "Set-Cookie" { // outer middleware adds to these too
			values = append(h[name], values...)
		}
		h[name] = values
	}
	if w.WriteHeader(r.status); len(r.body.data) > 0 {
		_, _ = w.Write(r.body.data) // a client that has left needs no answer
	}
}
