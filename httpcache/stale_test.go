package httpcache_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

const revalidating = "Cache-Control: max-age=60, stale-while-revalidate=30"

func TestStaleWhileRevalidate(t *testing.T) {
	usual.sub(t, "one refresh serves many", func(r *rig) {
		r.store("/", "v1", revalidating, `Etag: "1"`)
		advance(65 * time.Second)
		r.do("HEAD", "/", "Range: bytes=0-0", `If-None-Match: "0"`).is("STALE", 200, "")
		for _, c := range r.getMany(5, "/") {
			c.is("STALE", 200, "v1").has("Age: 65", "Cache-Status: larder; hit; ttl=-5; detail=aged")
		}
		r.originSaw(`If-None-Match: "1"`, "Range:")
		r.turn().cancelled(false).head(103).stream("v", revalidating).write("2").end()
		r.get("/").is("HIT", 200, "v2")
		r.asked(2)
	})
	usual.sub(t, "a 304 renews the entry", func(r *rig) {
		r.store("/", "v1", revalidating, `Etag: "1"`, "Vary: Accept")
		advance(time.Minute)
		r.answer(304, "")
		r.get("/").is("STALE", 200, "v1")
		r.get("/").is("HIT", 200, "v1").has("Age: 0")
	})
	usual.sub(t, "the window ends", func(r *rig) {
		r.store("/", "v1", revalidating)
		advance(90*time.Second - 1)
		r.get("/").is("STALE", 200, "v1")
		advance(1)
		late := r.get("/").waiting()
		r.turn().answer(200, "v2", revalidating)
		late.is("MISS", 200, "v2").says("collapsed")
	})
	usual.sub(t, "must-revalidate wins", func(r *rig) {
		r.store("/", "v1", revalidating+", must-revalidate")
		advance(time.Minute)
		r.store("/", "v2", minute)
	})
	usual.sub(t, "an unstorable answer ends the entry", func(r *rig) {
		r.store("/", "v1", revalidating)
		advance(time.Minute)
		r.answer(404, "gone")
		r.get("/").is("STALE", 200, "v1")
		r.get("/").is("BYPASS", 404, "gone")
	})
}

func TestFailedRefreshKeepsTheEntryAndBacksOff(t *testing.T) {
	for name, test := range map[string]struct {
		fail   func(*turn)
		detail string
	}{
		"502":           {func(o *turn) { o.answer(502, "down") }, "origin-unreachable"},
		"cacheable 500": {func(o *turn) { o.answer(500, "oops", minute) }, "origin-error"},
		"panic":         {func(o *turn) { o.panic("oops") }, "origin-error"},
		"broken body":   {func(o *turn) { o.stream("v", minute).panic(http.ErrAbortHandler) }, "origin-unreachable"},
		"timeout":       {func(o *turn) { advance(loadTimeout); o.cancelled(true).end() }, "origin-unreachable"},
	} {
		usual.sub(t, name, func(r *rig) {
			r.store("/", "v1", "Cache-Control: max-age=60, stale-while-revalidate=600")
			advance(time.Minute)
			r.get("/").is("STALE", 200, "v1")
			test.fail(r.turn())
			r.get("/").is("STALE", 200, "v1").says("detail=" + test.detail)
			r.asked(2)
			if logged := strings.Contains(r.logged(), "handler panicked"); logged != (name == "panic") {
				r.Errorf("the log is %q", r.logged())
			}

			advance(time.Second)
			r.get("/").is("STALE", 200, "v1")
			r.turn().answer(200, "v2", minute)
			r.get("/").is("HIT", 200, "v2")
		})
	}
}

func TestStaleOnError(t *testing.T) {
	const s, never = time.Second, 0
	for _, test := range []struct {
		directives string
		configured time.Duration
		status     int
		window     time.Duration
	}{
		{"max-age=60", 0, 502, 600 * s},
		{"max-age=60", 0, 504, 600 * s},
		{"max-age=60", 20 * s, 502, 20 * s},
		{"max-age=60", -1, 502, never},
		{"max-age=60", 0, 500, never},
		{"max-age=60", 0, 503, never},
		{"max-age=60", 0, 429, never},
		{"s-maxage=60", 0, 502, never},
		{"max-age=60, must-revalidate", 0, 502, never},
		{"max-age=60, proxy-revalidate", 0, 502, never},
		{"max-age=60, no-cache", 0, 502, never},
		{"max-age=0", 0, 502, never},
		{"max-age=60, stale-if-error=0", 0, 502, never},
		{"max-age=60, stale-if-error=20", 0, 502, 20 * s},
		{"max-age=60, stale-if-error=20", -1, 500, 20 * s},
		{"max-age=60, stale-if-error=20", 0, 503, 20 * s},
		{"max-age=60, stale-if-error=20", 0, 429, 20 * s},
		{"s-maxage=60, stale-if-error=20", 0, 500, 20 * s},
		{"max-age=0, stale-if-error=80", 0, 500, 20 * s},
		{"max-age=60, stale-if-error=20", 0, 404, never},
		{"max-age=60, stale-if-error=20, must-revalidate", 0, 502, never},
	} {
		configured := setup{memory: usual.memory, StaleIfUnreachable: test.configured}
		configured.sub(t, fmt.Sprint(test), func(r *rig) {
			r.store("/", "v1", "Cache-Control: "+test.directives, `Etag: "1"`)
			r.answer(test.status, "failed", "Set-Cookie: failed=1")
			advance(time.Minute)
			if test.window != never {
				advance(test.window - 1)
				r.get("/").is("STALE", 200, "v1").has("Set-Cookie:").says("fwd=stale", fmt.Sprint("fwd-status=", test.status))
				advance(1)
			}
			r.get("/").is("BYPASS", test.status, "failed")
		})
	}
}

