// Package grant writes the headers that let CDNs keep a response: its tags and its lifetime.
// It lies between package edge, which knows the CDNs, and package httpcache, which knows the responses.
package grant

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
)

// A TagHeader is where some CDN reads tags.
type TagHeader struct {
	Name, Separator string
	MaxTags         int
}

// A ControlHeader is where some CDN reads a lifetime. Without a Name, that is s-maxage in Cache-Control.
type ControlHeader struct {
	Name       string
	IgnoresAge bool
}

// Edges are the CDNs in front of one cache.
type Edges struct {
	Engine *engine.Engine
	// These name no header twice.
	Tags     []TagHeader
	Controls []ControlHeader

	// Salt keeps apart the tags of caches that share a CDN.
	Salt ledger.Tag
	// Reaches reports whether a purge of each of a response's tags would reach its target. It is nil if every CDN knows tags.
	// With learn, the tags' paths are remembered for their purge.
	Reaches func(tags []string, target string, learn bool) bool
	// Serves is told the tag of each deploy that this process has responses of.
	// Once each call for a tag has been withdrawn, the CDNs are purged of it.
	Serves func(deploy ledger.Tag) (withdraw func())
}

// Overflow stands for the tags that a response has no room for. It is purged along with any other.
var Overflow = ledger.Hash("larder:overflow")

// AppendTag appends what the CDNs call a tag.
func (e *Edges) AppendTag(dst []byte, tag ledger.Tag) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(tag^e.Salt))
	return hex.AppendEncode(dst, raw[:])
}

// A Lifetime is how long a CDN may keep a response, in whole seconds.
type Lifetime struct {
	// Age is the response's Age header, and Left is how much longer it is fresh.
	Age, Left                          int64
	StaleWhileRevalidate, StaleIfError time.Duration
}

// InCacheControl reports whether some CDN has no header of its own for a lifetime.
func (e *Edges) InCacheControl() bool {
	return slices.ContainsFunc(e.Controls, func(c ControlHeader) bool { return c.Name == "" })
}

// Append ends a Cache-Control line, and appends the CDNs' own. marks begin with "everything".
func (e *Edges) Append(dst []byte, l *Lifetime, deploy ledger.Tag, marks []ledger.Tag) []byte {
	for _, c := range e.Controls {
		if c.Name == "" {
			dst = l.append(append(dst, ", s-maxage="...), c)
		}
	}
	for _, c := range e.Controls {
		if c.Name != "" {
			dst = l.append(append(append(append(dst, "\r\n"...), c.Name...), ": max-age="...), c)
		}
	}
	for _, t := range e.Tags {
		dst = e.appendTags(append(append(append(dst, "\r\n"...), t.Name...), ": "...), t, deploy, marks)
	}
	return append(dst, "\r\n"...)
}

// AppendRevocation appends the lines for a 304 that is not granted. A CDN updates its copy's
// header from a 304, so the lifetime that it had would otherwise stay, and overrule private.
func (e *Edges) AppendRevocation(dst []byte) []byte {
	for _, c := range e.Controls {
		if c.Name != "" {
			dst = append(append(dst, c.Name...), ": no-store, max-age=0\r\n"...)
		}
	}
	return dst
}

func (e *Edges) appendTags(dst []byte, d TagHeader, deploy ledger.Tag, marks []ledger.Tag) []byte {
	if dst = append(e.AppendTag(dst, deploy), d.Separator...); 1+len(marks) > d.MaxTags {
		// Every purge reaches it now, so more of its tags would add nothing.
		dst, marks = append(e.AppendTag(dst, Overflow), d.Separator...), marks[:1]
	}
	for _, mark := range marks {
		dst = append(e.AppendTag(dst, mark), d.Separator...)
	}
	return dst[:len(dst)-len(d.Separator)]
}

// append gives a window of zero too, since Varnish and CloudFront would otherwise serve stale by a default of their own.
func (l *Lifetime) append(dst []byte, c ControlHeader) []byte {
	seconds := l.Left
	if !c.IgnoresAge {
		seconds += l.Age
	}
	const most = 1<<31 - 1
	dst = strconv.AppendInt(dst, min(seconds, most), 10)
	dst = strconv.AppendInt(append(dst, ", stale-while-revalidate="...), min(int64(l.StaleWhileRevalidate/time.Second), most), 10)
	return strconv.AppendInt(append(dst, ", stale-if-error="...), min(int64(l.StaleIfError/time.Second), most), 10)
}

// Handle holds Edges inside an exported type, without an exported method.
type Handle struct{ edges *Edges }

// NewHandle wraps Edges.
func NewHandle(edges *Edges) Handle { return Handle{edges} }

func (h Handle) held() *Edges { return h.edges }

// Of returns the Edges of anything that embeds a Handle.
func Of(owner interface{ held() *Edges }) *Edges { return owner.held() }
