package httpcache_test

import (
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestFirstOfAHundredClientsLeaves(t *testing.T) {
	usual.run(t, func(r *rig) {
		clients := r.getMany(100, "/")
		clients[0].leave()
		if !clients[1].leave().ended() {
			r.Error("a waiter outlived its own context")
		}
		r.turn().cancelled(false).answer(200, "v1", minute)
		for _, c := range clients[2:] {
			c.is("MISS", 200, "v1").says("collapsed")
		}
		r.get("/").is("HIT", 200, "v1")
		r.asked(1)
	})
}

func TestSlowLoadDoesNotDelayOtherURLs(t *testing.T) {
	usual.run(t, func(r *rig) {
		slow := r.get("/slow")
		r.store("/other", "other", minute)
		slow.waiting()
		r.turn().answer(200, "slow", minute)
		slow.is("MISS", 200, "slow")
	})
}

func TestUncacheableURLsAreNotSerialised(t *testing.T) {
	for name, header := range map[string][]string{
		"no-store":     {"Cache-Control: no-store"},
		"no freshness": nil,
		"no-cache":     {"Cache-Control: no-cache", `Etag: "1"`},
		"too large":    {minute, length(2000)},
	} {
		setup{memory: 1 << 20, Config: objectLimit(1000)}.sub(t, name, func(r *rig) {
			body := text("a", 2000)
			if name == "no-cache" {
				body = "small"
			}
			r.getMany(5, "/")
			r.asked(1)
			r.turn().answer(200, body, header...)
			r.asked(5)
			r.getMany(5, "/")
			r.asked(10)
			for range 9 {
				r.turn().answer(200, body, header...)
			}
		})
	}
}

func TestURLThatBecomesCacheableIsCollapsedAgain(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "v1", "Cache-Control: no-store")
		r.get("/")
		r.store("/", "v2", "Cache-Control: max-age=1")
		advance(time.Second)
		r.getMany(5, "/")
		r.turn().answer(200, "v3", minute)
		r.asked(3)
	})
}

func TestHandlerEndsWithItsClientOnceNobodyElseNeedsIt(t *testing.T) {
	usual.run(t, func(r *rig) {
		first := r.get("/")
		o := r.turn().head(200, "Cache-Control: no-store").cancelled(false)
		first.leave()
		o.cancelled(true).end()

		alone := r.get("/")
		o = r.turn().head(200, minute).write("half")
		alone.leave()
		o.cancelled(true).end()
		r.store("/", "whole", minute)
	})
}

func TestUnreachableOriginIsAskedOnce(t *testing.T) {
	usual.run(t, func(r *rig) {
		first, waiters := r.get("/"), r.getMany(4, "/")
		r.turn().answer(502, "the origin's own page")
		first.is("BYPASS", 502, "the origin's own page")
		for _, c := range waiters {
			c.is("MISS", 502, "Bad Gateway\n").has("Cache-Control: no-store").says("collapsed", "detail=origin-unreachable")
		}
		r.asked(1)
		r.store("/", "v1", minute)
	})
}

func TestPanickingHandler(t *testing.T) {
	for name, before := range map[string]func(*turn){
		"before the head": func(*turn) {},
		"in the body":     func(o *turn) { o.head(200, minute).write("half") },
		"while passing":   func(o *turn) { o.head(200).write("half") },
	} {
		usual.sub(t, name, func(r *rig) {
			first, waiters := r.get("/"), r.getMany(2, "/")
			o := r.turn()
			before(o)
			o.panic("oops")
			first.brokenBy("oops")
			r.asked(3)
			for range waiters {
				r.turn().answer(200, "v1", minute)
			}
			for _, c := range waiters {
				c.is("MISS", 200, "v1")
			}
			r.get("/").is("HIT", 200, "v1")
		})
	}
	usual.sub(t, "with stale-if-error", func(r *rig) {
		r.store("/?token=secret", "v1", "Cache-Control: max-age=60, stale-if-error=60")
		advance(time.Minute)
		c := r.get("/?token=secret")
		r.turn().panic("oops")
		c.is("STALE", 200, "v1").says("detail=origin-error")
		if log := r.logged(); !strings.Contains(log, "handler panicked") || strings.Contains(log, "oops") || strings.Contains(log, "secret") {
			r.Errorf("the log should have the panic, but not its value or the query: %s", log)
		}
	})
	usual.sub(t, "by Goexit", func(r *rig) {
		r.get("/")
		r.turn().stream("half", minute).do(runtime.Goexit)
		r.store("/", "v1", minute)
	})
	usual.sub(t, "by an invalid status", func(r *rig) {
		r.answer(42, "")
		r.get("/").brokenBy("httpcache: invalid WriteHeader code")
		r.store("/", "v1", minute)
	})
}

func TestLoadDeadline(t *testing.T) {
	usual.sub(t, "waiters time out and a long poll goes on", func(r *rig) {
		first, waiter := r.get("/"), r.get("/")
		advance(loadTimeout)
		waiter.is("MISS", 504, "Gateway Timeout\n")
		r.turn().cancelled(false).answer(200, "news", minute)
		first.is("BYPASS", 200, "news").says("detail=too-slow")
	})
	usual.sub(t, "a handler whose client has left is stopped", func(r *rig) {
		r.get("/").leave()
		o := r.turn().cancelled(false)
		advance(loadTimeout)
		o.cancelled(true).end()
		r.store("/", "v1", minute)
	})
	usual.sub(t, "the stale response is invalidated after the deadline", func(r *rig) {
		r.store("/", "v1", minute, tagged)
		advance(time.Minute)
		c := r.get("/")
		advance(loadTimeout)
		r.invalidate("t")
		r.turn().cancelled(true).answer(200, "cut sh")
		c.is("MISS", 504, "Gateway Timeout\n")
	})
}

func TestClosedCachePassesRequestsOn(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/stale", "v1", minute)
		advance(time.Minute)
		first, waiter := r.get("/stale"), r.get("/stale")
		running := r.turn()
		streamed := r.get("/streamed")
		filling := r.turn().stream("a", minute)

		r.answer(200, "direct", minute)
		r.cache.Close()
		running.cancelled(false).answer(200, "v2", minute)
		first.is("BYPASS", 200, "v2").says("detail=closed")
		waiter.is("BYPASS", 200, "direct")
		filling.write("b").end()
		streamed.is("MISS", 200, "ab")

		r.get("/stale").is("BYPASS", 200, "direct").has("Cache-Status: larder; fwd=bypass; detail=closed")
		r.do(http.MethodPost, "/stale").is("BYPASS", 200, "direct")
	})
}
