package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/explain"
	"github.com/larder-cache/larder/internal/respond"
)

// An Explanation is the answer to POST /v1/explain. docs/explain.md describes its fields.
type Explanation = explain.Explanation

// maxExplainedHead is the most that a net/http server reads by default.
const maxExplainedHead = http.DefaultMaxHeaderBytes

// An explainer serves Config.Explain.
type explainer explain.Func

func (e explainer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if e == nil {
		refuse(w, http.StatusNotImplemented, "there is no HTTP cache to ask; set admin.Config.Explain to the Explain method of the middleware")
		return
	}
	var q question
	body := fields{"url": &q.url, "method": &q.method, "headers": &q.headers, "body": &q.body}
	if !body.read(w, r, `{"url": "https://example.com/a", "method": "GET", "headers": {"Accept": "*/*"}, "body": ""}`) {
		return
	}
	asked, err := q.request(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	respond.JSON(w, http.StatusOK, e(asked))
}

// A question describes a request. No error quotes it, since any part of it may be a secret.
type question struct {
	url, method, body string
	headers           map[string]string
}

// request returns what a server would have read. Its URL has a host only if one was given; otherwise its Host is the asker's.
func (q *question) request(asker *http.Request) (*http.Request, error) {
	rawURL, _, _ := strings.Cut(strings.TrimSpace(q.url), "#")
	u, err := url.ParseRequestURI(rawURL)
	switch {
	case err != nil, !strings.HasPrefix(rawURL, "/") && (u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")):
		return nil, errors.New("url: it must be a whole http:// or https:// URL, or a path")
	case strings.Contains(rawURL, " "):
		return nil, errors.New("url: a space must be written as %20")
	case u.User != nil:
		return nil, errors.New("url: give the user and password as an Authorization header")
	case q.method != "" && !httpguts.ValidHeaderFieldName(q.method):
		return nil, errors.New("method: it must be one word, such as GET")
	}
	header, err := q.header(len(rawURL))
	if err != nil {
		return nil, err
	}
	if u.Path = cmp.Or(u.Path, "/"); header["Host"] != nil {
		u.Host = header.Get("Host")
	}
	if delete(header, "Host"); !httpguts.ValidHostHeader(u.Host) {
		return nil, errors.New("the host is malformed; write a name that is not ASCII in its xn-- form")
	}
	r := &http.Request{
		Method: cmp.Or(q.method, http.MethodGet), URL: u, RequestURI: targetOf(rawURL), Host: cmp.Or(u.Host, asker.Host), Header: header,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, RemoteAddr: "0.0.0.0:0", Body: http.NoBody,
	}
	if u.Scheme == "https" || (u.Scheme == "" && asker.TLS != nil) {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	if q.body != "" {
		r.Method, r.Body, r.ContentLength = cmp.Or(q.method, http.MethodPost), io.NopCloser(strings.NewReader(q.body)), int64(len(q.body))
	}
	return r.WithContext(withoutValues{asker.Context()}), nil
}

// targetOf returns a URL's path and query as they were spelt, which is how they are keyed.
func targetOf(rawURL string) string {
	if strings.HasPrefix(rawURL, "/") {
		return rawURL
	}
	_, rest, _ := strings.Cut(rawURL, "://")
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		return "/" + strings.TrimPrefix(rest[end:], "/")
	}
	return "/"
}

func (q *question) header(size int) (http.Header, error) {
	h := make(http.Header)
	for _, name := range slices.Sorted(maps.Keys(q.headers)) {
		value := q.headers[name]
		switch size += len(name) + len(value) + len(": \r\n"); {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New("headers: a name is empty, or has a space, a colon or another character that it may not")
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("headers: the value of %.64s has a line break or a control character", name)
		}
		h.Add(name, strings.Trim(value, " \t"))
	}
	if size > maxExplainedHead {
		return nil, errors.New("the URL and the headers are larger than 1 MiB")
	}
	return h, nil
}

// withoutValues keeps whatever says who the operator is out of the request that is explained.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }
