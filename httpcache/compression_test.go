package httpcache_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

var page = text("page", 4000)

func encode(t *testing.T, coding, plain string) string {
	t.Helper()
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "br":
		w = brotli.NewWriter(&out)
	case "zstd":
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
	default:
		return plain
	}
	if _, err := io.WriteString(w, plain); err != nil || w.Close() != nil {
		t.Fatalf("%s failed: %v", coding, err)
	}
	return out.String()
}

// plain returns the body with its Content-Encoding undone.
func (c *client) plain() (string, error) {
	var r io.Reader = bytes.NewReader(c.body)
	var err error
	switch c.header.Get("Content-Encoding") {
	case "gzip":
		r, err = gzip.NewReader(r)
	case "br":
		r = brotli.NewReader(r)
	case "zstd":
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(r)
	return string(plain), err
}

// decodes checks a complete answer's coding and content.
func (c *client) decodes(coding, want string) *client {
	c.t.Helper()
	c.complete().has("Content-Encoding: "+coding, length(len(c.body)))
	if got, err := c.plain(); err != nil || got != want {
		c.t.Errorf("the body decodes to %s, %v; want %s", brief(got), err, brief(want))
	}
	return c
}

var codings = []string{"", "gzip", "br", "zstd"}

func TestOneFetchServesEveryCoding(t *testing.T) {
	for _, original := range codings {
		usual.sub(t, "from "+original, func(r *rig) {
			first, waiters := r.get("/", "Accept-Encoding: "+original), map[string]*client{}
			for _, coding := range codings {
				waiters[coding] = r.get("/", "Accept-Encoding: "+coding)
			}
			r.turn().answer(200, encode(r.T, original, page), minute, plainText, "Content-Encoding: "+original, "Vary: Accept-Encoding", `Etag: "1"`)
			first.decodes(original, page)
			etags := map[string]bool{}
			for coding, waiter := range waiters {
				waiter.decodes(coding, page)
				hit := r.get("/", "Accept-Encoding: "+coding).decodes(coding, page).has("X-Cache: HIT", "Vary: Accept-Encoding")
				etags[hit.header.Get("Etag")] = true
			}
			if len(etags) != len(codings) || !etags[`"1"`] {
				r.Errorf("the ETags are %v, want the origin's and one for each other coding", etags)
			}
			r.asked(1)
		})
	}
}

func TestWaiterThatCannotReadAStreamsCodingGetsTheWholeDecoded(t *testing.T) {
	usual.run(t, func(r *rig) {
		zipped := encode(r.T, "gzip", page)
		first, waiter := r.get("/", "Accept-Encoding: gzip"), r.get("/")
		o := r.turn().stream(zipped[:10], minute, plainText, "Content-Encoding: gzip")
		first.received(zipped[:10])
		waiter.waiting()
		o.write(zipped[10:]).end()
		waiter.decodes("", page)
	})
}

func TestAcceptEncoding(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", page, minute, plainText, "Vary: Accept")
		for accepted, want := range map[string]string{
			"gzip, deflate, br, zstd": "br", "GZIP": "gzip", "gzip, zstd": "zstd", "*": "br", "br;q=0, *": "zstd",
			"br;q=0.5, gzip; q=0.8": "gzip", "gzip;q=0.5, identity": "", "gzip;q=0": "", "gzip;q=x": "", "deflate": "", "*;q=0": "",
		} {
			r.get("/", "Accept-Encoding: "+accepted).decodes(want, page).has("Vary: Accept, Accept-Encoding")
		}
	})
}

func TestOriginIsOfferedOnlyCodingsThatCanBeUndone(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "")
		for accepted, want := range map[string]string{"deflate, gzip, dcb, br": "gzip, br", "deflate": "identity", "zstd, gzip;q=0": "zstd"} {
			r.get("/", "Accept-Encoding: "+accepted)
			r.originSaw("Accept-Encoding: " + want)
		}
	})
}

// A bufferSpy notes which memory a body is written from.
type bufferSpy struct {
	http.ResponseWriter
	from chan *byte
}

func (s bufferSpy) Write(p []byte) (int, error) {
	s.from <- &p[0]
	return s.ResponseWriter.Write(p)
}

