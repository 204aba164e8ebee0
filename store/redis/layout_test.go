package redis_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
)

func TestKeysAndLifetimes(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s, ctx := connected(t, server.URL), t.Context()
	must(t, s.Set(ctx, "a}:lock", []byte("set"), time.Hour))
	must(t, s.Write(ctx, writesOf([]string{"", "{é} %"}, "", []byte("\x00\xff"))))
	must(t, s.Set(ctx, "brief", nil, time.Nanosecond))
	must(t, s.Delete(ctx, "brief"))
	mark(t, s, 1)

	var keys []string
	for _, key := range server.Do("KEYS", "*").([]any) {
		keys = append(keys, key.(string))
		ttl := server.Do("TTL", key.(string)).(int64)
		if key == ledgerKey && ttl != -1 || key != ledgerKey && (ttl < 3000 || ttl > 3600) {
			t.Errorf("%s has a TTL of %d", key, ttl)
		}
	}
	slices.Sort(keys)
	want := []string{"larder:{k:%7B%C3%A9%7D%20%25}", "larder:{k:a%7D:lock}", "larder:{k:}", ledgerKey}
	if !slices.Equal(keys, want) {
		t.Errorf("keys = %q, want %q", keys, want)
	}
	if value := server.Do("GET", "larder:{k:}"); value != "\x00\xff" {
		t.Errorf("stored %q", value)
	}
}

func TestLedgerDoesNotGrow(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s := connected(t, server.URL+"?max_marks=10")
	awaitMembers := func(want int64) {
		t.Helper()
		testserver.Await(t, fmt.Sprint(want, " members"), func() error {
			syncLedger(t, s, store.Request{})
			got := server.Do("ZCARD", ledgerKey)
			return unless(got == want, fmt.Sprint(got))
		})
	}
	for _, lease := range numbered("node", 64) {
		syncLedger(t, s, store.Request{Lease: lease, Hard: []store.Tag{1}, Soft: []store.Tag{1}})
	}
	awaitMembers(1 + 1 + 3) // the state, a hard mark and a soft one; no lease
	for tag := range store.Tag(100) {
		syncLedger(t, s, store.Request{Soft: []store.Tag{tag}})
	}
	awaitMembers(1 + 10*3)
}

func TestFullServer(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "--maxmemory-policy", "noeviction")
	s, ctx := connected(t, server.URL), t.Context()
	must(t, s.Write(ctx, writesOf([]string{"replaced", "deleted", "kept"}, "", []byte("old"))))
	server.Do("CONFIG", "SET", "maxmemory", "1")

	keys := []string{"new", "replaced", "deleted", "kept"}
	_, err := s.Lock(ctx, locksOf(keys, "first"))
	must(t, err)
	must(t, s.Renew(ctx, locksOf(keys, "first")))
	writes := append(writesOf(keys[:2], "first", []byte("new")),
		store.Write{Key: "deleted", Owner: "first", Delete: true}, store.Write{Key: "kept", Owner: "first"})
	for _, err := range []error{s.Write(ctx, writes), s.Set(ctx, "new", []byte("new"), time.Hour)} {
		if !strings.Contains(fmt.Sprint(err), "OOM") {
			t.Errorf("writing gave %v, want OOM", err)
		}
	}
	locked, err := s.Lock(ctx, locksOf(keys, "second"))
	must(t, err)
	if got, want := fmt.Sprintf("%s", locked), "[{second } {second } {second } {second old}]"; got != want {
		t.Errorf("Lock = %s, want %s", got, want)
	}
	must(t, s.Delete(ctx, "kept"))

	syncLedger(t, s, store.Request{Lease: "node", Hard: []store.Tag{1}, Soft: []store.Tag{2}})
	if found, err := s.Find(ctx, name, []store.Tag{1, 2}); err != nil || len(found.Marks) != 2 {
		t.Errorf("Find = %+v, %v", found, err)
	}
}

// listen returns the rings after the first, and the end of Listen.
func listen(t *testing.T, s store.Ledger) (<-chan store.Update, <-chan error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	rings, ended := make(chan store.Update, 1000), make(chan error, 1)
	go func() {
		defer close(rings)
		ended <- s.Listen(ctx, name, func(u store.Update) { rings <- u })
	}()
	if _, ok := <-rings; !ok {
		t.Fatal(<-ended)
	}
	return rings, ended
}

func TestAnInvalidationRingsTwice(t *testing.T) {
	t.Parallel()
	s := connected(t, testserver.StartRedis(t).URL)
	epoch := mark(t, s, 1).Epoch
	testserver.Await(t, "the first lease period to end", func() error {
		return unless(syncLedger(t, s, store.Request{}).Acknowledged == 1, "nothing is acknowledged")
	})
	acknowledge := func(position uint64) {
		for _, lease := range numbered("node", 64) {
			syncLedger(t, s, store.Request{Epoch: epoch, Position: position, Lease: lease})
		}
	}
	rings, _ := listen(t, s)
	acknowledge(1)
	mark(t, s, 7)
	acknowledge(2)
	acknowledge(2)
	mark(t, s, 8)
	for _, want := range []store.Update{
		{Epoch: epoch, From: 1, Through: 2, Head: 2, Acknowledged: 1, Marks: []store.Mark{{Tag: 7, Position: 2}}},
		{Epoch: epoch, From: 2, Through: 2, Head: 2, Acknowledged: 2},
		{Epoch: epoch, From: 2, Through: 3, Head: 3, Acknowledged: 2, Marks: []store.Mark{{Tag: 8, Position: 3}}},
	} {
		if got := <-rings; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("ring = %+v, want %+v", got, want)
		}
	}
}

func TestAnotherDatabaseRingsOnlyToSync(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	ours, theirs := connected(t, server.URL+"/1"), connected(t, server.URL+"?db=2")
	mark(t, ours, 1)
	rings, _ := listen(t, ours)
	mark(t, theirs, 2)
	if got, ok := <-rings; !ok || got.Epoch != 0 {
		t.Errorf("ring = %+v, %t; want the zero Update", got, ok)
	}
}
