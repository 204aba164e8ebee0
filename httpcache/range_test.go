package httpcache_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

const digits = "0123456789"

func TestRangeFromAWholeEntry(t *testing.T) {
	modified := date(-time.Hour)
	for _, test := range []struct {
		header       []string
		status       int
		body, extent string
	}{
		{lines("Range: bytes=2-4"), 206, "234", "bytes 2-4/10"},
		{lines("Range: Bytes=7-"), 206, "789", "bytes 7-9/10"},
		{lines("Range: bytes=-2"), 206, "89", "bytes 8-9/10"},
		{lines("Range: bytes=-20"), 206, digits, "bytes 0-9/10"},
		{lines("Range: bytes=9-99999999999999999999999"), 206, "9", "bytes 9-9/10"},
		{lines("Range: bytes=10-"), 416, "", "bytes */10"},
		{lines("Range: bytes=-0"), 416, "", "bytes */10"},
		{lines("Range: bytes=4-2"), 200, digits, ""},
		{lines("Range: bytes=0-1,4-5"), 200, digits, ""},
		{lines("Range: bytes=-"), 200, digits, ""},
		{lines("Range: items=0-1"), 200, digits, ""},
		{lines("Range: bytes=0-0", `If-Range: "1"`), 206, "0", "bytes 0-0/10"},
		{lines("Range: bytes=0-0", "If-Range: "+modified), 206, "0", "bytes 0-0/10"},
		{lines("Range: bytes=0-0", `If-Range: "2"`), 200, digits, ""},
		{lines("Range: bytes=0-0", `If-Range: W/"1"`), 200, digits, ""},
		{lines("Range: bytes=0-0", "If-Range: "+date(0)), 200, digits, ""},
		{lines("Range: bytes=0-0", `If-None-Match: "1"`), 304, "", ""},
	} {
		usual.sub(t, fmt.Sprint(test.header), func(r *rig) {
			r.store("/", digits, minute, `Etag: "1"`, "Last-Modified: "+modified)
			c := r.get("/", test.header...).is("HIT", test.status, test.body).has("Content-Range: " + test.extent)
			switch test.status {
			case 206:
				c.has(length(len(test.body)), `Etag: "1"`, minute)
			case 416:
				c.has("Cache-Control:")
			}
		})
	}
}

func TestRangeIsOfThePlainBytes(t *testing.T) {
	usual.run(t, func(r *rig) {
		body := text("a", 1000)
		r.store("/", body, minute, plainText)
		r.get("/", "Range: bytes=100-199", "Accept-Encoding: gzip").is("HIT", 206, body[100:200]).has("Content-Encoding:")
		coded := r.get("/", "Accept-Encoding: gzip").header.Get("Etag")
		r.get("/", "Range: bytes=100-", "Accept-Encoding: gzip", "If-Range: "+coded).is("HIT", 200, body)
	})
}

func serveFile(body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, q *http.Request) {
		addLines(w.Header(), header)
		http.ServeContent(w, q, "", time.Time{}, strings.NewReader(body))
	}
}

func TestRangeMissIsForwardedAndTheWholeIsFetched(t *testing.T) {
	usual.run(t, func(r *rig) {
		first := r.get("/", "Range: bytes=0-1", `If-Range: "1"`)
		r.originSaw("Range: bytes=0-1")
		ranged, plain := r.get("/", "Range: bytes=8-"), r.get("/")
		r.turn().answer(206, "01", minute, "Content-Range: bytes 0-1/10")
		first.is("BYPASS", 206, "01").says("detail=partial")

		r.originSaw("Range:", "If-Range:")
		r.turn().cancelled(false).answer(200, digits, minute)
		ranged.is("MISS", 206, "89")
		plain.is("MISS", 200, digits)
		r.get("/").is("HIT", 200, digits)
		r.asked(2)
	})
}

func TestPartialResponseIsNeverStored(t *testing.T) {
	usual.sub(t, "the origin answers 206 to everything", func(r *rig) {
		r.answer(206, "01", minute, "Content-Range: bytes 0-1/10")
		r.get("/", "Range: bytes=0-1").is("BYPASS", 206, "01")
		r.asked(2)
		r.store("/", digits, minute)
	})
	for name, test := range map[string]struct{ ranges, body, header, detail string }{
		"too large":      {"0-1", text("a", 2000), minute, "too-large"},
		"unstorable":     {"0-1", digits, "Cache-Control: private", "private"},
		"several ranges": {"0-1,4-5", digits, minute, "partial"},
	} {
		setup{memory: 1 << 20, Config: objectLimit(1000)}.sub(t, name, func(r *rig) {
			r.serve(serveFile(test.body, test.header))
			r.get("/", "Range: bytes="+test.ranges).complete().says("detail=" + test.detail)
			r.asked(1)
			if c := r.get("/").complete(); c.status != 200 || string(c.body) != test.body {
				r.Errorf("a plain GET got %d %s", c.status, brief(c.body))
			}
		})
	}
}

func TestRangeMissAtAnOriginThatIgnoresRanges(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, digits, minute)
		r.get("/", "Range: bytes=2-3").is("MISS", 206, "23")
		r.get("/").is("HIT", 200, digits)
	})
}

func TestUnsatisfiableRangeSaysNothingAboutTheURL(t *testing.T) {
	usual.run(t, func(r *rig) {
		first, others := r.get("/", "Range: bytes=99-"), r.getMany(2, "/")
		r.turn().answer(416, "", minute)
		first.is("BYPASS", 416, "")
		r.turn().answer(200, digits, minute)
		for _, c := range others {
			c.is("MISS", 200, digits)
		}
		r.asked(2)
	})
}

func TestRangeOfARevalidatedEntry(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.serve(serveFile(digits, minute, `Etag: "1"`))
		r.get("/")
		advance(time.Minute)
		r.get("/", "Range: bytes=2-3").is("MISS", 206, "23").says("fwd-status=304")
	})
}
