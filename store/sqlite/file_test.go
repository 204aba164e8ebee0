package sqlite_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

func TestEpochSurvivesCopying(t *testing.T) {
	t.Parallel()
	path, elsewhere := newPath(t), newPath(t)
	s := open(t, path)
	first := syncLedger(t, s, store.Request{Hard: []store.Tag{7}})
	if first.Acknowledged != 1 {
		t.Errorf("a new file has lost no leases, but Acknowledged = %d", first.Acknowledged)
	}
	set(t, s, "key", []byte("value"))
	must(t, s.Close())
	copyFile(t, path, elsewhere)

	s = open(t, elsewhere)
	expect(t, s, "key", []byte("value"))
	if got := syncLedger(t, s, store.Request{Epoch: first.Epoch}); got.Epoch != first.Epoch || len(got.Marks) != 1 || got.Acknowledged != 1 {
		t.Errorf("the copy has %+v, want %+v", got, first)
	}
}

// The fixture stands for the files that users have. Never write it again: add one for each new version.
func TestVersion1(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	copyFile(t, "testdata/v1.sqlite", path)
	s := open(t, path)
	expect(t, s, "greeting", []byte("hello"))
	got, err := s.Find(t.Context(), "shop", []store.Tag{1, 1 << 63})
	must(t, err)
	if got.Epoch != 7896773173358701018 || got.Head != 3 || len(got.Marks) != 2 || got.Marks[0] != (store.Mark{Tag: 1, Position: 1}) {
		t.Fatalf("Find = %+v", got)
	}
	if m := got.Marks[1]; m.Tag != 1<<63 || !m.Soft || m.Position != 3 || m.Earlier != 2 {
		t.Errorf("the soft mark is %+v", m)
	}
	set(t, s, "greeting", []byte("goodbye"))
	expect(t, s, "greeting", []byte("goodbye"))
}

func TestClockSetBack(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path)
	epoch := syncLedger(t, s, store.Request{Lease: "gone"}).Epoch
	syncLedger(t, s, store.Request{Soft: []store.Tag{1}})
	_, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "gone"}})
	must(t, err)
	const day = "86400000000"
	execute(t, connect(t, path), "UPDATE leases SET expires = expires + "+day+
		"; UPDATE locks SET expires = expires + "+day+"; UPDATE marks SET made = made + "+day)

	if got := syncLedger(t, s, store.Request{Epoch: epoch}); got.Acknowledged != 0 || got.Marks[0].Age != 0 {
		t.Errorf("Sync = %+v, want the lease still held and a mark of no age", got)
	}
	testserver.Await(t, "the lease and the lock to run out", func() error {
		locked, err := s.Lock(t.Context(), []store.Lock{{Key: "key", Owner: "next"}})
		must(t, err)
		if locked[0].Holder != "next" || syncLedger(t, s, store.Request{}).Acknowledged != 1 {
			return errors.New("held")
		}
		return nil
	})
}

func TestFileDeletedWhileOpen(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "cache", "cache.db")
	early := open(t, path)
	old := syncLedger(t, early, store.Request{Lease: "node"})
	set(t, early, "key", []byte("old"))
	must(t, os.RemoveAll(filepath.Dir(path)))

	late := open(t, path)
	set(t, late, "key", []byte("new"))
	marked := syncLedger(t, late, store.Request{Hard: []store.Tag{1}})
	got := syncLedger(t, early, store.Request{Epoch: old.Epoch})
	if got.Epoch == old.Epoch || got.Epoch != marked.Epoch || len(got.Marks) != 1 || got.Acknowledged != 0 {
		t.Errorf("Sync = %+v, want the new file's mark, unacknowledged", got)
	}
	expect(t, early, "key", []byte("new"))
	set(t, late, "key", []byte("newer"))
	expect(t, open(t, path), "key", []byte("newer"))
}