func TestEveryKindOfUnreachableOriginGetsStale(t *testing.T) {
	timedOut := func(o *turn) *turn {
		advance(loadTimeout)
		return o.cancelled(true)
	}
	for name, fail := range map[string]func(*turn){
		"502":                    func(o *turn) { o.answer(502, text("down", 100<<10)) },
		"abort before the head":  func(o *turn) { o.panic(http.ErrAbortHandler) },
		"abort in the body":      func(o *turn) { o.head(200, minute).write("v").panic(http.ErrAbortHandler) },
		"short body":             func(o *turn) { o.answer(200, "v", minute, length(2)) },
		"timeout, then nothing":  func(o *turn) { timedOut(o).end() },
		"timeout, then 500":      func(o *turn) { timedOut(o).answer(500, "context canceled") },
		"timeout, then 499":      func(o *turn) { timedOut(o).answer(499, "context canceled") },
		"timeout, then half":     func(o *turn) { timedOut(o).answer(200, "cut sh", minute) },
		"timeout, then an abort": func(o *turn) { timedOut(o).head(200).panic(http.ErrAbortHandler) },
	} {
		usual.sub(t, name, func(r *rig) {
			r.store("/", "v1", minute)
			advance(time.Minute)
			clients := r.getMany(3, "/")
			fail(r.turn())
			for _, c := range clients {
				c.is("STALE", 200, "v1").says("detail=origin-unreachable")
			}
			r.asked(2)

			r.answer(502, "down")
			r.get("/").is("STALE", 200, "v1")
			r.store("/", "v2", minute)
		})
	}
}

func TestStaleIsNotServedOnceTheOriginHasMovedOn(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute)
		advance(time.Minute)
		r.answer(200, "v2", "Cache-Control: no-store")
		r.get("/").is("BYPASS", 200, "v2")
		r.answer(502, "down")
		r.get("/").is("BYPASS", 502, "down")
	})
}

func TestHandlerThatStallsInAnUnwantedBodyIsStopped(t *testing.T) {
	usual.sub(t, "an error that stale stands in for", func(r *rig) {
		r.store("/", "v1", minute)
		advance(time.Minute)
		c := r.get("/")
		o := r.turn().head(502).write("do").cancelled(false)
		advance(time.Second)
		o.cancelled(true).end()
		c.is("STALE", 200, "v1")
	})
	usual.sub(t, "an unstorable refresh", func(r *rig) {
		r.store("/", "v1", revalidating)
		advance(time.Minute)
		r.get("/")
		o := r.turn().head(200, "Cache-Control: no-store")
		advance(time.Second)
		o.cancelled(true).end()
	})
}

func TestFailedLoadIsAnsweredByAnotherThatSucceeded(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", "Cache-Control: no-cache", `Etag: "1"`)
		unlucky, lucky := r.get("/"), r.get("/")
		failing := r.turn()
		r.turn().answer(200, "v2", minute)
		lucky.is("MISS", 200, "v2")
		failing.answer(502, "down")
		unlucky.is("HIT", 200, "v2")
	})
}

func TestStaleStandsInUntilTheBodyHasBegun(t *testing.T) {
	for name, finish := range map[string]func(*turn){
		"it breaks": func(o *turn) { o.panic(http.ErrAbortHandler) },
		"it stalls": func(o *turn) {
			advance(loadTimeout)
			o.cancelled(true).write("late").end()
		},
	} {
		usual.sub(t, name, func(r *rig) {
			r.store("/", "v1", minute)
			advance(time.Minute)
			clients, o := r.getMany(2, "/"), r.turn().head(200, minute).flush()
			advance(time.Second)
			finish(o)
			for _, c := range clients {
				c.is("STALE", 200, "v1").says("detail=origin-unreachable")
			}
		})
	}
}

func TestWriteWhoseAnswerIsLostExpiresItsURL(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "v1", minute)
		r.answer(504, "")
		r.do("PUT", "/").is("BYPASS", 504, "")
		r.get("/").is("STALE", 200, "v1")
		r.answer(200, "v2", minute)
		r.get("/").is("MISS", 200, "v2")
	})
}
