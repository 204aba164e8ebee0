package redis_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/redis"
)

func awaitBothLanes(t *testing.T, s store.Shared) {
	t.Helper()
	testserver.Await(t, "the store to work", func() error {
		_, err := s.Sync(t.Context(), name, store.Request{})
		return errors.Join(err, s.Set(t.Context(), "key", []byte("value"), time.Hour))
	})
}

func TestAbsentAtStart(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	for _, c := range []struct{ leave, comeBack func() }{
		{server.Kill, func() { server.Restart() }},
		{server.Freeze, server.Thaw},
	} {
		c.leave()
		s := open(t, server.URL)
		if _, _, err := s.Get(t.Context(), "key"); err == nil {
			t.Error("Get worked without a server")
		}
		if err := s.Listen(t.Context(), name, func(store.Update) {}); err == nil {
			t.Error("Listen worked without a server")
		}
		c.comeBack()
		awaitBothLanes(t, s)
	}
}

// A caller's client is patient for ten seconds, and the calls outnumber its queue. So only
// their contexts can end them with that error, and a call that missed its own would get another.
func TestCallsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s, _ := borrowing(t, server.URL, redis.Config{})
	awaitBothLanes(t, s)
	server.Freeze()
	defer server.Thaw()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	var calls sync.WaitGroup
	call := func(f func() error) {
		calls.Go(func() {
			if err := f(); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a call returned %v", err)
			}
		})
	}
	call(func() error { return s.Set(ctx, "large", make([]byte, 16<<20), time.Hour) })
	call(func() error { return s.Listen(ctx, name, func(store.Update) {}) })
	for range 1500 {
		call(func() error { _, _, err := s.Get(ctx, "key"); return err })
		call(func() error { _, err := s.Sync(ctx, name, store.Request{}); return err })
	}
	calls.Wait()
	server.Thaw()
	awaitBothLanes(t, s)
}

func TestBlackHole(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, server.Addr)
	s := connected(t, proxy.URL(server.URL))
	mark(t, s, 1)
	_, ended := listen(t, s)

	// With no deadline, these calls end only if the store gives its connections up.
	proxy.Blackhole(testserver.ToClient)
	var calls sync.WaitGroup
	calls.Go(func() {
		if err := s.Set(t.Context(), "large", make([]byte, 8<<20), time.Hour); err == nil {
			t.Error("Set worked")
		}
	})
	if _, err := s.Sync(t.Context(), name, store.Request{Hard: []store.Tag{2}}); err == nil {
		t.Error("Sync worked")
	}
	calls.Wait()
	if err := <-ended; err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Listen = %v, want the connection's failure", err)
	}
	proxy.Heal()
	awaitBothLanes(t, s)
	if head := syncLedger(t, s, store.Request{}).Head; head != 2 {
		t.Errorf("head = %d, want 2: the unanswered Sync must be sent once", head)
	}
}

// relay is a proxy whose connections go to the address that target gives, and are slow if pause is set.
func relay(t *testing.T, pause time.Duration, target func() string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	forward := func(to, from net.Conn) {
		defer to.Close()
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
				return
			}
			time.Sleep(pause)
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target())
			if err != nil {
				client.Close()
				continue
			}
			go forward(server, client)
			go forward(client, server)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func TestSlowValueHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s := connected(t, relay(t, 3*time.Millisecond, func() string { return server.Addr }))
	const size = 30 << 20 // more than a second each way, which is how long the store bears silence

	done := make(chan error, 1)
	go func() {
		err := s.Set(t.Context(), "large", make([]byte, size), time.Hour)
		if err == nil {
			var value []byte
			if value, _, err = s.Get(t.Context(), "large"); err == nil && len(value) != size {
				err = io.ErrUnexpectedEOF
			}
		}
		done <- err
	}()
	testserver.Await(t, "the value to be on its way", func() error {
		var n int
		_, err := fmt.Sscan(server.Info("total_net_input_bytes"), &n)
		return errors.Join(err, unless(n > 1<<20, "little has arrived"))
	})
	mark(t, s, 1)
	if server.Do("EXISTS", "larder:{k:large}") != int64(0) {
		t.Error("Sync waited for the value")
	}
	must(t, <-done)
}

// A hosted service points its name at the new primary, and leaves old connections open.
func TestNameMovesToANewPrimary(t *testing.T) {
	t.Parallel()
	old, promoted := testserver.StartRedis(t), testserver.StartRedis(t)
	var mu sync.Mutex
	address := old.Addr
	s := connected(t, relay(t, 0, func() string {
		mu.Lock()
		defer mu.Unlock()
		return address
	}))
	before := mark(t, s, 1)
	mu.Lock()
	address = promoted.Addr
	mu.Unlock()
	replicate(t, old, promoted)
	expectNewEpoch(t, s, before)
	awaitBothLanes(t, s)
}

func TestClose(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	own := connected(t, server.URL)
	borrowed, client := borrowing(t, server.URL, redis.Config{})
	for _, s := range []interface {
		store.Shared
		io.Closer
	}{own, borrowed} {
		_, ended := listen(t, s)
		must(t, s.Close())
		if err := <-ended; err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Listen = %v, want it ended by Close", err)
		}
		if err := s.Delete(t.Context(), "key"); !strings.Contains(fmt.Sprint(err), "closed") {
			t.Errorf("after Close, Delete = %v", err)
		}
	}
	must(t, client.Do(t.Context(), client.B().Ping().Build()).Error())
	client.Close()
	testserver.Await(t, "every connection to close", func() error {
		n := server.Info("connected_clients")
		return unless(n == "1", n+" clients")
	})
}
