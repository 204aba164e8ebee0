package larder_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

// freshFor reads a key each second, and returns how long its value stays fresh.
func freshFor(t *testing.T, q *textQuery, key string) time.Duration {
	return timed(func() {
		for {
			if result, _, _ := q.Peek(t.Context(), key); result.Status != larder.Hit {
				return
			}
			pass(time.Second)
		}
	})
}

func TestPolicy(t *testing.T) {
	inBubble(t, "the zero Policy is Short", func(t *testing.T) {
		_, q, _ := newQuery(t, larder.Config{}, larder.Policy{})
		get(t.Context(), q, "a")
		get(t.Context(), q, "b")
		same(t, "fresh for", freshFor(t, q, "a"), time.Second)
		pass(9*time.Second - 1)
		wantStale(t, get(t.Context(), q, "a"), "v1", larder.ErrAged)
		pass(1)
		want(t, get(t.Context(), q, "b"), larder.Miss, "v1")
	})

	inBubble(t, "StaleIfError alone loads every time", func(t *testing.T) {
		_, q, o := newQuery(t, larder.Config{Store: newShelf()}, larder.Policy{StaleIfError: time.Hour})
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		o.fail(errDown)
		wantStale(t, get(t.Context(), q, "k"), "v1", errDown)
	})

	inBubble(t, "jitter only shortens, and spreads", func(t *testing.T) {
		_, q, _ := newQuery(t, larder.Config{}, larder.Policy{MaxAge: 100 * time.Second, Jitter: 0.2})
		keys := numbered(200)
		noError(t, q.Warm(t.Context(), keys, larder.Warming{}))
		freshAfter := func(d time.Duration) (n int) {
			pass(d)
			for _, key := range keys {
				if _, found, _ := q.Peek(t.Context(), key); found {
					n++
				}
			}
			return n
		}
		same(t, "fresh at 80 s", freshAfter(80*time.Second), 200)
		if n := freshAfter(10 * time.Second); n < 40 || n > 160 {
			t.Errorf("%d of 200 are fresh at 90 s", n)
		}
		same(t, "fresh at 100 s", freshAfter(10*time.Second), 0)
	})

	for name, config := range map[string]larder.Config{"memory": {}, "store": {Store: newShelf()}} {
		inBubble(t, "refresh-ahead keeps a hot key fresh in "+name, func(t *testing.T) {
			_, q, o := newQuery(t, config, larder.Policy{MaxAge: 10 * time.Second, RefreshAhead: 0.3})
			get(t.Context(), q, "cold")
			o.slow(2 * time.Second)
			get(t.Context(), q, "hot")
			for range 90 {
				pass(time.Second)
				want(t, get(t.Context(), q, "hot"), larder.Hit, "v1")
			}
			same(t, "loads", o.count(), 2+10)
		})
	}

	inBubble(t, "an adaptive MaxAge doubles and halves between its bounds", func(t *testing.T) {
		config, policy := larder.Config{Store: newShelf()}, larder.Policy{MaxAge: 10 * time.Second, AdaptiveMaxAge: time.Minute}
		o := newOrigin()
		for _, step := range []struct {
			value   string
			seconds float64
		}{{"a", 10}, {"a", 20}, {"a", 40}, {"a", 60}, {"a", 60}, {"b", 30}, {"c", 15}, {"d", 10}, {"e", 10}} {
			_, q := o.node(t, config, policy) // the store carries it from node to node
			o.set(step.value)
			want(t, get(t.Context(), q, "k"), larder.Miss, step.value)
			same(t, "fresh for", freshFor(t, q, "k").Seconds(), step.seconds)
		}
	})
}

