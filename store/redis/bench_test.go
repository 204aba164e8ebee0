package redis_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

// benchmarkBatches gives each goroutine its own keys, and reports how many were done in a second.
func benchmarkBatches(b *testing.B, prepare func(ctx context.Context, s store.Shared, keys []string) func() error) {
	s := connected(b, testserver.StartRedis(b).URL)
	for _, size := range []int{1, 16, 64} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			var goroutines atomic.Int64
			b.SetParallelism(max(1, 32/size))
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				call := prepare(b.Context(), s, numbered(fmt.Sprint("shop:product:", goroutines.Add(1), ":"), size))
				for pb.Next() {
					if err := call(); err != nil {
						b.Error(err)
					}
				}
			})
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "keys/s")
		})
	}
}

func BenchmarkGetMany(b *testing.B) {
	benchmarkBatches(b, func(ctx context.Context, s store.Shared, keys []string) func() error {
		err := s.Write(ctx, writesOf(keys, "", make([]byte, 1024)))
		return func() error {
			if err == nil {
				_, err = s.GetMany(ctx, keys)
			}
			return err
		}
	})
}

// BenchmarkLockAndWrite locks keys that have values, which costs more than a miss does.
func BenchmarkLockAndWrite(b *testing.B) {
	benchmarkBatches(b, func(ctx context.Context, s store.Shared, keys []string) func() error {
		locks, writes := locksOf(keys, "owner"), writesOf(keys, "owner", make([]byte, 1024))
		return func() error {
			if _, err := s.Lock(ctx, locks); err != nil {
				return err
			}
			return s.Write(ctx, writes)
		}
	})
}

// BenchmarkSync reports the server's time for each call, with 64 leases and a full ledger.
func BenchmarkSync(b *testing.B) {
	server := testserver.StartRedis(b)
	s := connected(b, server.URL)
	var last store.Update
	var tag store.Tag
	sync := func(request store.Request, marks int) {
		request.Epoch, request.Position = last.Epoch, last.Head
		for range marks {
			tag++
			request.Hard = append(request.Hard, tag)
		}
		last = syncLedger(b, s, request)
	}
	for range 100 {
		sync(store.Request{}, store.MaxTags)
	}
	testserver.Await(b, "the first lease period to end", func() error {
		sync(store.Request{}, 0)
		return unless(last.Acknowledged > 0, "nothing is acknowledged")
	})
	b.Log("100,000 hard marks take", server.Do("MEMORY", "USAGE", ledgerKey, "SAMPLES", "0"), "bytes")

	leases := numbered("node", 64)
	for _, c := range []struct {
		name string
		call func(i int)
	}{
		{"leaseless", func(int) { sync(store.Request{}, 0) }},
		{"renew", func(i int) { sync(store.Request{Lease: leases[i%len(leases)]}, 0) }},
		{"mark", func(i int) { sync(store.Request{Lease: leases[i%len(leases)]}, 1) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			server.Do("CONFIG", "RESETSTAT")
			for i := 0; b.Loop(); i++ {
				c.call(i)
			}
			_, rest, _ := strings.Cut(server.Info("cmdstat_evalsha"), "usec_per_call=")
			text, _, _ := strings.Cut(rest, ",")
			spent, err := time.ParseDuration(text + "us")
			must(b, err)
			b.ReportMetric(float64(spent), "server-ns/op")
		})
	}
}
