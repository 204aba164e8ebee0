package gateway

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"unsafe"
)

// A peer is the other end of a client connection.
type peer struct {
	address []string // as the value of X-Forwarded-For
	trusted bool

	// text and chain hold the latest X-Forwarded-For that a proxy began, so that a hit
	// allocates nothing. The header is good until the next call of forward.
	text  []byte
	chain []string
}

func (f *front) peerAt(remoteAddr string) peer {
	remote, _ := netip.ParseAddrPort(remoteAddr)
	address := remote.Addr().Unmap().WithZone("")
	return peer{
		address: []string{address.String()},
		trusted: slices.ContainsFunc(f.config.TrustedProxies, func(n Network) bool { return n.Contains(address) }),
	}
}

// forward removes the forwarding headers that the peer may not set, and adds the
// peer to X-Forwarded-For. It runs before the cache, so that a response that
// varies on one of them is keyed on what the origin was really sent.
func (p *peer) forward(h http.Header) {
	for name := range h {
		if !mayBeForwarding(name) {
			continue
		}
		// CGI-style servers read an underscore as a hyphen, and no proxy writes one.
		spoofed := strings.IndexByte(name, '_') >= 0
		if spoofed && isForwarding(http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) || !p.trusted && isForwarding(name) {
			delete(h, name)
		}
	}
	earlier := h["X-Forwarded-For"]
	if len(earlier) == 0 {
		h["X-Forwarded-For"] = p.address
		return
	}
	p.text = p.text[:0]
	for _, line := range earlier {
		p.text = append(append(p.text, line...), ", "...)
	}
	p.text = append(p.text, p.address[0]...)
	p.chain = append(p.chain[:0], unsafe.String(&p.text[0], len(p.text)))
	h["X-Forwarded-For"] = p.chain
}

// mayBeForwarding spares most of a browser's headers a closer look. The name is canonical.
func mayBeForwarding(name string) bool {
	return name != "" && (name[0] == 'X' || name[0] == 'F' || name[0] == 'T' || (name[0] == 'C' && !strings.HasPrefix(name, "Co")))
}

func isForwarding(name string) bool {
	switch name {
	case "Forwarded", "X-Forwarded", "X-Host", "X-Original-Host", "X-Original-Url", "X-Rewrite-Url",
		"X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip", "X-Cluster-Client-Ip",
		"Cf-Connecting-Ip", "Fastly-Client-Ip", "X-Original-Forwarded-For":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

// publicOrigin returns the scheme and host by which the client knows the gateway.
func publicOrigin(r *http.Request) (scheme, host string) {
	scheme, host = "http", r.Host
	if r.TLS != nil {
		scheme = "https"
	}
	if forwarded := outermost(r.Header["X-Forwarded-Proto"]); forwarded != "" {
		scheme = forwarded
	}
	if forwarded := outermost(r.Header["X-Forwarded-Host"]); forwarded != "" {
		host = forwarded
	}
	return scheme, host
}

func outermost(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	value, _, _ := strings.Cut(lines[0], ",")
	return strings.TrimSpace(value)
}
