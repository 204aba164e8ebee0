package gateway

import (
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
		basePath:     strings.TrimRight(origin.EscapedPath(), "/"),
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
		}, origin.Scheme, origin.Hostname(), origin.Port()),
	}
	p.reverse = httputil.ReverseProxy{
		Rewrite:        p.rewrite,
		Transport:      p.transport,
		ModifyResponse: p.relocate,
		ErrorHandler:   p.fail,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Without this, a body of known length that trickles in is held back.
		FlushInterval: 10 * time.Millisecond,
		BufferPool:    copyBuffers{},
	}
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or net/http would guess one that the origin did not send
	p.reverse.ServeHTTP(w, r)
}

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	// The origin gets the URL byte for byte. ReverseProxy would re-encode some
	// paths and drop some parameters.
	path := in.URL.EscapedPath()
	if strings.HasPrefix(in.RequestURI, "/") {
		path, _, _ = strings.Cut(in.RequestURI, "?")
	}
	*out.URL = url.URL{Scheme: p.origin.Scheme, Host: p.origin.Host, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	if path = p.basePath + path; strings.HasPrefix(path, "//") {
		// An opaque URL that starts like this would be sent as an absolute one.
		out.URL.Path, out.URL.RawPath = in.URL.Path, path
	} else {
		out.URL.Opaque = path
	}
	if !p.preserveHost {
		out.Host = ""
	}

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
		target, absolute := strings.CutPrefix(values[0], p.origin.Scheme+"://"+p.origin.Host)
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
	// One line a second says that the origin is down; one per request would bury the log.
	if now := time.Now().Unix(); r.Context().Err() == nil && p.lastLogged.Swap(now) != now {
		p.log.Warn("the origin could not be reached", "error", err)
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
