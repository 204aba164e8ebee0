package httpcache

import (
	"math/bits"
	"strconv"
	"strings"
)

// A coding is a content coding that Larder can apply and undo.
type coding uint8

// From the least preferred to the most.
const (
	identity coding = iota
	gzipCoding
	zstdCoding
	brotliCoding
	codingCount
)

var codingNames = [codingCount]string{"identity", "gzip", "zstd", "br"}

func parseCoding(name string) (coding, bool) {
	for c, known := range codingNames {
		if strings.EqualFold(name, known) {
			return coding(c), true
		}
	}
	return identity, name == ""
}

type codingSet uint8

// anyCoding differs from every set that is made of codings.
const anyCoding = ^codingSet(0)

func (c coding) set() codingSet { return 1 << c }

func (s codingSet) has(c coding) bool { return s&c.set() != 0 }

func (s codingSet) best() coding { return coding(bits.Len8(uint8(s)) - 1) }

// header returns the Accept-Encoding that the origin gets: the client's, less
// what Larder could not decode for another client.
func (s codingSet) header() string {
	return [...]string{"identity", "gzip", "zstd", "gzip, zstd", "br", "gzip, br", "br, zstd", "gzip, br, zstd"}[s>>1]
}

// parseAcceptEncoding returns the codings that a client takes, and those that it
// ranks highest. Identity is always taken, as the last resort.
func parseAcceptEncoding(lines []string) (accepts, prefers codingSet) {
	for i := range usualAcceptEncodings {
		if usual := &usualAcceptEncodings[i]; len(lines) == 1 && lines[0] == usual.line {
			return usual.accepts, usual.prefers
		}
	}
	return weighCodings(lines)
}

type acceptEncodingLine struct {
	line             string
	accepts, prefers codingSet
}

// usualAcceptEncodings are those of browsers and common clients, read once.
var usualAcceptEncodings = func() (usual []acceptEncodingLine) {
	for _, line := range []string{"gzip, deflate, br, zstd", "gzip, deflate, br", "gzip, deflate", "gzip"} {
		accepts, prefers := weighCodings([]string{line})
		usual = append(usual, acceptEncodingLine{line, accepts, prefers})
	}
	return usual
}()

func weighCodings(lines []string) (accepts, prefers codingSet) {
	var weights [codingCount]float64
	var named codingSet
	others := 0.0
	for member := range members(lines) {
		name, parameter, weighted := strings.Cut(member, ";")
		weight := 1.0
		if weighted {
			_, number, _ := strings.Cut(parameter, "=")
			weight, _ = strconv.ParseFloat(trim(number), 64)
		}
		if name = trim(name); name == "*" {
			others = weight
		} else if c, known := parseCoding(name); known {
			weights[c] = weight
			named |= c.set()
		}
	}
	accepts, prefers = identity.set(), identity.set()
	best := 0.0
	for c := range codingCount {
		weight := weights[c]
		if !named.has(c) {
			weight = others
		}
		if weight > 0 {
			accepts |= c.set()
		}
		if weight > best {
			best, prefers = weight, c.set()
		} else if weight == best && weight > 0 {
			prefers |= c.set()
		}
	}
	return accepts, prefers
}

// compressible reports whether bodies of a media type are usually worth compressing.
func compressible(contentType string) bool {
	name := strings.ToLower(mediaType(contentType))
	for _, suffix := range [...]string{"json", "xml", "javascript", "yaml", "/wasm", "/ttf", "/otf", "icon"} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return strings.HasPrefix(name, "text/")
}

// A strong ETag names exact bytes, so each coding that Larder makes gets its own:
// the stored one with a suffix. Weakening it instead would break If-Match.
const codingMark = "~larder-"

func isStrong(etag string) bool {
	return strings.HasPrefix(etag, `"`) && strings.HasSuffix(etag[1:], `"`)
}

func appendCodedETag(dst []byte, etag string, c coding) []byte {
	if !isStrong(etag) {
		return append(dst, etag...)
	}
	dst = append(append(dst, etag[:len(etag)-1]...), codingMark...)
	return append(append(dst, codingNames[c]...), '"')
}

// codingOfETag returns the coding for which appendCodedETag makes etag out of stored, if there is one.
func codingOfETag(etag, stored string) (coding, bool) {
	var buffer [128]byte
	for c := range codingCount {
		if etag == borrow(appendCodedETag(buffer[:0], stored, c)) {
			return c, true
		}
	}
	return identity, false
}

// originETags undoes appendCodedETag in a list of ETags.
func originETags(list string) string {
	if !strings.Contains(list, codingMark) {
		return list
	}
	for _, name := range codingNames {
		list = strings.ReplaceAll(list, codingMark+name+`"`, `"`)
	}
	return list
}
