package httpcache_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestRevalidationGivesTheStoredBodyToAClientWithoutValidators(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute, plainText, `Etag: "1"`, "Last-Modified: "+date(-time.Hour), "Age: 30", "X-Kept: old", "X-Updated: old")
		advance(time.Minute)
		clients := r.getMany(3, "/")
		r.originSaw(`If-None-Match: "1"`, "If-Modified-Since: "+date(-time.Hour))
		r.turn().answer(304, "", "Cache-Control: max-age=120", "X-Updated: new", length(999), "Content-Encoding: gzip")
		for _, c := range clients {
			c.is("MISS", 200, "v1").has("X-Kept: old", "X-Updated: new", plainText, length(2), "Content-Encoding:", "Age: 0", "Date: "+date(time.Minute))
		}
		advance(119 * time.Second)
		r.get("/").is("HIT", 200, "v1").has("X-Updated: new", `Etag: "1"`)
		r.asked(2)
	})
}

func TestRevalidationAsksAboutTheStoredResponseNotTheClients(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v2", "Cache-Control: no-cache", `Etag: "2"`)
		r.answer(304, "", `Etag: W/"2"`)
		r.get("/", `If-None-Match: "1"`, "If-Modified-Since: "+date(0)).is("MISS", 200, "v2")
		r.originSaw(`If-None-Match: "2"`, "If-Modified-Since:")
		r.get("/", `If-None-Match: "2"`).is("MISS", 304, "")
		r.answer(200, "v3", "Cache-Control: no-cache", `Etag: "3"`)
		r.get("/", `If-None-Match: "2"`).is("MISS", 200, "v3")
		r.asked(4)
	})
}

func TestNotModifiedAboutAnotherResponseIsNotApplied(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute, `Etag: "1"`)
		advance(time.Minute)
		c := r.get("/")
		r.turn().answer(304, "", `Etag: "2"`)
		r.originSaw("If-None-Match:")
		r.turn().answer(200, "v2", minute, `Etag: "2"`)
		c.is("MISS", 200, "v2")
		r.get("/").is("HIT", 200, "v2")
	})
}

func TestNotModifiedThatForbidsSharingEndsTheEntry(t *testing.T) {
	for _, header := range []string{"Set-Cookie: session=1", "Cache-Control: private", "Cache-Control: no-store"} {
		usual.sub(t, header, func(r *rig) {
			r.store("/", "v1", minute, `Etag: "1"`)
			advance(time.Minute)
			first, waiter := r.get("/"), r.get("/")
			r.turn().answer(304, "", header)
			first.is("BYPASS", 200, "v1").has(header)
			r.originSaw("If-None-Match:")
			r.turn().answer(502, "down")
			waiter.is("BYPASS", 502, "down").has("Set-Cookie:")
		})
	}
}

func TestStaleResponseIsKeptForValidationForAnHour(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", "Cache-Control: s-maxage=60", `Etag: "1"`)
		r.get("/early")
		r.get("/late")
		advance(time.Hour)
		r.get("/early")
		r.originSaw(`If-None-Match: "1"`)
		advance(2 * time.Minute)
		r.get("/late")
		r.originSaw("If-None-Match:")
	})
}

func TestConditionalRequests(t *testing.T) {
	modified := date(-time.Hour)
	for _, test := range []struct {
		header []string
		status int
	}{
		{lines(`If-None-Match: "a,b"`), 304},
		{lines(`If-None-Match: W/"a,b"`), 304},
		{lines(`If-None-Match: "x\", "a,b" , "y"`), 304},
		{lines(`If-None-Match: "x"`, `If-None-Match: "a,b"`), 304},
		{lines("If-None-Match: *"), 304},
		{lines(`If-None-Match: "a"`), 200},
		{lines(`If-None-Match: "a,b`), 200},
		{lines(`If-None-Match: ", W/, "`), 200},
		{lines(`If-None-Match: "x"`, "If-Modified-Since: "+modified), 200},
		{lines(`If-None-Match: "a,b"`, "If-Modified-Since: "+date(-2*time.Hour)), 304},
		{lines("If-Modified-Since: " + modified), 304},
		{lines("If-Modified-Since: " + date(0)), 304},
		{lines("If-Modified-Since: " + date(-time.Hour-time.Second)), 200},
		{lines("If-Modified-Since: yesterday"), 200},
	} {
		body := map[int]string{200: "v1"}[test.status]
		validators := lines(`Etag: "a,b"`, "Last-Modified: "+modified)
		usual.sub(t, fmt.Sprint(test.header), func(r *rig) {
			r.answer(200, "v1", append(validators, minute)...)
			r.get("/", test.header...).is("MISS", test.status, body)
			r.originSaw("If-None-Match:", "If-Modified-Since:")
			r.get("/", test.header...).is("HIT", test.status, body)
			r.get("/").is("HIT", 200, "v1")

			r.answer(200, "v1", append(validators, "Cache-Control: private")...)
			r.get("/private", test.header...).is("BYPASS", test.status, body)

			r.serve(nil)
			c := r.get("/streamed", test.header...)
			r.turn().stream("v", append(validators, minute)...).write("1").end()
			c.is("MISS", test.status, body)
			r.get("/streamed").is("HIT", 200, "v1")
		})
	}
}

func TestNotModifiedHasTheFieldsThatUpdateACache(t *testing.T) {
	usual.run(t, func(r *rig) {
		kept := lines(minute, `Etag: "1"`, "Vary: Accept", "Content-Location: /v1", "Expires: "+date(time.Minute), "Date: "+date(0))
		r.store("/", "v1", append(kept, plainText, "Content-Language: en")...)
		r.get("/", `If-None-Match: "1"`).is("HIT", 304, "").has(kept...).has("Content-Type:", "Content-Length:", "Content-Language:")
	})
}

func TestConditionsApplyOnlyToA200(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(404, "gone", minute, `Etag: "1"`)
		r.get("/")
		r.get("/", `If-None-Match: "1"`, "Range: bytes=0-0").is("HIT", 404, "gone")
	})
}

func TestUncacheableURLGetsTheClientsConditions(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "mine", "Cache-Control: private", `Etag: "1"`)
		r.get("/")
		r.answer(304, "", `Etag: "1"`, minute)
		r.get("/", `If-None-Match: "1"`).is("BYPASS", 304, "")
		r.originSaw(`If-None-Match: "1"`)
		r.store("/", "a 304 is never stored", minute)
	})
}

func TestMadeETag(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", minute)
		etag := r.get("/").header.Get("Etag")
		if len(etag) < 10 || etag[0] != '"' {
			r.Fatalf("the ETag is %q, want a strong one", etag)
		}
		r.get("/", "If-None-Match: "+etag).is("HIT", 304, "").has("Etag: " + etag)

		advance(time.Minute)
		r.get("/", "If-None-Match: "+etag).is("MISS", 304, "")
		r.originSaw("If-None-Match:")

		advance(time.Minute)
		r.answer(200, "v2", minute)
		if r.get("/", "If-None-Match: "+etag).is("MISS", 200, "v2").header.Get("Etag") == etag {
			r.Error("another body has the same ETag")
		}
	})
}

func TestNotModifiedFromAHandlerThatFlushes(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute, `Etag: "1"`)
		advance(time.Minute)
		c := r.get("/")
		r.turn().head(304).flush().panic(http.ErrAbortHandler)
		c.is("MISS", 200, "v1")
		r.get("/").is("HIT", 200, "v1")
	})
}
