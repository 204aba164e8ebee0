package httpcache

import (
	"encoding/binary"
	"hash/maphash"
	"net/http"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/explain"
)

// This file remembers, for Explain, what became of a URL's last response. Only loads write here, and only to fixed tables.

// appendSubject appends the text of a URL on any host, whatever else its keys have. No key begins as it does.
func (q *request) appendSubject(dst []byte) []byte {
	return q.appendTarget(append(dst, '\n'), q.target())
}

// fateClasses describe the requests that get different responses to one URL.
var fateClasses = [...]string{"without a credential", "with a header that may be one", "with a credential"}

// fateClass is finer than class: an application's response that any header keeps from being shared by default may still be stored by its own.
func (q *request) fateClass() uint8 {
	if q.credentials() != 0 || q.identifiedOutside() {
		return 2
	}
	return q.class()
}

// fateKey is that of the URL's responses to one class of requests.
func (q *request) fateKey(buffer []byte, class uint8) engine.Key {
	return engine.Key{Space: q.route.space, ID: borrow(append(q.appendSubject(buffer), class))}
}

// fateStored replaces a reason that no longer holds.
const fateStored = "stored"

// noteUnstored records why the origin's response was not stored.
func (x *exchange) noteUnstored(why detail) {
	if x.call == nil {
		var buffer keyBuffer
		x.engine.NoteFate(x.fateKey(buffer[:0], x.fateClass()), string(why))
	}
}

// notePassed is noteUnstored, unless the reason is only that one request's.
func (x *exchange) notePassed(status int, why detail) {
	if why != detailHead && why != detailPartial && status != http.StatusNotModified && status != http.StatusRequestedRangeNotSatisfiable {
		x.noteUnstored(why)
	}
}

// noteCommitted records a whole response, and what its key was made of.
func (x *exchange) noteCommitted(o *object, result *outcome) {
	if x.call != nil {
		return
	}
	if result.detail != "" {
		x.noteUnstored(result.detail)
		return
	}
	var buffer keyBuffer
	if _, _, known := x.engine.Fate(x.fateKey(buffer[:0], x.fateClass())); known {
		x.noteUnstored(fateStored)
	}
	if result.stored {
		var shape [engine.MemoBytes]byte
		x.engine.Memos.Put(engine.Key{Space: x.route.space, ID: borrow(x.appendSubject(buffer[:0]))}, x.appendShape(shape[:0], o.vary))
	}
}

// lastRefusal returns why the URL's last response to a class of requests was not stored, if it was not.
func (x *exchange) lastRefusal(class uint8) (why detail, ago time.Duration) {
	if reason, ago, known := x.engine.Fate(x.fateKey(nil, class)); known && reason != fateStored {
		return detail(reason), ago
	}
	return "", 0
}

// An ingredient is one thing in a key besides the path and the query.
type ingredient struct {
	kind        ingredientKind
	name, value string
	// varied is set if it is there because of the response's Vary.
	varied bool
}

type ingredientKind uint8

const (
	ofRequest ingredientKind = iota
	ofHeader
	ofCookie
)

func (i ingredient) label() string { return [...]string{"", "header ", "cookie "}[i.kind] + i.name }

// ingredients reads them back from the texts that the key is made of.
func (q *request) ingredients(vary varyNames, yield func(ingredient)) {
	header := func(name, value string, varied bool) {
		if name != "Cookie" {
			yield(ingredient{ofHeader, name, value, varied})
			return
		}
		for _, text := range cookies([]string{value}) {
			yield(ingredient{ofCookie, explain.NameOf(text), text, varied})
		}
	}
	scheme, rest, _ := strings.Cut(borrow(q.appendURL(make([]byte, 0, 256))), "\n")
	yield(ingredient{name: "scheme", value: scheme})
	yield(ingredient{name: "host", value: q.Host})
	lines := 0
	for line := range strings.SplitSeq(rest, "\n") {
		if lines++; lines > 2 && !strings.HasPrefix(line, "as ") { // after the host and the target
			name, value, _ := strings.Cut(line, ":")
			header(name, value, false)
		}
	}
	if q.personal || q.route.scope != "" {
		for name, value := range fieldLines(borrow(q.appendKeyedLines(nil))) {
			header(name, value, false)
		}
		if user := q.user() + borrow(q.certificate()); user != "" && q.route.scope != ScopePublic {
			yield(ingredient{name: "user", value: user})
		}
	}
	for _, name := range vary {
		// Each value follows a separator. A header that is absent has none.
		if value := borrow(q.appendSelecting(nil, name)); value != "" {
			header(name, value[1:], true)
		}
	}
}

// shapeSeed keeps a value from being guessed from its hash, which in any case never leaves the process.
var shapeSeed = maphash.MakeSeed()

// In a shape, each ingredient is its kind, a hash of its value, the length of its name, and that, with "=" and its hint if it has one.
// The first byte says whether there was room for all of them.
const (
	shapeHead    = 6
	shapeVaried  = 0x80
	maxShapeName = 40
	maxHint      = 40
)

// hint returns the value, if it is one that every request has, that an operator is apt to get wrong, and that is no secret.
func (i ingredient) hint() string {
	switch {
	case i.kind == ofHeader && i.name == "Accept" && i.value == navigation && !i.varied:
		return "text/html,application/xhtml+xml,*/*" // which has the same key
	case len(i.value) > maxHint || strings.Contains(i.value, "@"): // the host of an HTTP/2 request may have a password
		return ""
	case i.kind == ofHeader && i.name == "Accept", i.kind == ofRequest && i.name != "user":
		return i.value
	}
	return ""
}

// appendShape fills dst up to its capacity.
func (q *request) appendShape(dst []byte, vary varyNames) []byte {
	dst = append(dst, 1)
	q.ingredients(vary, func(i ingredient) {
		name, kind := i.name[:min(len(i.name), maxShapeName)], byte(i.kind)
		if i.varied {
			kind |= shapeVaried
		}
		hint, length := i.hint(), len(name)
		if hint != "" {
			length += 1 + len(hint)
		}
		if len(dst)+shapeHead+length > cap(dst) || dst[0] == 0 {
			dst[0] = 0
			return
		}
		dst = binary.LittleEndian.AppendUint32(append(dst, kind), uint32(maphash.String(shapeSeed, i.value)))
		if dst = append(append(dst, byte(length)), name...); hint != "" {
			dst = append(append(dst, '='), hint...)
		}
	})
	return dst
}
