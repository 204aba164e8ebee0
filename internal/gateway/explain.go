package gateway

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/internal/explain"
)

// An explainer takes a request through the gateway's own handlers, with a cache's Explain in place of each cache.
type explainer struct {
	front    *front
	hooks    webhooks
	endpoint *endpoint // nil without a graphql section
	pages    explain.Func
}

// explain takes the address that the gateway listens on, for a request that was given as a path.
func (x explainer) explain(r *http.Request, listening net.Addr) (e explain.Explanation) {
	if x.hooks[webhookKey(r.URL.Path)] != nil {
		return explain.Uncached("not-cached", "it is a webhook's")
	}
	x.front.config.asVisitor(r, listening)
	ask := func(cache explain.Func) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { e = cache(r) })
	}
	front := *x.front
	if front.next = ask(x.pages); x.endpoint != nil {
		front.next = (&endpoint{path: x.endpoint.path, handler: ask(x.endpoint.explain)}).before(front.next)
	}
	w := &refusalWriter{header: make(http.Header)}
	if front.ServeHTTP(w, r); e.Status == "" {
		return explain.Uncached("refused", strings.TrimSpace(w.text.String()))
	}
	return e
}

// asVisitor gives a request the connection that it would have come by: that of a trusted proxy, if there are any.
func (c *Config) asVisitor(r *http.Request, listening net.Addr) {
	if r.URL.Host == "" {
		// The name by which the admin API was reached is this machine's.
		_, port, _ := net.SplitHostPort(listening.String())
		r.Host, r.TLS = net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), port), nil
	}
	if len(c.TrustedProxies) > 0 {
		r.RemoteAddr = netip.AddrPortFrom(c.TrustedProxies[0].Addr(), 0).String()
	}
	if c.TLSCert != "" {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	c.endTLS(r)
}

// A refusalWriter keeps the text with which the front turns a request away.
type refusalWriter struct {
	header http.Header
	text   strings.Builder
}

func (w *refusalWriter) Header() http.Header         { return w.header }
func (w *refusalWriter) WriteHeader(int)             {}
func (w *refusalWriter) Write(p []byte) (int, error) { return w.text.Write(p) }
