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
	reply := b.newReply(false)
	response, err := reply.fetch(b.next, sent)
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

// fetch makes a call and reads its response, whose own body it closes. After an error the reply holds nothing.
func (r *reply) fetch(through http.RoundTripper, request *http.Request) (*http.Response, error) {
	delete(request.Header, "Accept-Encoding") // net/http then asks for gzip, and undoes it
	response, err := through.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	r.status, r.header = response.StatusCode, response.Header
	if _, err := io.Copy(&r.body, response.Body); err != nil && r.body.err == nil {
		r.body.release()
		return nil, err
	}
	return response, nil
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
