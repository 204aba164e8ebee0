package memstore_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/storetest"
)

func TestContract(t *testing.T) {
	roomy, small := memstore.New(100_000), memstore.New(50)
	storetest.Run(t, func(*testing.T) *memstore.Store { return roomy })
	storetest.RunTrimming(t, func(*testing.T) *memstore.Store { return small }, 50)
}

func TestRestartLosesLedgersAndKeepsEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memstore.New(10)
		sync := func(request store.Request) store.Update {
			update, err := s.Sync(t.Context(), "name", request)
			if err != nil {
				t.Fatal(err)
			}
			return update
		}
		for key, ttl := range map[string]time.Duration{"brief": time.Second, "lasting": time.Hour} {
			if err := s.Set(t.Context(), key, []byte("value"), ttl); err != nil {
				t.Fatal(err)
			}
		}
		first := sync(store.Request{Hard: []store.Tag{1}})
		if first.Acknowledged != 1 {
			t.Errorf("the first epoch began with %+v", first)
		}

		s.Restart()
		second := sync(store.Request{Epoch: first.Epoch, Position: 1, Hard: []store.Tag{2}})
		if second.Epoch == first.Epoch || second.Head != 1 || second.Acknowledged != 0 {
			t.Errorf("after %+v and a restart: %+v", first, second)
		}
		time.Sleep(store.LeasePeriod)
		if later := sync(store.Request{}); later.Acknowledged != 1 {
			t.Errorf("a lease period later: %+v", later)
		}
		if keys := s.Keys(); !slices.Equal(keys, []string{"lasting"}) {
			t.Errorf("keys: %q", keys)
		}
	})
}