func TestContradictoryPolicies(t *testing.T) {
	const s = time.Second
	for mention, policy := range map[string]larder.Policy{
		"MaxAge is negative":               {MaxAge: -s},
		"StaleWhileRevalidate is negative": {StaleWhileRevalidate: -s},
		"StaleIfError is negative":         {StaleIfError: -s},
		"NotFoundMaxAge is negative":       {NotFoundMaxAge: -s},
		"SoftTimeout is negative":          {SoftTimeout: -s},
		"AdaptiveMaxAge is negative":       {AdaptiveMaxAge: -s},
		"MinAge is negative":               {MinAge: -s},
		"longer than MinAge":               {MaxAge: s, MinAge: s, StaleWhileRevalidate: s},
		"Jitter is 1;":                     {Jitter: 1},
		"Jitter is NaN":                    {Jitter: math.NaN()},
		"RefreshAhead is -0.1":             {RefreshAhead: -0.1},
		"contradicts MaxAge":               {NoStore: true, MaxAge: s},
		"contradicts NotFoundMaxAge":       {NoStore: true, NotFoundMaxAge: s},
		"contradicts Jitter":               {NoStore: true, Jitter: 0.1},
		"SoftTimeout serves values inside": {MaxAge: s, SoftTimeout: s},
		"longer than StaleWhileRevalidate": {StaleWhileRevalidate: s, StaleIfError: s, SoftTimeout: s},
		"MaxAge is zero":                   {StaleIfError: s, RefreshAhead: 0.1},
		"is less than MaxAge":              {MaxAge: 2 * s, AdaptiveMaxAge: s},
	} {
		t.Run(mention, func(t *testing.T) {
			cache := newCache(t, larder.Config{Policies: map[string]larder.Policy{"overridden": minute}})
			wantMention(t, larder.Define(cache, "q", policy, newOrigin().load).Err(), mention)
			wantMention(t, larder.Define(cache, "overridden", policy, newOrigin().load).Err(), mention)
			_, err := larder.New(larder.Config{Policies: map[string]larder.Policy{"q": policy}})
			wantMention(t, err, mention)
			wantMention(t, get(t.Context(), larder.Define(cache, "late", minute, func(ctx context.Context, _ string) (string, error) {
				larder.SetPolicy(ctx, policy)
				return "v1", nil
			}), "k").Err, mention)
		})
	}
}

func TestPolicyText(t *testing.T) {
	const day = 24 * time.Hour
	for text, policy := range map[string]larder.Policy{
		"short":                               larder.Short,
		" Long\n":                             larder.Long,
		"no-store":                            larder.NoStore,
		"NoStore":                             larder.NoStore,
		"no-store, max-age=0":                 larder.NoStore,
		"private":                             {Private: true},
		"max-age=60":                          minute,
		"public, max-age=60":                  minute,
		`max-age="60"`:                        minute,
		"Max_Age = 1m ,":                      minute,
		"MaxAge=1m,StaleIfError=1h":           resilient,
		"max-age=0.5":                         {MaxAge: 500 * time.Millisecond},
		"max-age=7d, stale-if-error=1d12h":    {MaxAge: 7 * day, StaleIfError: 36 * time.Hour},
		"max-age=0, stale-if-error=0.5d":      {StaleIfError: day / 2},
		"min-age=5":                           {MinAge: 5 * time.Second},
		"jitter=10%, refresh-ahead=.25":       {Jitter: 0.1, RefreshAhead: 0.25},
		"max-age=1m, adaptive-max-age=1h30m":  {MaxAge: time.Minute, AdaptiveMaxAge: 90 * time.Minute},
		"stale-if-error=1m, soft-timeout=5ms": {StaleIfError: time.Minute, SoftTimeout: 5 * time.Millisecond},
		"not-found-max-age=5":                 {NotFoundMaxAge: 5 * time.Second},
	} {
		var parsed, again larder.Policy
		if err := errors.Join(parsed.UnmarshalText([]byte(text)), again.UnmarshalText([]byte(policy.String()))); err != nil {
			t.Error(err)
		} else if parsed != policy || again != policy {
			t.Errorf("%q is read as %q, and its own text as %q", text, parsed, again)
		}
	}

	for text, mention := range map[string]string{
		"":                     "it is empty",
		"public":               "it is empty",
		"5m":                   "not a directive",
		"max-age: 5m":          "not a directive",
		"no-cache":             "not a directive",
		"max-age":              "not a duration",
		"max-age=5 minutes":    "not a duration",
		"max-age=1d5":          "not a duration",
		"max-age=1d-5h":        "not a duration",
		"max-age=999999999d":   "not a duration",
		"max-age=106751d9999h": "not a duration",
		"max-age=-5s":          "negative",
		"max-age=0":            "write no-store",
		"max-age=1, max_age=2": "given twice",
		"private=false":        "takes no value",
		"public, private":      "contradicts",
		"jitter=lots":          "not a fraction",
		"jitter=10":            "from 0 to below 1",
		"no-store, max-age=1":  "contradicts MaxAge",
	} {
		policy := minute
		wantMention(t, policy.UnmarshalText([]byte(text)), mention)
		same(t, "the policy after an error", policy, minute)
	}

	data, err := json.Marshal(map[string]larder.Policy{"q": resilient})
	noError(t, err)
	same(t, "JSON", string(data), `{"q":"max-age=1m0s, stale-if-error=1h0m0s"}`)
}

