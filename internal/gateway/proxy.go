package gateway

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/pace"
)

// connectTimeout is short so that stale responses stand in promptly for a host that is down.
const connectTimeout = 5 * time.Second

// proxy is the reverse proxy behind the cache.
type proxy struct {
	origin       *url.URL
	basePath     string // escaped, without a final slash
	preserveHost bool
	transport    *transport
	reverse      httputil.ReverseProxy
	log          *slog.Logger
	lastLogged   atomic.Int64
}

func newProxy(origin *url.URL, config *Config, log *slog.Logger) *proxy {
	p := &proxy{
		origin:       origin,
		basePath:     basePathOf(origin),
		preserveHost: config.PreserveHost,
		log:          log,
		transport: newTransport(&http.Transport{
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:    2 * connectTimeout,
			ResponseHeaderTimeout:  config.OriginTimeout,
			ExpectContinueTimeout:  time.Second,
			IdleConnTimeout:        time.Minute,
			MaxIdleConnsPerHost:    512,
			MaxResponseHeaderBytes: 1 << 20,
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			DisableCompression:     true,
		}, origin),
	}
	p.reverse = httputil.ReverseProxy{
		Rewrite:        p.rewrite,
		ModifyResponse: p.relocate,
		ErrorHandler:   p.fail,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Without this, a body of known length that trickles in is held back.
		FlushInterval: 10 * time.Millisecond,
		BufferPool:    copyBuffers{},
	}
	return p
}

// site returns the origin without its base path, where some APIs have their key.
func (p *proxy) site() string { return p.origin.Scheme + "://" + p.origin.Host }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The request for an ESI fragment has not passed the front.
	if p.basePath != "" && climbs(r.URL.Path) {
		w.Header().Set("Cache-Control", "no-store")
		http.Error(w, climbing, http.StatusBadRequest)
		return
	}
	p.reverse.ServeHTTP(unsniffed{w}, r)
}

// unsniffed keeps net/http from guessing a Content-Type that the origin did not
// send. It acts at each head, because ReverseProxy clears the header after an interim one.
type unsniffed struct{ http.ResponseWriter }

func (w unsniffed) WriteHeader(status int) {
	if h := w.Header(); len(h["Content-Type"]) == 0 {
		h["Content-Type"] = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w unsniffed) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	// The origin gets the URL byte for byte. ReverseProxy would re-encode some
	// paths and drop some parameters.
	path := in.URL.EscapedPath()
	if strings.HasPrefix(in.RequestURI, "/") {
		path, _, _ = strings.Cut(in.RequestURI, "?")
	}
	*out.URL = url.URL{Scheme: p.origin.Scheme, Host: p.origin.Host, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	if !p.preserveHost {
		out.Host = ""
	}
	out.URL.Opaque = p.basePath + path
	if strings.HasPrefix(out.URL.Opaque, "//") {
		// Such an opaque URL is sent in absolute form, so it needs its host. That form
		// is rare, and is kept for the paths that net/url would otherwise re-encode.
		if out.URL.Path, out.URL.RawPath = in.URL.Path, out.URL.Opaque; out.URL.EscapedPath() == out.URL.Opaque {
			out.URL.Opaque = ""
		} else {
			out.URL.Opaque = "//" + cmp.Or(out.Host, p.origin.Host) + out.URL.Opaque
		}
	}
	passSpan(out)
	// The same map, because its values arrive only after the body.
	out.Trailer = in.Trailer

	// ReverseProxy removes these, but the front has already vetted them.
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For"} {
		if values := in.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	scheme, host := publicOrigin(in)
	out.Header["X-Forwarded-Proto"], out.Header["X-Forwarded-Host"] = []string{scheme}, []string{host}
	out.Header["Via"] = append(out.Header["Via"], strconv.Itoa(in.ProtoMajor)+"."+strconv.Itoa(in.ProtoMinor)+" larder")
}

// relocate points the origin's references to itself at the gateway, or a redirect would lead clients around it.
func (p *proxy) relocate(response *http.Response) error {
	for _, name := range [...]string{"Location", "Content-Location"} {
		values := response.Header[name]
		if len(values) != 1 {
			continue
		}
		target, absolute := strings.CutPrefix(values[0], p.site())
		if !absolute && (!strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//")) {
			continue
		}
		target, under := strings.CutPrefix(target, p.basePath)
		if !under || (target != "" && !strings.ContainsAny(target[:1], "/?#")) {
			continue
		}
		if !strings.HasPrefix(target, "/") {
			target = "/" + target
		}
		if absolute || strings.HasPrefix(target, "//") || strings.HasPrefix(target, `/\`) {
			scheme, host := publicOrigin(response.Request)
			target = scheme + "://" + host + target
		}
		values[0] = target
	}
	return nil
}

func (p *proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	w.Header().Set("Cache-Control", "no-store")
	if body, ok := errors.AsType[bodyError](err); ok {
		w.Header().Set("Connection", "close")
		http.Error(w, "the request's body could not be read: "+http.StatusText(body.status()), body.status())
		return
	}
	if limited, ok := errors.AsType[*larder.RateLimitError](err); ok {
		w.Header().Set("Retry-After", pace.RetryAfter(limited))
		http.Error(w, "the origin's rate limit has been reached", http.StatusTooManyRequests)
		return
	}
	if errors.Is(err, larder.ErrOriginDown) {
		w.Header().Set("Retry-After", "1")
		http.Error(w, larder.ErrOriginDown.Error(), http.StatusServiceUnavailable)
		return
	}
	// One line a second says that the origin is down; one per request would bury the log.
	if now := time.Now().Unix(); r.Context().Err() == nil && p.lastLogged.Swap(now) != now {
		p.log.Warn("the origin could not be reached", "origin", p.site(), "error", keys.RedactQuoted(err.Error()))
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		http.Error(w, "the origin did not answer in time", http.StatusGatewayTimeout)
		return
	}
	http.Error(w, "the origin could not be reached", http.StatusBadGateway)
}

type copyBuffer = [32 << 10]byte

var copyBufferPool = sync.Pool{New: func() any { return new(copyBuffer) }}

type copyBuffers struct{}

func (copyBuffers) Get() []byte  { return copyBufferPool.Get().(*copyBuffer)[:] }
func (copyBuffers) Put(b []byte) { copyBufferPool.Put((*copyBuffer)(b)) }
