package httpcache_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/larder-cache/larder/httpcache"
)

func objectLimit(n int64) httpcache.Config { return httpcache.Config{MaxObjectSize: n} }

// limited stores bodies of up to 512 KiB, which large exceeds by several windows.
var (
	limited = setup{memory: usual.memory, Config: objectLimit(512 << 10)}
	large   = text("large", 2<<20)
)

func TestMissStreamsWhileItFills(t *testing.T) {
	usual.run(t, func(r *rig) {
		first, early := r.get("/"), r.get("/")
		o := r.turn().stream("one ", minute, plainText)
		late := r.get("/")
		streaming := []*client{first, early, late}
		for _, c := range streaming {
			c.received("one ")
		}
		o.write("two")
		for _, c := range streaming {
			c.received("one two")
		}
		head, ranged := r.do("HEAD", "/"), r.get("/", "Range: bytes=4-")
		advance(2 * time.Second)
		o.end()
		for _, c := range streaming {
			c.is("MISS", 200, "one two").has(plainText, "Vary: Accept-Encoding")
		}
		late.says("collapsed")
		head.is("MISS", 200, "").has(length(7))
		ranged.is("MISS", 206, "two")
		r.get("/").is("HIT", 200, "one two").has(length(7), "Age: 2")
		r.asked(1)
	})
}

func TestLastByteWaitsForTheHandlerUnlessItFlushes(t *testing.T) {
	usual.run(t, func(r *rig) {
		first, waiter := r.get("/"), r.get("/")
		o := r.turn().stream("abc", minute, length(3))
		first.received("ab")
		o.flush()
		first.received("abc")
		waiter.received("ab")
		o.end()
		waiter.is("MISS", 200, "abc")
	})
}

func TestFirstClientDoesNotHoldUpOthers(t *testing.T) {
	body := text("a", 300<<10)
	for _, delay := range []time.Duration{0, streamDelay} {
		for _, leaves := range []bool{false, true} {
			usual.sub(t, fmt.Sprint("body after ", delay, ", leaves ", leaves), func(r *rig) {
				first, waiter := r.getStalled("/"), r.get("/")
				o := r.turn().head(200, minute).write(body[:1000])
				advance(delay)
				if leaves {
					first.leave()
				}
				o.cancelled(false).write(body[1000:]).end()
				waiter.is("MISS", 200, body)
				r.get("/").is("HIT", 200, body)
				if !leaves {
					first.resume().is("MISS", 200, body)
				}
				r.asked(1)
			})
		}
	}
}

func TestBrokenBodyIsSeenAndNotStored(t *testing.T) {
	for name, test := range map[string]struct {
		header []string
		finish func(*turn)
	}{
		"abort":      {lines(minute), func(o *turn) { o.panic(http.ErrAbortHandler) }},
		"short body": {lines(minute, length(100)), (*turn).end},
	} {
		usual.sub(t, name+" while streaming", func(r *rig) {
			clients := r.getMany(3, "/")
			test.finish(r.turn().stream("half", test.header...))
			for _, c := range clients {
				c.broken()
			}
			r.store("/", "whole", minute)
		})
		usual.sub(t, name+" at once", func(r *rig) {
			first, waiter := r.get("/"), r.get("/")
			test.finish(r.turn().head(200, test.header...).write("half"))
			first.broken()
			r.turn().answer(200, "whole", minute)
			waiter.is("MISS", 200, "whole")
		})
	}
}

func TestServerSentEventsArePassedOnAtOnce(t *testing.T) {
	usual.run(t, func(r *rig) {
		const events = "Content-Type: text/event-stream"
		first, second := r.get("/", "Accept-Encoding: gzip"), r.get("/")
		one := r.turn().head(200, minute, events).write("data: 1\n\n").flush()
		first.received("data: 1\n\n").says("detail=stream")
		two := r.turn().head(200, minute, events).write("data: 2\n\n").flush()
		second.received("data: 2\n\n")

		advance(time.Hour)
		one.cancelled(false).write("data: 3\n\n").flush()
		first.received("data: 1\n\ndata: 3\n\n").leave()
		one.cancelled(true).end()
		two.end()
	})
}

