package graphql

import (
	"bytes"
	"io"
	"net/http"
	"strconv"

	"github.com/larder-cache/larder/internal/outbound"
)

// A base is the RoundTripper beneath a Transport's HTTP cache and its budget.
type base struct {
	*core
	next http.RoundTripper
}

func (b *base) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	c := callOf(ctx)
	if c == nil {
		return b.next.RoundTrip(r)
	}
	sent := r.Clone(ctx)
	post(sent, c.request(c.sent()), true)
	reply, response, err := b.fetch(b.next, sent, false)
	if err != nil {
		return nil, err
	}
	defer reply.body.release()
	if delete(reply.header, headerAgain); b.settleQuery(ctx, c, reply) {
		if reply.header.Set(headerAgain, "plain"); reply.body.err != nil {
			reply.header.Set(headerAgain, againWhole)
			reply.setBody(nil)
		}
	}
	return reply.fill(response), nil
}

func (b *base) CloseIdleConnections() { outbound.CloseIdleConnections(b.next) }

// fetch makes a call and reads its response, whose own body it closes.
func (g *core) fetch(through http.RoundTripper, r *http.Request, needed bool) (*reply, *http.Response, error) {
	delete(r.Header, "Accept-Encoding") // net/http then asks for gzip, and undoes it
	response, err := through.RoundTrip(r)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	reply := g.newReply(needed)
	reply.status, reply.header = response.StatusCode, response.Header
	if _, err := io.Copy(&reply.body, response.Body); err != nil && reply.body.err == nil {
		reply.body.release()
		return nil, nil, err
	}
	return reply, response, nil
}

// fill gives a response the reply's body.
func (r *reply) fill(response *http.Response) *http.Response {
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(r.body.data)), int64(len(r.body.data))
	return response
}

func (r *reply) response(to *http.Request) *http.Response {
	return r.fill(&http.Response{
		StatusCode: r.status, Status: strconv.Itoa(r.status) + " " + http.StatusText(r.status), Header: r.header,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: to,
	})
}
