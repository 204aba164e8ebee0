package larder_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/internal/memstore"
)

// watchedCache has one query, whose loads take 20 ms, are tagged with their key, and fail for the key "bad".
func watchedCache(t *testing.T, config larder.Config, options ...larder.Options[string, string]) (*larder.Cache, func(keys ...string)) {
	config.Logger = slog.New(slog.DiscardHandler)
	cache, err := larder.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	query := larder.Define(cache, "item", larder.Policy{MaxAge: time.Hour}, func(ctx context.Context, key string) (string, error) {
		larder.Tag(ctx, key, "items")
		if time.Sleep(20 * time.Millisecond); key == "bad" {
			return "", errors.New("bad key")
		}
		return key, nil
	}, options...)
	return cache, func(keys ...string) {
		for _, key := range keys {
			_, _ = query.Get(t.Context(), key)
		}
	}
}

func itemKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, "k"+strconv.Itoa(i))
	}
	return keys
}

func TestStatsSayWhyReadsMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, read := watchedCache(t, larder.Config{})
		read("a", "b", "c", "d", "a", "bad")
		_ = cache.Invalidate(t.Context(), "a", "b")
		_ = cache.Expire(t.Context(), "c")
		read("a", "c")
		time.Sleep(time.Minute) // the sweeper removes b
		read("b")
		time.Sleep(2 * time.Hour)
		read("d")

		stats := cache.Stats()
		want := map[string]int64{"cold": 4, "invalidated": 2, "expired": 1, "aged": 1, "error": 1}
		if !maps.Equal(stats.Reasons, want) || !maps.Equal(stats.Queries["item"].Reasons, want) {
			t.Errorf("the reasons are %v, want %v", stats.Reasons, want)
		}
		bucket := slices.Index(larder.HistogramBounds(), 25*time.Millisecond)
		for _, h := range []larder.Histogram{stats.Waits, stats.LoadTimes} {
			if h.Buckets[bucket] != 9 || h.Sum != 180*time.Millisecond {
				t.Errorf("nine loads of 20 ms gave %+v", h)
			}
		}
	})
}

func TestStatsCountEvictionsAsAReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, read := watchedCache(t, larder.Config{MaxEntries: 10})
		read(itemKeys(100)...)
		read(itemKeys(100)...)
		if reasons := cache.Stats().Reasons; reasons["evicted"] < 50 {
			t.Errorf("the reasons are %v", reasons)
		}
	})
}

func TestRecentInvalidationsHideKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := watchedCache(t, larder.Config{})
		for _, key := range itemKeys(60) {
			_ = cache.Invalidate(t.Context(), key)
		}
		_ = cache.Expire(t.Context(), append([]string{"larder:url:/a?token=secret", "larder:key:item:secret"}, itemKeys(20)...)...)
		recent := cache.Stats().Recent
		newest := recent[0]
		if len(recent) != 50 || recent[1].Tags[0] != "k59" || !newest.Soft || newest.Count != 22 || len(newest.Tags) != 8 ||
			!newest.At.Equal(time.Now()) || strings.Contains(strings.Join(newest.Tags, " "), "secret") {
			t.Errorf("%d recent, the newest %+v", len(recent), newest)
		}
	})
}

func TestAdviceFollowsTheTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		reads      int
		invalidate bool
		want       []string
	}{
		"read often":              {5, false, nil},
		"read often, then purged": {5, true, nil},
		"read twice":              {2, true, []string{"low-hit-ratio"}},
		"never read again":        {1, true, []string{"low-hit-ratio", "unread"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cache, read := watchedCache(t, larder.Config{})
				for _, key := range slices.Repeat(itemKeys(100), 3) {
					if read(slices.Repeat([]string{key}, c.reads)...); c.invalidate {
						_ = cache.Invalidate(t.Context(), key)
					}
				}
				var kinds []string
				for _, advice := range cache.Stats().Advice {
					if kinds = append(kinds, advice.Kind); advice.Subject != "item" {
						t.Errorf("advice: %+v", advice)
					}
				}
				if !slices.Equal(kinds, c.want) {
					t.Errorf("advice: %+v, want %v", cache.Stats().Advice, c.want)
				}
			})
		})
	}
}

func TestStatsShowWhatIsLeftOfABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := watchedCache(t, larder.Config{})
		limits, err := budget.New(cache, budget.Config{Name: "gateway https://user:secret@api.example/key", Requests: 10, Per: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		expect := func(left int64, running int) {
			t.Helper()
			if got, want := cache.Stats().Budgets, (larder.BudgetStats{Name: "api.example", Limit: 10, Left: left, Running: running}); len(got) != 1 || got[0] != want {
				t.Errorf("budgets: %+v, want %+v", got, want)
			}
		}
		expect(10, 0)
		for left := int64(9); left > 6; left-- {
			_ = limits.Spend(t.Context(), "", func(context.Context) error { expect(left, 1); return nil })
		}
		expect(7, 0)
		time.Sleep(2 * time.Minute)
		expect(10, 0)
	})
}

func TestSurveyListsTheNodesThatAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memstore.New(100)
		cache, read := watchedCache(t, larder.Config{Store: shared, Deploy: "own"})
		_, readOther := watchedCache(t, larder.Config{Store: shared, Deploy: "other"})
		watchedCache(t, larder.Config{Store: shared, Deploy: "idle"})
		read(itemKeys(200)...)
		for range 30 {
			readOther("a", "b")
			time.Sleep(time.Second)
		}
		survey := cache.Survey(t.Context())
		if n := survey.Nodes; len(n) != 2 || n[0].Deploy != "own" || n[0].Entries != 200 ||
			n[1].Deploy != "other" || n[1].Entries != 2 || n[1].State != "leased" || n[1].Age > 5*time.Second || survey.Tags < 199 || survey.Tags > 203 {
			t.Errorf("survey: %+v", survey)
		}
		time.Sleep(30 * time.Second)
		if survey := cache.Survey(t.Context()); len(survey.Nodes) != 1 {
			t.Errorf("once nothing is read: %+v", survey)
		}
	})
}
