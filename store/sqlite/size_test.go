package sqlite_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

const mebibyte = 1 << 20

func expectWithin(t *testing.T, path string, maxSize int64) {
	t.Helper()
	if size := sizeOnDisk(path); size > maxSize {
		t.Fatalf("%d bytes on disk, want at most %d", size, maxSize)
	}
}

func batch(prefix string, count, size int, ttl time.Duration) (writes []store.Write) {
	for i := range count {
		writes = append(writes, store.Write{Key: fmt.Sprint(prefix, "/", i), Value: bytes.Repeat([]byte{'v'}, size), TTL: ttl})
	}
	return writes
}

func TestSizeIsBounded(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path+"?max_size=1MiB")
	for round, shape := range [][2]int{{256, 1000}, {256, 2100}, {1, 250_000}, {256, 20}, {256, 9000}, {8, 200_000}, {256, 20}} {
		for again := range 3 {
			writes := batch(fmt.Sprint(round, again), shape[0], shape[1], time.Hour)
			must(t, s.Write(t.Context(), writes))
			expectWithin(t, path, mebibyte)
			last := writes[len(writes)-1]
			expect(t, s, last.Key, last.Value)
		}
	}
	expect(t, s, "0 0/0", nil)
}

func TestMarksCountTowardsTheSize(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path+"?max_size=1MiB")
	must(t, s.Write(t.Context(), batch("fill", 256, 4000, time.Hour)))
	tags := make([]store.Tag, store.MaxTags)
	for round := range 15 {
		for i := range tags {
			tags[i] = store.Tag(round*len(tags)+i) * 0x9e3779b97f4a7c15
		}
		syncLedger(t, s, store.Request{Hard: tags})
		expectWithin(t, path, mebibyte)
	}
	set(t, s, "key", []byte("value"))
	expect(t, s, "key", []byte("value"))
}

func TestSizeIsBoundedOverShortRuns(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	for run := range 30 {
		s := open(t, path+"?max_size=1MiB")
		set(t, s, fmt.Sprint(run), make([]byte, 100_000))
		expectWithin(t, path, mebibyte)
		must(t, s.Close())
	}
	s := open(t, path+"?max_size=1MiB")
	expect(t, s, "0", nil)
	for run := 25; run < 30; run++ {
		expect(t, s, fmt.Sprint(run), make([]byte, 100_000))
	}
}

func TestExpiredEntriesGoBeforeOldOnes(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path+"?max_size=1MiB")
	set(t, s, "oldest", []byte("kept"))
	must(t, s.Write(t.Context(), batch("brief", 256, 1800, 500*time.Millisecond)))
	testserver.Await(t, "expiry", func() error {
		if _, found, err := s.Get(t.Context(), "brief/255"); found || err != nil {
			return fmt.Errorf("found %t, %w", found, err)
		}
		return nil
	})
	must(t, s.Write(t.Context(), batch("large", 2, 250_000, time.Hour)))
	expect(t, s, "oldest", []byte("kept"))
}

func TestLoweredSize(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path)
	must(t, s.Write(t.Context(), batch("fill", 256, 50_000, time.Hour)))
	must(t, s.Close())

	s = open(t, path+"?max_size=2MiB")
	set(t, s, "key", []byte("value"))
	expectWithin(t, path, 2*mebibyte)
	expect(t, s, "fill/255", bytes.Repeat([]byte{'v'}, 50_000))
}

// expectNoRoom checks that a write is refused, and releases its lock.
func expectNoRoom(t *testing.T, s store.Shared, value []byte) {
	t.Helper()
	_, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "first"}})
	must(t, err)
	err = s.Write(t.Context(), []store.Write{{Key: "key", Owner: "first", Value: value, TTL: time.Hour}})
	if err == nil || !strings.Contains(err.Error(), "no room") {
		t.Fatalf("Write = %v, want no room", err)
	}
	locked, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "second"}})
	must(t, err)
	if locked[0].Holder != "second" || locked[0].Value != nil {
		t.Errorf("Lock = %+v, want it free and no value", locked[0])
	}
}

func TestValueTooLarge(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t)+"?max_size=1MiB")
	set(t, s, "key", []byte("old"))
	set(t, s, "other", []byte("kept"))
	expectNoRoom(t, s, make([]byte, mebibyte))
	expect(t, s, "other", []byte("kept"))
}

func TestReaderThatHoldsTheLog(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path+"?max_size=1MiB")
	reader := connect(t, path)
	execute(t, reader, "BEGIN; SELECT count(*) FROM entries")
	set(t, s, "fills the log", make([]byte, 200_000))

	expectNoRoom(t, s, make([]byte, 200_000))
	syncLedger(t, s, store.Request{Hard: []store.Tag{1}})
	expectWithin(t, path, mebibyte)

	execute(t, reader, "COMMIT")
	set(t, s, "key", []byte("value"))
}