func TestEndlessBodyIsPassedOnInFlatMemory(t *testing.T) {
	for name, outlast := range map[string]time.Duration{"over the limit": 0, "past the deadline": loadTimeout} {
		limited.sub(t, name, func(r *rig) {
			const chunk = 16 << 10
			c := r.get("/")
			o := r.turn().stream("", minute, plainText)
			advance(outlast)
			for sent := 0; sent < len(large); sent += chunk {
				o.write(large[sent : sent+chunk])
				c.received(large[:sent+chunk])
				if n := r.cache.Stats().InFlightBytes; n == 0 || n > 512<<10 || (sent > 1<<20 && n > 256<<10) {
					r.Fatalf("%d bytes are counted as in flight after %d", n, sent+chunk)
				}
			}
			c.leave()
			o.cancelled(true).end()
			r.store("/", "nothing was stored", minute)
		})
	}
}

func TestObjectLimit(t *testing.T) {
	const limit = 1000
	for _, declared := range []bool{true, false} {
		setup{memory: 1 << 20, Config: objectLimit(limit)}.sub(t, fmt.Sprint("declared ", declared), func(r *rig) {
			header := func(n int) []string {
				if declared {
					return lines(minute, length(n))
				}
				return lines(minute)
			}
			r.store("/fits", large[:limit], header(limit)...)
			r.get("/fits").is("HIT", 200, large[:limit])

			r.answer(200, large[:limit+1], header(limit+1)...)
			for range 2 {
				r.get("/over").is("BYPASS", 200, large[:limit+1]).says("detail=too-large")
			}
			r.asked(3)
		})
	}
}

func TestOversizeBodyWithoutWaiters(t *testing.T) {
	limited.sub(t, "goes at its client's pace", func(r *rig) {
		c := r.getStalled("/")
		written := make(chan struct{}, 1)
		o := r.turn().stream("", minute).write(large).do(func() { written <- struct{}{} })
		if len(written) != 0 {
			r.Error("the handler ran ahead of its only client")
		}
		c.resume()
		o.end()
		c.is("MISS", 200, large)
		r.asked(1)
	})
	limited.sub(t, "is stopped when its client leaves", func(r *rig) {
		c := r.getStalled("/")
		o := r.turn().stream("", minute).write(large)
		c.leave()
		o.cancelled(true).end()
		c.broken()
	})
	limited.sub(t, "is not read for a HEAD", func(r *rig) {
		c := r.do("HEAD", "/")
		r.turn().head(200, minute).write(large).cancelled(true).end()
		c.is("BYPASS", 200, "")
	})
	limited.sub(t, "is not read by a refresh", func(r *rig) {
		r.store("/", "v1", revalidating)
		advance(time.Minute)
		r.get("/")
		r.turn().head(200, minute).write(large).cancelled(true).end()
		r.store("/", "v3", minute)
	})
}

func TestOversizeBodyWithWaiters(t *testing.T) {
	limited.sub(t, "those who keep up share one fetch", func(r *rig) {
		clients := r.getMany(3, "/")
		o := r.turn().stream(large[:100], minute)
		for sent := 100; sent < len(large); sent += 64 << 10 {
			o.write(large[sent:min(sent+64<<10, len(large))])
		}
		o.end()
		for _, c := range clients {
			c.is("MISS", 200, large)
		}
		r.asked(1)
	})
	limited.sub(t, "those who have not begun fetch their own", func(r *rig) {
		first, waiter := r.get("/"), r.get("/")
		o := r.turn().head(200, minute).write(large)
		r.turn().answer(200, "own", "Cache-Control: no-store")
		waiter.is("BYPASS", 200, "own")
		advance(streamDelay)
		o.end()
		first.is("BYPASS", 200, large).says("detail=too-large")
	})
	limited.sub(t, "it goes on when the first client leaves", func(r *rig) {
		first, waiter := r.get("/"), r.get("/")
		o := r.turn().stream(large[:100], minute)
		first.leave()
		o.write(large[100:]).cancelled(false).end()
		waiter.is("MISS", 200, large)
	})
}

