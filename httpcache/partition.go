package httpcache

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/keys"
)

// This file keeps the responses of a Transport apart by whatever could be a credential.

// isNeutral reports whether a header is known not to say who is asking. The cache
// itself accounts for those of them that choose a part or a coding of the response.
func isNeutral(name string) bool {
	role := roles[name]
	return role == roleHandled || role == roleTracing || role == roleCourtesy
}

// identifies reports whether a request has something that may be a credential.
// If not, a private response must be about what no key has, such as an address or a certificate.
func identifies(r *http.Request) bool {
	for name := range r.Header {
		if !isNeutral(name) && !isOneOf(name, "Accept", "Accept-Language", "Content-Type", "Origin", "Referer") {
			return true
		}
	}
	for parameter := range strings.SplitSeq(strings.ToLower(r.URL.RawQuery), "&") {
		name, _, _ := strings.Cut(parameter, "=")
		for _, suffix := range [...]string{"token", "key", "secret", "signature"} {
			if strings.HasSuffix(name, suffix) {
				return true
			}
		}
	}
	return r.URL.User != nil
}

// appendKey appends a hash of all that the origin is told and that the caller asks of the cache.
func (c *call) appendKey(dst []byte, r *http.Request) []byte {
	var buffer [1024]byte
	text := appendParts(appendAsked(buffer[:0], r), c.user, c.bodyHash)
	// A response that was stored without a tag would outlive that tag's invalidation.
	text = appendParts(text, c.tags...)
	if p := c.policy; p != nil {
		for _, d := range [...]time.Duration{p.MaxAge, p.StaleWhileRevalidate, p.StaleIfError, p.NotFoundMaxAge} {
			text = binary.AppendVarint(text, int64(d))
		}
		text = binary.AppendUvarint(text, math.Float64bits(p.Jitter))
	}
	return keys.AppendHash(dst, borrow(text))
}

// appendAsked appends a request's URL and the headers that are not neutral.
func appendAsked(dst []byte, r *http.Request) []byte {
	u, user := r.URL, ""
	if u.User != nil {
		user = u.User.String()
	}
	dst = appendParts(dst, u.Scheme, user, u.Host, cmp.Or(r.Host, u.Host), u.Opaque, u.Path, u.RawPath, u.RawQuery)
	names := make([]string, 0, 16)
	for name := range r.Header {
		if !isNeutral(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	dst = appendParts(dst, names...)
	for _, name := range names {
		dst = appendParts(dst, r.Header[name]...)
	}
	return dst
}

// appendParts appends texts with their number and lengths, so that none can pass for another.
func appendParts(dst []byte, parts ...string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(parts)))
	for _, part := range parts {
		dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
	}
	return dst
}

// changeBeneath names what differs between a request that was keyed and the one
// that a response says it answers. It is empty if nothing that matters does.
func changeBeneath(keyed, answered *http.Request) string {
	switch {
	case answered == nil || answered.URL == nil:
		return "unknown, because the response has no Request"
	case answered.Method == keyed.Method && slices.Equal(appendAsked(nil, keyed), appendAsked(nil, answered)):
		return ""
	}
	for _, h := range [...]http.Header{answered.Header, keyed.Header} {
		for name := range h {
			if !isNeutral(name) && !slices.Equal(keyed.Header[name], answered.Header[name]) {
				return "the header " + name
			}
		}
	}
	return "the URL or the method"
}