func TestPolicyTable(t *testing.T) {
	inBubble(t, "replaces the whole policy but Private", func(t *testing.T) {
		table := map[string]larder.Policy{"q": {MaxAge: 5 * time.Second}}
		cache := newCache(t, larder.Config{Policies: table})
		clear(table)
		q := larder.Define(cache, "q", larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour, Private: true}, newOrigin().load)
		wantFailure(t, get(t.Context(), q, "k"), larder.ErrNoUser)
		ann := larder.WithUser(t.Context(), "ann")
		get(ann, q, "k")
		pass(5 * time.Second)
		want(t, get(ann, q, "k"), larder.Miss, "v1")
	})

	inBubble(t, "cannot make a query Private", func(t *testing.T) {
		cache := newCache(t, larder.Config{Policies: map[string]larder.Policy{"q": perUser}})
		wantMention(t, larder.Define(cache, "q", minute, newOrigin().load).Err(), "cannot make it Private")
	})

	for _, lifetime := range []time.Duration{0, time.Hour} {
		inBubble(t, "a misspelt name is logged once", func(t *testing.T) {
			var log journal
			cache, _, _ := newQuery(t, larder.Config{Logger: log.logger(), Policies: map[string]larder.Policy{"q": minute, "qq": minute}}, minute)
			pass(lifetime)
			noError(t, cache.Close())
			log.want(t, 1, "has not been defined")
			log.want(t, 1, "level=WARN", "query=qq")
		})
	}
}

func TestSetPolicy(t *testing.T) {
	inBubble(t, "sets one value's lifetime", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "q", minute, func(ctx context.Context, key string) (string, error) {
			if key == "brief" {
				larder.SetPolicy(ctx, larder.Policy{MaxAge: 5 * time.Second})
			}
			return key, nil
		})
		get(t.Context(), q, "brief")
		get(t.Context(), q, "usual")
		same(t, "fresh for", freshFor(t, q, "brief"), 5*time.Second)
		same(t, "fresh for", freshFor(t, q, "usual"), 55*time.Second)
	})

	for _, policy := range []larder.Policy{larder.NoStore, perUser} {
		inBubble(t, policy.String()+" keeps a batch from its waiters for good", func(t *testing.T) {
			o := newOrigin()
			cache := newCache(t, larder.Config{})
			q := larder.Define(cache, "q", minute, nil, textOptions{
				LoadMany: func(ctx context.Context, keys []string, found func(string, string, ...string)) error {
					larder.SetPolicy(ctx, policy)
					larder.SetPolicy(ctx, minute)
					return o.loadMany(ctx, keys, found)
				},
			})
			o.slow(time.Second)
			startMany(t.Context(), q, "a", "b")
			o.set("v2")
			a, b := start(t.Context(), q, "a"), start(t.Context(), q, "b")
			want(t, <-a, larder.Bypass, "v2")
			want(t, <-b, larder.Bypass, "v2")
			same(t, "entries", cache.Stats().Entries, 0)
		})
	}

	t.Run("does nothing outside a loader", func(t *testing.T) {
		larder.SetPolicy(t.Context(), larder.NoStore)
		larder.SetValidator(t.Context(), "etag")
		larder.Tag(t.Context(), "t")
		_, _, ok := larder.Previous[string](t.Context())
		same(t, "a previous value", ok, false)
	})
}

func TestPolicyAsAMap(t *testing.T) {
	var table map[string]larder.Policy
	noError(t, json.Unmarshal([]byte(`{"a": {"max_age": "1h", "staleIfError": 86400, "private": false}, "b": {"no_store": true}}`), &table))
	same(t, "a", table["a"], larder.Policy{MaxAge: time.Hour, StaleIfError: 24 * time.Hour})
	same(t, "b", table["b"], larder.NoStore)
	for text, reason := range map[string]string{`null`: "empty", `{}`: "empty", `{"ttl": "1h"}`: "ttl", `300`: "max-age=5m"} {
		wantMention(t, json.Unmarshal([]byte(text), new(larder.Policy)), reason)
	}
	_, err := larder.New(larder.Config{Policies: map[string]larder.Policy{"a": {}}})
	wantMention(t, err, `Policies["a"] is empty`)
}