func TestEntryIsCompressedOnce(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", page, minute, plainText, `Etag: "1"`)
		before := r.cache.Stats().Bytes
		cached, from := r.handler, make(chan *byte, 9)
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) { cached.ServeHTTP(bufferSpy{w, from}, q) })
		for range cap(from) - 1 {
			go r.client("GET", "/", "Accept-Encoding: gzip").run(r.handler)
		}
		advance(time.Minute)
		r.answer(304, "")
		c := r.get("/", "Accept-Encoding: gzip").decodes("gzip", page).says("fwd-status=304")

		first := <-from
		for range cap(from) - 1 {
			if <-from != first {
				r.Fatal("two answers came from different buffers")
			}
		}
		if grown := r.cache.Stats().Bytes - before; grown < int64(len(c.body)) || grown >= 2*int64(len(c.body)) {
			r.Errorf("the entry grew by %d bytes for a form of %d", grown, len(c.body))
		}
	})
}

func TestBodiesThatAreNotCompressed(t *testing.T) {
	noise := make([]byte, 4000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, test := range map[string]struct {
		body   string
		header []string
	}{
		"small":        {page[:255], lines(plainText)},
		"an image":     {page, lines("Content-Type: image/png")},
		"no smaller":   {string(noise), lines(plainText)},
		"no-transform": {page, lines(plainText, "Cache-Control: no-transform")},
		"digested":     {page, lines(plainText, "Content-Digest: sha-256=:AA==:")},
	} {
		usual.sub(t, name, func(r *rig) {
			r.store("/", test.body, append(test.header, minute, `Etag: "1"`)...)
			r.get("/", "Accept-Encoding: gzip").is("HIT", 200, test.body).has("Content-Encoding:", `Etag: "1"`)
		})
	}
}

func TestCodedBodyThatCannotBeDecodedGoesOnlyToThoseWhoAcceptIt(t *testing.T) {
	for name, test := range map[string]struct {
		body   string
		header []string
	}{
		"damaged":             {"not gzip", nil},
		"over the limit":      {encode(t, "gzip", strings.Repeat("a", 600<<10)), nil},
		"marked no-transform": {encode(t, "gzip", page), lines("Cache-Control: no-transform")},
	} {
		limited.sub(t, name, func(r *rig) {
			r.answer(200, test.body, append(test.header, minute, plainText, "Content-Encoding: gzip")...)
			r.get("/", "Accept-Encoding: gzip").is("MISS", 200, test.body)
			r.get("/", "Accept-Encoding: gzip").is("HIT", 200, test.body).has("Vary: Accept-Encoding")
			r.store("/", "plain", minute)
		})
	}
}

func TestETagsOfDerivedCodings(t *testing.T) {
	const derived = `"1~larder-gzip"`
	usual.sub(t, "are understood here and hidden from the origin", func(r *rig) {
		r.store("/", page, minute, plainText, `Etag: "1"`)
		r.get("/", "Accept-Encoding: gzip").has("Etag: " + derived)
		r.get("/", "Accept-Encoding: gzip", "If-None-Match: "+derived).is("HIT", 304, "").has("Etag: " + derived)
		r.get("/", `If-None-Match: "2~larder-gzip", "1~larder-x"`).is("HIT", 200, page)
		r.answer(204, "")
		put := r.do("PUT", "/", `If-Match: "0", `+derived)
		r.originSaw(`If-Match: "0", "1"`)
		checkLines(r.T, "the client's request", put.request.Header, lines(`If-Match: "0", `+derived))
	})
	// A cache downstream may apply a 304 only to the response whose ETag it has.
	usual.sub(t, "a 304 names the form that the client has", func(r *rig) {
		c := r.get("/", "Accept-Encoding: gzip, br", "If-None-Match: "+derived)
		r.turn().stream(page, minute, plainText, `Etag: "1"`).end()
		c.is("MISS", 304, "").has("Etag: " + derived)
		before := r.cache.Stats().Bytes
		for _, held := range []string{`"1"`, derived} {
			r.get("/", "Accept-Encoding: gzip, br", "If-None-Match: "+held).is("HIT", 304, "").has("Etag: " + held)
		}
		if r.cache.Stats().Bytes != before {
			r.Error("the body was compressed for a 304")
		}
	})
	usual.sub(t, "from another Larder upstream", func(r *rig) {
		r.answer(200, encode(r.T, "gzip", page), minute, plainText, "Content-Encoding: gzip", "Etag: "+derived)
		for _, coding := range codings {
			etag := r.get("/", "Accept-Encoding: "+coding).decodes(coding, page).header.Get("Etag")
			r.get("/", "Accept-Encoding: "+coding, "If-None-Match: "+etag).is("HIT", 304, "").has("Etag: " + etag)
		}
	})
	usual.sub(t, "a weak one is the same for all", func(r *rig) {
		r.store("/", page, minute, plainText, `Etag: W/"1"`)
		r.get("/", "Accept-Encoding: gzip").decodes("gzip", page).has(`Etag: W/"1"`)
	})
}
