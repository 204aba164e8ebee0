package hitpath

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func (r *rig) shutDown() <-chan error {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		done <- r.listener.Shutdown(ctx)
	}()
	return done
}

// expectRunning gives net/http several of its rounds of closing idle connections.
func expectRunning(t *testing.T, shutdown <-chan error) {
	t.Helper()
	select {
	case err := <-shutdown:
		t.Fatalf("Shutdown returned %v too early", err)
	case <-time.After(patience / 3):
	}
}

func TestShutdownClosesIdleConnections(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		afterFirst, afterHit, afterMiss := r.open(), r.open(), r.open()
		afterHit.ask(aHit, "stored")
		afterMiss.ask(aPass, "passed")
		must(t, <-r.shutDown())
		afterFirst.expectClosed()
		afterHit.expectClosed()
		afterMiss.expectClosed()
		must(t, <-r.shutDown())
	})
}

func TestShutdownWaitsForARequestThatFollowedHits(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.ask(aHit+get("/wait"), "stored")
		<-r.waiting
		shutdown := r.shutDown()
		expectRunning(t, shutdown)
		close(r.release)
		if !c.expect("passed").Close {
			t.Error("the client is not told that the connection closes")
		}
		c.expectClosed()
		must(t, <-shutdown)
	})
}

func TestShutdownWaitsForAHitThatIsBeingSent(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.send(get("/bytes/100000") + aHit + aPass)
		synctest.Wait()
		shutdown := r.shutDown()
		expectRunning(t, shutdown)
		c.expect(bodyOf(100000))
		c.expectClosed()
		must(t, <-shutdown)
		r.expectCounts(1, 1)
	})
}

func TestShutdownWaitsForATunnelUntilItsDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.ask(get("/tunnel", "Connection: Upgrade", "Upgrade: echo"), "")
		if err := <-r.shutDown(); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Shutdown returned %v", err)
		}
		c.send("x")
		_, err := c.in.ReadByte()
		must(t, err)
		r.listener.Abort()
		c.expectClosed()
	})
}

func TestAbortCutsAHitThatIsBeingSent(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.send(get("/bytes/100000"))
		synctest.Wait()
		r.listener.Abort()
		c.expectClosed()
	})
}

func TestShutdownEndsAHandshake(t *testing.T) {
	r := newRig(t, options{tls: true})
	conn := r.dialSocket()
	r.open() // accepted after the other
	must(t, <-r.shutDown())
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v; want the connection closed", err)
	}
}

func TestShutdownEndsAClientThatNeverPauses(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		r := newRig(t, o)
		ended := flood(r)
		must(t, <-r.shutDown())
		ended()
	})
}

func TestShutdownUnderLoadAnswersEveryRequestThatWasBegun(t *testing.T) {
	overTCPAndTLS(t, func(t *testing.T, o options) {
		for range 5 {
			r := newRig(t, o)
			var clients, busy sync.WaitGroup
			answers := make([]int64, 8)
			for i := range answers {
				c := r.open()
				busy.Add(1)
				clients.Go(func() { answers[i] = 1 + askUntilClosed(c, sync.OnceFunc(busy.Done)) })
			}
			busy.Wait()
			must(t, <-r.shutDown())
			clients.Wait()
			missing := r.below.Load() + r.above.Load()
			for _, n := range answers {
				missing -= n
			}
			if missing != 0 {
				t.Fatalf("%d requests were begun and not answered", missing)
			}
		}
	})
}

func askUntilClosed(c *client, busy func()) (answers int64) {
	defer busy()
	for ; ; answers++ {
		io.WriteString(c, []string{aHit, aPass}[answers%2])
		response, err := http.ReadResponse(c.in, nil)
		if err == nil {
			_, err = io.ReadAll(response.Body)
		}
		if err != nil {
			return answers
		}
		if answers == 4 {
			busy()
		}
	}
}
