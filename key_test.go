package larder_test

import (
	"context"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

// storedKey returns the key that a store is given for a query's key.
func storedKey[K, V any](ctx context.Context, t *testing.T, config larder.Config, policy larder.Policy, key K, options larder.Options[K, V]) string {
	t.Helper()
	store := newShelf()
	config.Store = store
	var value V
	noError(t, larder.Define(newCache(t, config), "stats", policy, nil, options).Set(ctx, key, value))
	return store.onlyKey(t)
}

func keyText[K any](t *testing.T, key K) string {
	t.Helper()
	return strings.SplitN(storedKey(t.Context(), t, larder.Config{}, minute, key, larder.Options[K, int]{}), ":", 5)[4]
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%q does not match %s", text, pattern)
	}
}

func TestKeys(t *testing.T) {
	inBubble(t, "are readable and canonical", func(t *testing.T) {
		type window struct {
			User string
			Days int
		}
		same(t, "string", keyText(t, "a:b c"), "a:b c")
		same(t, "number", keyText(t, -42), "-42")
		same(t, "struct", keyText(t, window{"ann", 30}), "Days=30&User=ann")
		same(t, "pointer", keyText(t, &window{"a&b=c", 30}), "Days=30&User=a%26b%3Dc")
		same(t, "url.Values", keyText(t, url.Values{"q": {"tea"}, "in": {"a", "b"}}), "in=[a,b]&q=tea")
		wantMatch(t, storedKey(t.Context(), t, larder.Config{Name: "shop"}, minute, "k", textOptions{Version: 3}), `^shop:stats:v3:[\w-]{12}:k$`)
	})

	inBubble(t, "hash long text, secrets and users", func(t *testing.T) {
		long := strings.Repeat("x", 200)
		same(t, "200 bytes", keyText(t, long), long)
		hashed := keyText(t, long+"x")
		wantMatch(t, hashed, `^#[\w-]{22}$`)
		same(t, "another long key is the same", keyText(t, long+"y") == hashed, false)
		same(t, "its hash as a key is the same", keyText(t, hashed) == hashed, false)
		wantMatch(t, keyText(t, struct{ Token larder.Secret }{"hunter2"}), `^Token=\*secret\*[\w-]{22}$`)
		wantMatch(t, storedKey(signIn(t.Context(), "ann"), t, larder.Config{}, perUser, "k", textOptions{}), `^larder:stats:v1:[\w-]{12}:[\w-]{22}:k$`)
	})

	inBubble(t, "change with all that changes the value", func(t *testing.T) {
		type (
			v1      struct{ A int }
			renamed struct{ A int }
			v2      struct{ A, B int }
			scan    struct{ Limit int }
		)
		ctx, none := t.Context(), larder.Config{}
		key := func(config larder.Config, options larder.Options[string, v1]) string {
			return storedKey(ctx, t, config, minute, "k", options)
		}
		base, seen := key(none, larder.Options[string, v1]{}), map[string]string{}
		for change, key := range map[string]string{
			"nothing":        base,
			"version":        key(none, larder.Options[string, v1]{Version: 2}),
			"settings":       key(none, larder.Options[string, v1]{Settings: scan{10}}),
			"other settings": key(none, larder.Options[string, v1]{Settings: scan{20}}),
			"codec":          key(none, larder.Options[string, v1]{Codec: gobCodec{}}),
			"deploy":         key(larder.Config{Deploy: "abc"}, larder.Options[string, v1]{}),
			"name":           key(larder.Config{Name: "shop"}, larder.Options[string, v1]{}),
			"policy":         storedKey(ctx, t, none, revalid, "k", larder.Options[string, v1]{}),
			"value type":     storedKey(ctx, t, none, minute, "k", larder.Options[string, v2]{}),
		} {
			same(t, "the change with the same key as "+change, seen[key], "")
			seen[key] = change
		}
		same(t, "across deploys", key(larder.Config{Deploy: "abc"}, larder.Options[string, v1]{AcrossDeploys: true}), base)
		same(t, "a renamed type", storedKey(ctx, t, none, minute, "k", larder.Options[string, renamed]{}), base)
	})

	inBubble(t, "a caller may change its key during the load", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "q", minute, func(_ context.Context, key url.Values) (string, error) {
			time.Sleep(time.Second)
			return key.Encode(), nil
		})
		key := url.Values{"page": {"1"}}
		ctx, cancel := context.WithCancel(t.Context())
		left := start(ctx, q, key)
		cancel()
		<-left
		key["page"][0] = "2"
		pass(time.Second)
		want(t, get(t.Context(), q, url.Values{"page": {"1"}}), larder.Hit, "page=1")
		want(t, get(t.Context(), q, key), larder.Miss, "page=2")
	})

	inBubble(t, "a loader may change its key", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "q", minute, func(_ context.Context, key url.Values) (string, error) {
			key.Set("api_key", "added")
			return "v1", nil
		})
		key := url.Values{"page": {"1"}}
		get(t.Context(), q, key)
		same(t, "the caller's key", key.Encode(), "page=1")
		want(t, get(t.Context(), q, key), larder.Hit, "v1")
	})

	inBubble(t, "one that cannot be written is an error", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "q", minute, func(context.Context, any) (int, error) { return 1, nil })
		wantMention(t, get[any](t.Context(), q, func() {}).Err, "the key cannot be used")
		want(t, get[any](t.Context(), q, 1), larder.Miss, 1)
		want(t, get[any](t.Context(), q, "1"), larder.Miss, 1)
	})
}
