package gateway

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/pattern"
)

// maxTarget is twice what most servers and CDNs take.
const maxTarget = 16 << 10

// front is what a request passes before the cache: limits, and the forwarding headers.
type front struct {
	config *Config
	// confined is set if an origin has a base path that requests must stay under.
	confined bool
	next     http.Handler
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, reason := f.refusal(r); status != 0 {
		w.Header().Set("Connection", "close")
		w.Header().Set("Cache-Control", "private, no-store") // CDNs keep some errors by default
		http.Error(w, reason, status)
		return
	}
	dropHopByHop(r.Header)
	from := f.peerAt(r.RemoteAddr)
	from.forward(r.Header)
	// The gateway does not take this offer up, and the origin must not be given it:
	// an HTTP/2 tunnel would let the client past the cache's and the gateway's checks.
	if slices.ContainsFunc(r.Header["Upgrade"], func(offer string) bool { return strings.Contains(strings.ToLower(offer), "h2c") }) {
		delete(r.Header, "Upgrade")
	}
	if r.ContentLength != 0 {
		var finish func()
		r, finish = limitBody(w, r, f.config)
		defer finish()
	}
	if r.ProtoMajor == 2 {
		stream := &streamWriter{ResponseWriter: w, timeout: f.config.ClientTimeout}
		defer stream.close()
		w = stream
	}
	f.next.ServeHTTP(w, r)
}

// dropHopByHop removes the headers that Connection names. The proxy would do that too,
// but only after a rule has set its origin_headers, which a client could thus remove.
func dropHopByHop(h http.Header) {
	for i, line := range h["Connection"] {
		options := slices.DeleteFunc(strings.Split(line, ","), func(option string) bool {
			switch name := http.CanonicalHeaderKey(strings.TrimSpace(option)); name {
			case "Close", "Connection", "Keep-Alive", "Te", "Upgrade": // the proxy acts on these
				return false
			default:
				delete(h, name)
				return true
			}
		})
		h["Connection"][i] = strings.Join(options, ",")
	}
}

func (f *front) refusal(r *http.Request) (status int, reason string) {
	switch {
	case len(r.RequestURI) > maxTarget:
		return http.StatusRequestURITooLong, "the URL is longer than 16 KiB"
	case f.isTooLarge(r):
		return http.StatusRequestEntityTooLarge, "the body is larger than " + f.config.MaxRequestBody.String()
	case r.Method == http.MethodConnect:
		return http.StatusMethodNotAllowed, "this is not a forward proxy"
	case r.URL.Opaque != "" || r.URL.Path == "*" || strings.Contains(r.RequestURI, " "):
		return http.StatusBadRequest, "the request target is malformed"
	case r.ProtoMajor == 2 && (!httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(r.Host)):
		// net/http checks these in HTTP/1 only, which is what the origin may be sent.
		return http.StatusBadRequest, "the method or the host is malformed"
	case f.confined && climbs(r.URL.Path):
		return http.StatusBadRequest, climbing
	}
	return 0, ""
}

func (f *front) isTooLarge(r *http.Request) bool {
	return f.config.MaxRequestBody > 0 && r.ContentLength > int64(f.config.MaxRequestBody)
}

const climbing = `the path holds a ".." segment`

func climbs(path string) bool { return pattern.HasSegment(path, "..") }
