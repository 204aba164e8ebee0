//go:build linux

package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
)

// A resourceKind is the first segment of a path and decides how the origin answers.
//
// JSON, pages and their fragments are text. The others are random bytes of a binary type, so that
// every server stores and sends them as they are. With text there, Varnish
// would store gzip and inflate it for each client that did not ask for it.
type resourceKind string

const (
	binaryKind  resourceKind = "binary"
	chunkedKind resourceKind = "chunked" // no Content-Length
	noStoreKind resourceKind = "no-store"
	jsonKind    resourceKind = "json"

	// These depend on more than their path: see variantOf.
	sessionKind resourceKind = "session"
	accountKind resourceKind = "account"
	localKind   resourceKind = "local"
	cartKind    resourceKind = "cart"

	// These pages include fragments: see layouts.
	pageKind     resourceKind = "page"
	cartPageKind resourceKind = "cart-page"
	longPageKind resourceKind = "long-page"
	fragmentKind resourceKind = "fragment"
)

// isRuled reports whether the origin says nothing about caching, and leaves that to a rule.
func (k resourceKind) isRuled() bool {
	return k == sessionKind || k == accountKind || k == localKind || k.isHTML()
}

func (k resourceKind) isHTML() bool {
	return k == fragmentKind || k == cartKind || layouts[k].fragments > 0
}

func (k resourceKind) isText() bool { return k == jsonKind || k.isHTML() }

func (k resourceKind) contentType() string {
	switch {
	case k == jsonKind:
		return "application/json"
	case k.isHTML():
		return "text/html; charset=utf-8"
	default:
		return "application/octet-stream"
	}
}

const (
	maxBodySize   = 8 * mib
	jsonSize      = 16 * kib
	jsonDocuments = 1000
)

// A resource is fully described by its path and variant, so the origin keeps no
// state and the harness knows what each answer should be.
type resource struct {
	kind    resourceKind
	size    int // approximate for text
	id      int
	variant string
}

func (r resource) path() string {
	return fmt.Sprintf("/%s/%d/%d", r.kind, r.size, r.id)
}

// parseResource ignores segments after the id, which only make a URL new.
func parseResource(path string) (resource, bool) {
	segments := strings.SplitN(path, "/", 5)
	if len(segments) < 4 {
		return resource{}, false
	}
	size, sizeErr := strconv.Atoi(segments[2])
	id, idErr := strconv.Atoi(segments[3])
	if sizeErr != nil || idErr != nil || size < 0 || size > maxBodySize || id < 0 {
		return resource{}, false
	}
	kind := resourceKind(segments[1])
	known := kind == binaryKind || kind == chunkedKind || kind == noStoreKind || kind == jsonKind || kind.isRuled()
	return resource{kind: kind, size: size, id: id}, known
}

// body is what a client must get. But for HTML it is shared memory, which costs
// the origin nothing to produce. JSON documents repeat under different ids; no
// server here stores by content.
func (r resource) body() []byte {
	switch {
	case r.kind == jsonKind:
		return catalogPages()[r.id%jsonDocuments]
	case r.kind.isHTML():
		return r.html(resource.body)
	default:
		shift := int(crc32.ChecksumIEEE([]byte(r.variant)) % maxBodySize)
		return noise()[(r.id%maxBodySize+shift)%maxBodySize:][:r.size]
	}
}

// source is what the origin sends.
func (r resource) source() []byte {
	if r.kind.isHTML() {
		return r.html(includeTag)
	}
	return r.body()
}

// The seeds are fixed because the origin and the harness are separate processes.
var noise = sync.OnceValue(func() []byte {
	buf := make([]byte, 2*maxBodySize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(buf) // It never fails.
	return buf
})

var catalogPages = sync.OnceValue(func() [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	pages := make([][]byte, jsonDocuments)
	for i := range pages {
		pages[i] = catalogPage(random)
	}
	return pages
})

var vocabulary = strings.Fields(`organic cotton linen wool leather canvas oak walnut steel ceramic glass
	shirt jacket boots table lamp kettle blanket backpack notebook chair bottle basket mirror
	classic modern compact durable lightweight waterproof handmade recycled adjustable seasonal
	with and for from in the of everyday travel kitchen garden office winter summer
	black white olive navy amber slate finish lining pocket handle warranty design`)

func words(random *rand.Rand, n int) string {
	picked := make([]string, n)
	for i := range picked {
		picked[i] = vocabulary[random.IntN(len(vocabulary))]
	}
	return strings.Join(picked, " ")
}

// catalogPage imitates a shop's API: repeated keys, prose and random ids, so
// that it compresses about as well as real JSON does.
func catalogPage(random *rand.Rand) []byte {
	page := []byte(`{"products":[`)
	for len(page) < jsonSize {
		page = fmt.Appendf(page, `{"id":"%016x","title":%q,"description":%q,`+
			`"price":{"amount":"%d.%02d","currency":"EUR"},"available":%t,"tags":[%q,%q],`+
			`"image":{"url":"https://cdn.example.com/products/%08x.jpg","width":1200,"height":800}},`,
			random.Uint64(), words(random, 3), words(random, 24), random.IntN(500), random.IntN(100),
			random.IntN(4) > 0, words(random, 1), words(random, 1), random.Uint32())
	}
	return append(bytes.TrimSuffix(page, []byte(",")), "]}"...)
}

// A family is any number of resources of one kind, with sizes spread evenly over a range.
type family struct {
	kind             resourceKind
	minSize, maxSize int
}

// member 0 has the mean size, so it can stand for the whole family.
func (f family) member(id int) resource {
	// A large prime stride scatters neighbouring ids over the range.
	const stride = 2654435761
	span := int64(f.maxSize - f.minSize + 1)
	return resource{kind: f.kind, size: f.minSize + int((span/2+int64(id)*stride)%span), id: id}
}
