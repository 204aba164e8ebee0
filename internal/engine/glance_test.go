package engine

import (
	"log/slog"
	"testing"

	"github.com/larder-cache/larder/internal/ledger"
)

func TestAGlanceIsNoUseOfAnEntry(t *testing.T) {
	e := New(Options{Memory: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	defer e.Close()
	key := Key{e.Space("test", "test"), "a"}
	e.Keep(key, "tea", 3)
	// Memory's get, which alone tells otter of a read, leaves these two signs.
	used := func(entry *Entry) bool { return entry.read.Load() || e.memory.shortcuts.find(key, key.hash()) != nil }
	if entry := e.GlanceAtMemory(key).Entry; entry == nil || used(entry) || !used(e.Lookup(key)) {
		t.Error("a glance must find the entry, and only a lookup use it")
	}
	e.ledger.Mark(ledger.Hard, e.Now(), ledger.Everything)
	if g := e.GlanceAtMemory(key); !g.Invalidated || g.Entry != nil || e.memory.peek(key) == nil {
		t.Errorf("a glance must leave an invalid entry where it is: %+v", g)
	}
}
