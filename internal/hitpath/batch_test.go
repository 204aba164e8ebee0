package hitpath

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
)

// A gate is a socket whose first write waits until it is opened.
type gate struct {
	open   chan struct{}
	writes [][]byte
	err    error
}

func gatedBatch(t *testing.T) (*batch, *gate) {
	g := &gate{open: make(chan struct{})}
	b := newBatch(func(p []byte) (int, error) {
		<-g.open
		g.writes = append(g.writes, slices.Clone(p))
		return len(p), g.err
	})
	if _, err := b.write([]byte("first")); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return b, g
}

func TestBatchJoinsWritesAndKeepsTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, g := gatedBatch(t)
		want, written := []byte("first"), 0
		go func() {
			for i := range 100 {
				p := bytes.Repeat([]byte{byte(i)}, 1<<10)
				if i == 90 {
					p = bytes.Repeat(p, 100)
				}
				if n, err := b.write(p); n != len(p) || err != nil {
					t.Errorf("write %d returned %d, %v", i, n, err)
				}
				want, written = append(want, p...), written+1
			}
		}()
		synctest.Wait()
		if written != maxBatch>>10 {
			t.Errorf("%d KiB were taken while the socket was full; want %d", written, maxBatch>>10)
		}
		close(g.open)
		synctest.Wait()
		if !bytes.Equal(slices.Concat(g.writes...), want) || len(g.writes[1]) != maxBatch {
			t.Errorf("the socket got other bytes, or got them unjoined, in %d writes", len(g.writes))
		}
	})
}

func TestBatchIsSentBeforeItsSocketCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, g := gatedBatch(t)
		_, _ = b.write([]byte("last"))
		var atClose string
		if !b.deferUntilSent(func() { atClose = string(slices.Concat(g.writes...)) }) {
			t.Fatal("nothing was pending")
		}
		close(g.open)
		synctest.Wait()
		if atClose != "firstlast" || b.deferUntilSent(func() {}) {
			t.Errorf("the socket had %q when it closed, or something is still pending", atClose)
		}
	})
}

func TestBatchReportsAnEarlierFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, g := gatedBatch(t)
		g.err = io.ErrClosedPipe
		close(g.open)
		b.wait()
		if _, err := b.write([]byte("more")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("the write returned %v", err)
		}
	})
}
