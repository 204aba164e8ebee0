package outbox_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/store/redis"
)

const (
	plainTable       = "CREATE TABLE t (id bigint PRIMARY KEY, price int)"
	partitionedTable = plainTable + " PARTITION BY HASH (id); CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)"
	watchTable       = "SELECT larder_outbox.watch('t', ARRAY['t:{id}'])"
)

func newTable(b *testing.B, server *testserver.Postgres, create string, rows int) *session {
	db := connect(b, server.Database(b))
	db.do(outbox.SQL(), create, fmt.Sprintf("INSERT INTO t SELECT generate_series(0, %d - 1), 0", rows), "VACUUM ANALYZE t")
	return db
}

// BenchmarkLatency times from the answer to a write until a cache has dropped the value. With Redis,
// that cache is not the drainer's. Writes are far enough apart for the drainer to have gone idle.
func BenchmarkLatency(b *testing.B) {
	server := testserver.StartPostgres(b, "-c", "fsync=on")
	bouncer := testserver.StartBouncer(b, server)
	shared, err := redis.Open(b.Context(), testserver.StartRedis(b).URL)
	must(b, err)
	defer shared.Close()
	for _, setting := range []string{"memory", "redis", "pgbouncer"} {
		b.Run(setting, func(b *testing.B) {
			db := newTable(b, server, plainTable, 1)
			db.do(watchTable)
			var reader *node
			switch setting {
			case "memory":
				reader = newNode(b, larder.Config{}).drain(db.url).enrolled()
			case "pgbouncer":
				reader = newNode(b, larder.Config{}).drain(bouncer.URL(db.url)).enrolled()
			case "redis":
				newNode(b, larder.Config{Store: shared}).drain(db.url).enrolled()
				reader = newNode(b, larder.Config{Store: shared})
			}
			var took []time.Duration
			for b.Loop() {
				reader.load("t:0")
				time.Sleep(time.Duration(260+len(took)*37%100) * time.Millisecond)
				db.do("UPDATE t SET price = price + 1")
				committed := time.Now()
				for found := true; found; time.Sleep(50 * time.Microsecond) {
					_, found, _ = reader.query.Peek(b.Context(), "t:0")
				}
				took = append(took, time.Since(committed))
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[len(took)/2].Seconds()*1e3, "p50-ms")
			b.ReportMetric(took[(len(took)-1)*99/100].Seconds()*1e3, "p99-ms")
		})
	}
}

// BenchmarkWriter times transactions that update one row, with commits that wait for the disk.
func BenchmarkWriter(b *testing.B) {
	server := testserver.StartPostgres(b, "-c", "fsync=on")
	for _, writers := range []int{1, 8} {
		for _, setting := range []string{"unwatched", "watched", "drained"} {
			b.Run(fmt.Sprintf("%d/%s", writers, setting), func(b *testing.B) {
				db := newTable(b, server, plainTable, 1000)
				if setting != "unwatched" {
					db.do(watchTable)
				}
				if setting == "drained" {
					newNode(b, larder.Config{}).drain(db.url).enrolled()
				}
				var sessions []*session
				for range writers {
					sessions = append(sessions, connect(b, db.url))
				}
				b.ResetTimer()
				var running sync.WaitGroup
				for w, writer := range sessions {
					running.Go(func() {
						for i := w; i < b.N; i += writers {
							if err := writer.try(fmt.Sprint("UPDATE t SET price = price + 1 WHERE id = ", i%1000)); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				running.Wait()
			})
		}
	}
}

// BenchmarkBulk times one UPDATE of a million rows.
func BenchmarkBulk(b *testing.B) {
	server := testserver.StartPostgres(b)
	for _, table := range []struct{ name, create string }{{"plain", plainTable}, {"partitioned", partitionedTable}} {
		for _, setting := range []string{"unwatched", "watched"} {
			b.Run(table.name+"/"+setting, func(b *testing.B) {
				db := newTable(b, server, table.create, 1_000_000)
				if setting == "watched" {
					db.do(watchTable)
				}
				for b.Loop() {
					db.do("UPDATE t SET price = price + 1")
				}
			})
		}
	}
}

// BenchmarkBacklog times the draining of a million transactions' tags.
func BenchmarkBacklog(b *testing.B) {
	db := newTable(b, testserver.StartPostgres(b), plainTable, 1)
	for b.Loop() {
		b.StopTimer()
		db.do("INSERT INTO larder_outbox.pending (soft, size, tags) SELECT false, 1, ARRAY['t:' || n] FROM generate_series(1, 1000000) n")
		b.StartTimer()
		n := newNode(b, larder.Config{}).drain(db.url)
		db.await("(SELECT max(id) FROM larder_outbox.pending) IS NULL")
		db.awaitDrained()
		n.Close()
	}
}
