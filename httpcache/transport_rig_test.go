package httpcache_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"testing/synctest"

	"github.com/larder-cache/larder/httpcache"
)

const api = "https://api.test"

// An apiClient is a Transport whose Base is its rig's origin.
type apiClient struct {
	*rig
	*httpcache.Transport
}

func (r *rig) apiClient(config httpcache.TransportConfig) apiClient {
	r.Helper()
	if config.Base == nil {
		config.Base = roundTripper(r.roundTrip)
	}
	transport, err := httpcache.NewTransport(r.cache, config)
	if err != nil {
		r.Fatal(err)
	}
	return apiClient{r, transport}
}

// A wire carries the origin's response as a connection would.
type wire struct {
	*io.PipeWriter
	header http.Header
	status chan int
}

func (w *wire) Header() http.Header    { return w.header }
func (w *wire) WriteHeader(status int) { w.status <- status }

// roundTrip calls the origin. One that panics with an error has failed with it.
func (r *rig) roundTrip(q *http.Request) (*http.Response, error) {
	body, writer := io.Pipe()
	w, failed := &wire{writer, http.Header{}, make(chan int, 1)}, make(chan error, 1)
	context.AfterFunc(q.Context(), func() { writer.CloseWithError(q.Context().Err()) })
	go func() {
		defer func() {
			err, _ := recover().(error)
			if writer.CloseWithError(err); err != nil {
				failed <- err
			}
		}()
		r.serveOrigin(w, q)
	}()
	select {
	case status := <-w.status:
		return &http.Response{StatusCode: status, Header: w.header, Body: body, ContentLength: -1, Request: q}, nil
	case err := <-failed:
		return nil, err
	case <-q.Context().Done():
		return nil, q.Context().Err()
	}
}

// An apiCall is a client that gets its answer from a Transport.
type apiCall struct {
	*client
	err error
}

// call lets a request run as far as it can. A target without a host is on api.
func (a apiClient) call(ctx context.Context, method, target, body string, header ...string) *apiCall {
	a.Helper()
	if strings.HasPrefix(target, "/") {
		target = api + target
	}
	ctx, cancel := context.WithCancel(ctx)
	q, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		a.Fatal(err)
	}
	addLines(q.Header, header)
	c := &apiCall{client: &client{t: a.T, request: q, cancel: cancel, done: make(chan struct{})}}
	go func() {
		defer close(c.done)
		response, err := a.RoundTrip(q)
		if c.err = err; err != nil {
			return
		}
		c.live = response.Header
		c.WriteHeader(response.StatusCode)
		_, err = io.Copy(flushing{c.client}, response.Body)
		c.err = cmp.Or(err, response.Body.Close())
	}()
	synctest.Wait()
	return c
}

type flushing struct{ c *client }

func (f flushing) Write(p []byte) (int, error) {
	defer f.c.Flush()
	return f.c.Write(p)
}

func (a apiClient) get(target string, header ...string) *apiCall {
	a.Helper()
	return a.call(a.Context(), "GET", target, "", header...)
}

func (a apiClient) getWith(ctx context.Context, target string, header ...string) *apiCall {
	a.Helper()
	return a.call(ctx, "GET", target, "", header...)
}

// read is for a loader, which cannot wait for the bubble.
func (a apiClient) read(ctx context.Context, target string, header ...string) (string, error) {
	q, _ := http.NewRequestWithContext(ctx, "GET", api+target, nil)
	addLines(q.Header, header)
	response, err := a.Client().Do(q)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	// As a JSON decoder does, it stops short of the end.
	buffer := make([]byte, 100)
	n, _ := response.Body.Read(buffer)
	return string(buffer[:n]), nil
}

func (c *apiCall) is(label string, status int, body string) *client {
	c.t.Helper()
	if c.complete(); c.err != nil {
		c.t.Fatalf("the call failed: %v", c.err)
	}
	return c.client.is(label, status, body)
}
