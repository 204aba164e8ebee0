package hitpath

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestClientThatOnlyPostsReturnsToTheHitPath(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		c := r.dial()
		for _, body := range []string{"hit, but the first", "hit", "miss", "hit", "miss", "miss", "hit"} {
			c.ask(query(body), body)
		}
		r.expectCounts(3, 4)
	})
}

func TestPipelinedQueriesAreAnsweredInOrder(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		o.shortWhile = patience
		r := newRig(t, o)
		c, all := r.open(), ""
		bodies := []string{"hit 1", "miss 2", "hit" + bodyOf(9000), bodyOf(9000), "hit 5"}
		for _, body := range bodies {
			all += query(body) + "\r\n"
		}
		c.send(all)
		for _, body := range bodies {
			c.expect(body)
		}
		r.expectCounts(3, 3)
	})
}

func TestQuerySplitAnywhereIsAHit(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		c := r.open()
		for at := 1; at < len(aQuery); at++ {
			c.send(aQuery[:at])
			time.Sleep(r.listener.shortWhile - 1)
			c.ask(aQuery[at:], "hit")
		}
		r.expectCounts(int64(len(aQuery)-1), 1)
		c.send("\r\n")
		c.expectClosedAfter(idleTimeout)
	})
}

func TestSlowBodyIsLeftToTheServer(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		c := r.open()
		c.send(aQuery[:len(aQuery)-3])
		for _, trickle := range []string{"h", "i"} {
			time.Sleep(r.listener.shortWhile * 2 / 5)
			c.send(trickle)
		}
		r.expectCounts(0, 1)
		time.Sleep(r.listener.shortWhile * 2 / 5)
		r.expectCounts(0, 2)
		time.Sleep(2 * headerTimeout)
		c.ask("t", "hit")
		c.ask(aQuery, "hit")
		r.expectCounts(1, 2)
	})
}

func TestOtherBodiesAreNotWaitedFor(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		for i, request := range []string{
			post("/pass", "Content-Length: 3\r\n\r\n"),
			post("/query", "Content-Length: 65537\r\n\r\n"),
			post("/query", "Expect: 100-continue\r\nContent-Length: 3\r\n\r\n"),
			post("/query", "Transfer-Encoding: chunked\r\n\r\n"),
			"PUT /query HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\n",
		} {
			r.open().send(request)
			synctest.Wait()
			r.expectCounts(0, int64(2*i+2))
		}
	})
}

func TestIdleConnectionKeepsNoLargeBuffer(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for _, body := range []string{"hit" + bodyOf(maxBody-3), bodyOf(maxBody)} {
			c := r.open()
			c.ask(query(body), body)
			time.Sleep(2 * r.listener.shortWhile)
			synctest.Wait()
			own := r.latest.Load()
			if cap(own.in) > firstBuffer || own.body.Bytes != nil || own.head.request.Method != "" {
				t.Errorf("after %.3q it has a buffer of %d bytes, or points into an earlier one", body, cap(own.in))
			}
			c.ask(aQuery, "hit")
		}
	})
}

func TestShutdownWaitsForASlowBodyButNotForAnUnseenOne(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		slow, unseen, begun := r.open(), r.open(), aQuery[:len(aQuery)-1]
		slow.send(begun)
		time.Sleep(r.listener.shortWhile + 1)
		unseen.send(begun)
		shutdown := r.shutDown()
		unseen.expectClosed()
		expectRunning(t, shutdown)
		slow.send("t")
		if response := slow.expect("hit"); response.StatusCode != http.StatusOK || !response.Close {
			t.Errorf("got %s, closing %v", response.Status, response.Close)
		}
		must(t, <-shutdown)
		r.expectCounts(0, 3)
	})
}
