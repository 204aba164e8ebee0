package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

func guard(token string, next http.Handler) http.Handler {
	token = strings.TrimSpace(token) // one read from a file ends in a line feed, which no client can send
	// Hashes are compared so that the time taken does not give the token's length away.
	want := sha256.Sum256([]byte(token))
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The check lets every GET through, so it is shown each request as a POST.
		asPost := *r
		asPost.Method = http.MethodPost
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		switch {
		case crossOrigin.Check(&asPost) != nil:
			refuse(w, http.StatusForbidden, "cross-site browser requests are refused")
		case token == "" && !isLocal(r):
			refuse(w, http.StatusForbidden, "without an admin token, only direct requests from this machine to localhost are answered")
		case token != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "send the admin token as Authorization: Bearer TOKEN")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLocal looks at Host as well as the peer: by DNS rebinding, a hostile page can
// make a browser on this machine treat the API as that page's own site.
func isLocal(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !peer.Addr().IsLoopback() {
		return false
	}
	// A proxy on this machine, the gateway included, makes anyone's request look local.
	for _, name := range [...]string{"Forwarded", "Via", "X-Forwarded-For", "X-Real-Ip"} {
		if r.Header[name] != nil {
			return false
		}
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}
