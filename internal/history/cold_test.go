//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
)

const (
	coldVariable = "LARDER_HISTORY_COLD_NODE"
	coldReads    = 1000
)

type coldBoard struct {
	ready, reading, loads atomic.Int32
	// loader is one more than the node that began a load last.
	loader atomic.Int32
	// finish is the number of the load that may return, counted from one.
	finish atomic.Int32
	// answered counts the reads that got that load's value.
	answered atomic.Int32
}

func waitUntil(done func() bool) {
	for !done() {
		time.Sleep(2 * time.Millisecond)
	}
}

// readCold makes a node's share of the reads, at the same moment as the other nodes.
func readCold(ctx context.Context, o orders, cache *larder.Cache) error {
	b, err := share[coldBoard](o.Board)
	if err != nil {
		return err
	}
	query := larder.Define(cache, "cold", larder.Long, func(context.Context, string) (int32, error) {
		b.loader.Store(int32(o.ID) + 1)
		load := b.loads.Add(1)
		waitUntil(func() bool { return load <= b.finish.Load() })
		return load, nil
	})
	b.ready.Add(1)
	waitUntil(func() bool { return b.ready.Load() == nodes })

	var reading sync.WaitGroup
	failures := make([]error, coldReads/nodes)
	for i := range failures {
		reading.Go(func() {
			b.reading.Add(1)
			result, err := query.Get(ctx, "key")
			if failures[i] = err; err == nil && result.Value == b.finish.Load() {
				b.answered.Add(1)
			}
		})
	}
	reading.Wait()
	return errors.Join(failures...)
}

// A stampede is four nodes whose reads all wait for a load.
type stampede struct {
	*coldBoard
	t         *testing.T
	dir       string
	processes [nodes]*testserver.Process
}

func startStampede(t *testing.T, b *backend) *stampede {
	s := &stampede{t: t, dir: t.TempDir()}
	var err error
	s.coldBoard, err = share[coldBoard](filepath.Join(s.dir, "board"))
	must(t, err)
	for node := range nodes {
		s.processes[node] = startNode(t, s.dir, coldVariable, orders{ID: node, Store: b.url, Calm: true})
	}
	s.await("every read to begin", &s.reading, coldReads)
	s.await("a load", &s.loads, 1)
	return s
}

func (s *stampede) await(what string, count *atomic.Int32, want int32) {
	s.t.Helper()
	testserver.Await(s.t, what, func() error {
		if got := count.Load(); got < want {
			return fmt.Errorf("got %d of %d, after %d loads\n%s", got, want, s.loads.Load(), logs(s.dir))
		}
		return nil
	})
}

// end lets the last of so many loads return, and requires that it answers so many reads.
func (s *stampede) end(loads, answers int32) {
	s.t.Helper()
	s.finish.Store(loads)
	s.await("the answers", &s.answered, answers)
	if got := s.loads.Load(); got != loads {
		s.t.Fatalf("%d loads, want %d", got, loads)
	}
}

func onEachStore(t *testing.T, test func(t *testing.T, name string, s *stampede)) {
	for _, s := range []stage{{name: "redis", start: startRedis}, {name: "postgres", start: startPostgres}, {name: "sqlite", start: startSQLite}} {
		t.Run(s.name, func(t *testing.T) { test(t, s.name, startStampede(t, s.start(t))) })
	}
}

func TestColdReadsOnFourNodesMakeOneLoad(t *testing.T) {
	onEachStore(t, func(_ *testing.T, _ string, s *stampede) {
		time.Sleep(300 * time.Millisecond) // for every node to find the store empty
		s.end(1, coldReads)
	})
}

func TestAnotherNodeTakesOverFromAKilledLoader(t *testing.T) {
	onEachStore(t, func(t *testing.T, name string, s *stampede) {
		// The lock has only just been taken, so this is nearly the longest wait.
		s.processes[s.loader.Load()-1].Kill()
		killed := time.Now()
		s.end(2, coldReads-coldReads/nodes)
		took := time.Since(killed)
		t.Logf("MEASURED %s: the other nodes had their answers %v after the loading node was killed (target 3s)", name, took.Round(10*time.Millisecond))
		if took > 15*time.Second { // half of the load's deadline, which would end the wait anyway
			t.Errorf("the takeover took %v", took)
		}
	})
}