func TestClientLeftBehindByAnOversizeBodyResumes(t *testing.T) {
	header := lines(minute, `Etag: "1"`)
	for name, test := range map[string]struct {
		again   func(*turn)
		resumes bool
	}{
		"the same body":  {func(o *turn) { o.head(103).answer(200, large, header...) }, true},
		"another body":   {func(o *turn) { o.answer(200, text("other", len(large)), header...) }, false},
		"another ETag":   {func(o *turn) { o.answer(200, large, minute, `Etag: "2"`) }, false},
		"a shorter body": {func(o *turn) { o.answer(200, large[:10], header...) }, false},
		"a private body": {func(o *turn) { o.answer(200, large, "Cache-Control: private", `Etag: "1"`) }, false},
		"an error":       {func(o *turn) { o.answer(502, "down") }, false},
		"a broken body":  {func(o *turn) { o.head(200, header...).write(large[:999]).panic(http.ErrAbortHandler) }, false},
	} {
		for slow, who := range []string{"the first client", "a waiter"} {
			limited.sub(t, who+" finds "+name, func(r *rig) {
				gets := []func(string, ...string) *client{r.get, r.get}
				gets[slow] = r.getStalled
				clients := []*client{gets[0]("/"), gets[1]("/")}
				o := r.turn().stream(large[:100], header...).write(large[100:])
				o.end()
				if fast := clients[1-slow]; string(fast.body) != large {
					r.Fatalf("the fast client has %s", brief(fast.body))
				}
				clients[slow].resume()
				test.again(r.turn())
				if test.resumes {
					clients[slow].is("MISS", 200, large)
				} else if got := clients[slow].broken().body; string(got) != large[:len(got)] {
					r.Errorf("two bodies were spliced: %s", brief(got))
				}
			})
		}
	}
}

type panickingWriter struct{ http.ResponseWriter }

func (panickingWriter) Write([]byte) (int, error) { panic("outer writer") }

func TestPanicInAnOuterWriterBreaksOnlyItsOwnRequest(t *testing.T) {
	usual.run(t, func(r *rig) {
		first := r.client("GET", "/")
		go first.run(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) { r.handler.ServeHTTP(panickingWriter{w}, q) }))
		o := r.turn().stream("a", minute)
		o.do(func() { io.WriteString(o.w, "b") }).end()
		first.broken()
		r.get("/").is("HIT", 200, "ab")
	})
}

func TestStreamThatHasOutlivedItsFreshnessIsNotJoined(t *testing.T) {
	usual.run(t, func(r *rig) {
		const fleeting = "Cache-Control: max-age=1"
		first := r.get("/")
		old := r.turn().stream("old", fleeting)
		advance(time.Second)
		late := r.getMany(3, "/")
		r.turn().answer(200, "new", fleeting)
		for _, c := range late {
			c.is("MISS", 200, "new")
		}
		old.end()
		first.is("MISS", 200, "old")
		r.get("/").is("HIT", 200, "new")
	})
}

func TestClientThatNeedsNoBodyIsNotLeftOnABusyConnection(t *testing.T) {
	usual.run(t, func(r *rig) {
		c := r.do("HEAD", "/")
		r.turn().stream("slow", minute).end()
		c.is("MISS", 200, "").has("Connection: close")
	})
}

func TestHandlerCanStillAskForCloseNotify(t *testing.T) {
	for _, method := range []string{"GET", "POST"} {
		usual.sub(t, method, func(r *rig) {
			notified := false
			r.serve(func(w http.ResponseWriter, _ *http.Request) {
				respond(w, 200, "data: 1\n\n", "Content-Type: text/event-stream")
				notified = <-w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			})
			r.do(method, "/").leave().complete()
			if !notified {
				r.Error("the handler was not told that its client had left")
			}
		})
	}
}
