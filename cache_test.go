package larder_test

import (
	"context"
	"log/slog"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

// useEveryMethod returns the errors of the methods that take a key.
func useEveryMethod(ctx context.Context, q *textQuery) []error {
	_, manyErr := q.GetMany(ctx, []string{"k"})
	_, _, peekErr := q.Peek(ctx, "k")
	return []error{
		get(ctx, q, "k").Err, manyErr, peekErr, checked(q.Refresh(ctx, "k")).Err, checked(q.Refresh(ctx, "k")).Err,
		q.Set(ctx, "k", "set"), q.Delete(ctx, "k"), q.Warm(ctx, []string{"k"}, larder.Warming{}),
	}
}

func TestNew(t *testing.T) {
	cache, err := larder.New(larder.Config{})
	noError(t, err)
	same(t, "budget", cache.Stats().MemoryBudget, larder.DefaultMemory)
	noError(t, cache.Close())

	for mention, config := range map[string]larder.Config{
		"at least 1 MiB": {Memory: 256}, "Memory": {Memory: -1}, "MaxEntries": {MaxEntries: -1}, "LoadTimeout": {LoadTimeout: -1},
		"RefreshWorkers": {RefreshWorkers: -1}, "RepeatInvalidationAfter": {RepeatInvalidationAfter: -1},
		"StoreTimeout": {StoreTimeout: -1}, "MaxStoredSize": {MaxStoredSize: -1},
	} {
		_, err := larder.New(config)
		wantMention(t, err, mention)
	}
}

func TestRefusedDefinitions(t *testing.T) {
	var log journal
	cache, load := newCache(t, larder.Config{Logger: log.logger()}), newOrigin().load
	for mention, q := range map[string]*textQuery{
		"needs a name":        larder.Define(cache, "", minute, load),
		"one Options at most": larder.Define(cache, "q", minute, load, textOptions{}, textOptions{}),
		"holds a Secret":      larder.Define(cache, "q", minute, load, textOptions{Settings: []larder.Secret{"token"}}),
		"Options.Settings":    larder.Define(cache, "q", minute, load, textOptions{Settings: load}),
	} {
		for _, err := range append(useEveryMethod(t.Context(), q), q.Err(), q.Clear(t.Context()), q.KeepWarm(t.Context(), "k")) {
			wantMention(t, err, mention)
		}
	}
	log.want(t, 4, "level=ERROR", "was refused")
	wantMention(t, larder.Define[chan int, int](cache, "q", minute, nil).Err(), "cannot be a key")
}

func TestClose(t *testing.T) {
	inEachTier(t, "ends every load, and all later use", func(t *testing.T, config larder.Config) {
		cache, q, o := newQuery(t, config, revalid, withFallback)
		getMany(t.Context(), q, "k", "refreshing")
		pass(time.Minute)
		o.slow(time.Hour)
		get(t.Context(), q, "refreshing")
		gone, cancel := context.WithCancel(larder.WithBypass(t.Context()))
		start(gone, q, "abandoned")
		cancel()
		waiters := []<-chan larder.Result[string]{
			start(t.Context(), q, "new"), start(t.Context(), q, "new"), start(larder.WithBypass(t.Context()), q, "new"),
		}
		var grace time.Duration
		if config.Store != nil {
			grace = 3 * time.Second // for the refresh
		}
		same(t, "wait", timed(func() {
			noError(t, cache.Close())
			for _, waiter := range waiters {
				wantFailure(t, <-waiter, larder.ErrClosed)
			}
		}), grace)
		pass(0)
		same(t, "running loaders", locked(&o.mu, func() int { return o.running }), 0)
		for _, err := range append(useEveryMethod(t.Context(), q), q.Clear(t.Context()), cache.Expire(t.Context(), "t")) {
			wantError(t, err, larder.ErrClosed)
		}
		same(t, "bytes", cache.Stats().Bytes, 0)
		noError(t, cache.Close())
	})

	inBubble(t, "waits for a write to the store", func(t *testing.T) {
		store := newShelf()
		cache, q, _ := newQuery(t, larder.Config{Store: store}, minute)
		time.AfterFunc(500*time.Millisecond, store.hang(t, "Set"))
		same(t, "the read", timed(func() { get(t.Context(), q, "k") }), 0)
		same(t, "Close", timed(func() { cache.Close() }), 500*time.Millisecond)
		store.onlyKey(t)
	})

	inBubble(t, "does not wait long for a frozen store", func(t *testing.T) {
		store := newShelf()
		cache, q, _ := newQuery(t, larder.Config{Store: store}, minute)
		store.freeze(t)
		get(t.Context(), q, "k")
		same(t, "Close", timed(func() { cache.Close() }), time.Second)
	})

	inBubble(t, "a late answer from the store does not refill the memory", func(t *testing.T) {
		store := newShelf()
		_, q, o := newQuery(t, larder.Config{Store: store}, minute)
		noError(t, q.Set(t.Context(), "k", "set"))
		cache, other := o.node(t, larder.Config{Store: store}, minute)
		release := store.hang(t, "Get")
		start(t.Context(), other, "k")
		noError(t, cache.Close())
		release()
		pass(0)
		wantFailure(t, get(t.Context(), other, "k"), larder.ErrClosed)
	})
}

func TestStats(t *testing.T) {
	inBubble(t, "count each read once, by query", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, resilient, withFallback)
		ctx := t.Context()
		o.slow(time.Second)
		get(ctx, q, "k")
		getMany(ctx, q, "k", "k")
		get(larder.WithBypass(ctx), q, "k")
		peek(t, q, "k")
		noError(t, cache.Expire(ctx, "t", "u"))
		o.fail(errDown)
		get(ctx, q, "k")
		get(ctx, q, "j")
		o.fail(larder.ErrDenied)
		get(ctx, q, "j")
		noError(t, larder.Define(cache, "other", minute, o.load).Set(ctx, "k", strings.Repeat("x", 10_000)))

		stats := cache.Stats()
		counts := stats.Queries["q"]
		sameCounts(t, counts, larder.Counts{
			Hits: 2, MemoryHits: 2, Misses: 1, Stale: 1, Fallbacks: 1, Bypasses: 1, Errors: 1,
			Loads: 5, LoadErrors: 3, LoadTime: 5 * time.Second, Entries: 1, Bytes: counts.Bytes,
		})
		if other := stats.Queries["other"].Bytes; other < 10_000 || other > 12_000 || stats.Bytes != other+counts.Bytes {
			t.Errorf("%d bytes in all, %d of them for a value of 10,000", stats.Bytes, other)
		}
		noError(t, cache.Invalidate(ctx, larder.Everything))
		pass(10 * time.Second)
		stats = cache.Stats()
		same(t, "invalidations, expirations, entries and bytes",
			[...]int64{stats.Invalidations, stats.Expirations, stats.Entries, stats.Bytes}, [...]int64{1, 1, 0, 0})
	})

	inBubble(t, "divide hits by tier", func(t *testing.T) {
		config := larder.Config{Store: newShelf()}
		_, q, o := newQuery(t, config, minute)
		noError(t, q.Set(t.Context(), "k", "set"))
		cache, other := o.node(t, config, minute)
		for range 3 {
			get(t.Context(), other, "k")
		}
		counts := cache.Stats().Counts
		sameCounts(t, counts, larder.Counts{Hits: 3, MemoryHits: 2, StoreHits: 1, Entries: 1, Bytes: counts.Bytes})
	})
}

