//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
)

// items is how many things there are to invalidate. One more, with this number, never changes.
const items = 40

// A catalog has each item's version at the origin, and its floor: the newest version for which an invalidation
// has returned. A client notes the floor before it asks, so no clock is needed to tell that an answer is too old.
type catalog [items + 1]struct{ version, floor atomic.Int64 }

// A page is what the origin says to one user, or to nobody, at a URL such as /public/7?n=1, which is about item 7.
type page struct{ target, user string }

func (p page) parts() (section string, item int) {
	path, _, _ := strings.Cut(p.target, "?")
	section, number, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	item, _ = strconv.Atoi(number)
	return section, item
}

func (p page) item() int {
	_, item := p.parts()
	return item
}

func (p page) size() int {
	spread := int(crc32.ChecksumIEEE([]byte(p.target)) >> 1)
	switch section, _ := p.parts(); section {
	case "large", "streamed":
		return 200<<10 + spread%(100<<10)
	case "huge": // above max_object
		return 1500 << 10
	case "endless":
		return 256 << (spread % 10)
	}
	return 1<<10 + spread%(4<<10)
}

// body is a series of numbered stamps, so that any stretch of it says what it is a part of.
func (p page) body(version int64) []byte {
	stamp, size := fmt.Sprintf("(%s for=%s v=%d at=", p.target, p.user, version), p.size()
	body := make([]byte, 0, size+len(stamp)+16)
	for len(body) < size {
		body = append(strconv.AppendInt(append(body, stamp...), int64(len(body)), 10), ')')
	}
	return body[:size]
}

var stampSyntax = regexp.MustCompile(`\((/\S*) for=(\w*) v=(\d+) at=`)

// stampOf reads the first stamp in a text.
func stampOf(text []byte) (p page, version int64, ok bool) {
	match := stampSyntax.FindSubmatch(text)
	if match == nil {
		return p, 0, false
	}
	version, _ = strconv.ParseInt(string(match[3]), 10, 64)
	return page{string(match[1]), string(match[2])}, version, true
}

// An expectation is what a client may be given.
type expectation struct {
	page
	floor int64
	// from and length narrow it to a range, unless length is zero.
	from, length int
	// mayBeShared allows the page for nobody in place of the user's own.
	mayBeShared bool
}

var (
	errOtherURL  = errors.New("another URL's body")
	errOtherUser = errors.New("another user's body")
	errDamaged   = errors.New("a damaged body")
	errTooOld    = errors.New("a body from before an invalidation")
)

// judge is given all of a body or, if it was visibly broken off, its beginning.
func (e expectation) judge(text []byte, broken bool) error {
	got, version, ok := stampOf(text)
	switch {
	case !ok && broken && len(text) < 100:
		return nil
	case !ok:
		return fmt.Errorf("%w: %.80q", errDamaged, text)
	case got.target != e.target:
		return fmt.Errorf("%w: that of %s", errOtherURL, got.target)
	case got.user != e.user && (got.user != "" || !e.mayBeShared):
		return fmt.Errorf("%w: that of %q, not %q", errOtherUser, got.user, e.user)
	case version < e.floor:
		return fmt.Errorf("%w: version %d, not %d", errTooOld, version, e.floor)
	}
	want := got.body(version)
	if e.length > 0 {
		want = want[e.from : e.from+e.length]
	}
	if !bytes.HasPrefix(want, text) || (!broken && len(text) != len(want)) {
		return fmt.Errorf("%w: %d bytes for %d", errDamaged, len(text), len(want))
	}
	return nil
}