// sameCounts leaves the reasons and the histograms to their own tests.
func sameCounts(t *testing.T, got, want larder.Counts) {
	t.Helper()
	if want.Reasons, want.Waits, want.LoadTimes = got.Reasons, got.Waits, got.LoadTimes; !reflect.DeepEqual(got, want) {
		t.Errorf("the counts are %+v, want %+v", got, want)
	}
}

func TestLogs(t *testing.T) {
	inBubble(t, "hits and sets at debug, invalidations at info", func(t *testing.T) {
		var log journal
		cache, q, _ := newQuery(t, larder.Config{Logger: log.logger()}, minute)
		get(t.Context(), q, "quiet")
		get(t.Context(), q, "quiet")
		same(t, "the log at info", log.String(), "")

		log.level.Set(slog.LevelDebug)
		<-start(t.Context(), q, "k")
		get(t.Context(), q, "k")
		noError(t, q.Set(t.Context(), "k", "set"))
		noError(t, cache.Expire(t.Context(), numbered(100)...))
		noError(t, q.Delete(t.Context(), "k"))
		log.want(t, 1, "level=DEBUG", "larder: hit", "query=q key=k")
		log.want(t, 2, "level=DEBUG", "larder: set", "query=q key=k")
		log.want(t, 1, "level=INFO", "k7]", "count=100 soft=true")
		log.want(t, 1, "level=INFO", "larder:key:q:*", "soft=false")
	})

	inBubble(t, "hold no secret, user or value", func(t *testing.T) {
		var log journal
		log.level.Set(slog.LevelDebug)
		cache := newCache(t, larder.Config{Logger: log.logger()})
		q := larder.Define(cache, "q", perUser, func(context.Context, larder.Secret) (string, error) { return "hunter2", nil })
		ctx := larder.WithUser(t.Context(), "hunter2")
		<-start(ctx, q, "hunter2")
		get(ctx, q, "hunter2")
		noError(t, q.Delete(ctx, "hunter2"))
		noError(t, cache.Invalidate(ctx, larder.UserTag("hunter2")))
		log.want(t, 4, "larder:")
		log.want(t, 0, "hunter2")
	})
}

func TestLinksNoDriverOrTelemetry(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{.ImportPath}} {{with .Module}}{{.Path}}{{end}}", ".").Output()
	noError(t, err)
	const own = "github.com/larder-cache/larder"
	allowed := []string{"", own, "github.com/maypok86/otter/v2", "github.com/klauspost/compress", "github.com/goccy/go-json"}
	for line := range strings.Lines(string(out)) {
		path, module, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !slices.Contains(allowed, module) || path == "net/http" {
			t.Errorf("the root package links %s", path)
		}
	}
	same(t, "the root package is listed", strings.Contains(string(out), own+" "+own), true)
}
