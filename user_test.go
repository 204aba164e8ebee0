package larder_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

type contextKey string

// signIn returns a context with a user, and with the token that an API client would use.
func signIn(ctx context.Context, user string) context.Context {
	return larder.WithUser(context.WithValue(ctx, contextKey("token"), user), user)
}

func whoAmI(ctx context.Context, _ string) (string, error) {
	time.Sleep(time.Second)
	return fmt.Sprint(ctx.Value(contextKey("token"))), ctx.Err()
}

// wrap defines a query whose value is another's in brackets.
func wrap(cache *larder.Cache, name string, policy larder.Policy, inner *textQuery) *textQuery {
	return larder.Define(cache, name, policy, func(ctx context.Context, key string) (string, error) {
		result, err := inner.Get(ctx, key)
		return "(" + result.Value + ")", err
	})
}

func TestUsers(t *testing.T) {
	inEachTier(t, "each has its own load and entry", func(t *testing.T, config larder.Config) {
		q := larder.Define(newCache(t, config), "me", perUser, whoAmI)
		ann, bob := signIn(t.Context(), "ann"), signIn(t.Context(), "bob")
		first, cancel := context.WithCancel(ann)
		start(first, q, "")
		cancel()
		forAnn, forBob := start(ann, q, ""), start(bob, q, "")
		want(t, <-forAnn, larder.Miss, "ann")
		want(t, <-forBob, larder.Miss, "bob")
		pass(time.Second)
		want(t, get(ann, q, ""), larder.Hit, "ann")
		want(t, get(bob, q, ""), larder.Hit, "bob")
	})

	inBubble(t, "no user is an error", func(t *testing.T) {
		cache, q, o := newQuery(t, larder.Config{}, perUser)
		for _, ctx := range []context.Context{t.Context(), larder.WithUser(signIn(t.Context(), "ann"), "")} {
			for _, err := range useEveryMethod(ctx, q) {
				wantError(t, err, larder.ErrNoUser)
			}
		}
		same(t, "loads", o.count(), 0)
		same(t, "entries", cache.Stats().Entries, 0)
	})

	inBubble(t, "a background refresh runs as its user", func(t *testing.T) {
		q := larder.Define(newCache(t, larder.Config{}), "me", larder.Policy{Private: true}, whoAmI)
		ann := signIn(t.Context(), "ann")
		get(ann, q, "")
		pass(time.Second)
		request, finish := context.WithCancel(ann)
		wantStale(t, get(request, q, ""), "ann", larder.ErrAged)
		finish()
		pass(time.Second)
		want(t, get(ann, q, ""), larder.Hit, "ann")
	})

	inBubble(t, "one user is written and cleared alone", func(t *testing.T) {
		cache, q, _ := newQuery(t, larder.Config{}, perUser)
		ann, bob := signIn(t.Context(), "ann"), signIn(t.Context(), "bob")
		statuses := func() string { return getMany(ann, q, "a", "b") + " " + getMany(bob, q, "a") }
		statuses()
		noError(t, q.Set(ann, "a", "set"))
		same(t, "after Set", statuses(), "hit:set hit:v1 hit:v1")
		noError(t, q.Delete(ann, "a"))
		same(t, "after Delete", statuses(), "miss:v1 hit:v1 hit:v1")
		noError(t, cache.Invalidate(t.Context(), larder.UserTag("ann")))
		same(t, "after UserTag", statuses(), "miss:v1 miss:v1 hit:v1")
		noError(t, q.Clear(ann))
		same(t, "after Clear", statuses(), "miss:v1 miss:v1 miss:v1")
	})

	inBubble(t, "a shared loader sees only what is carried", func(t *testing.T) {
		describe := func(ctx context.Context, _ string) (string, error) {
			return fmt.Sprint(ctx.Value(contextKey("token")), " ", ctx.Value(contextKey("trace"))), nil
		}
		ann := context.WithValue(signIn(t.Context(), "ann"), contextKey("trace"), "span")
		want(t, get(ann, larder.Define(newCache(t, larder.Config{}), "q", minute, describe), ""), larder.Miss, "<nil> <nil>")

		cache := newCache(t, larder.Config{Carry: func(caller, clean context.Context) context.Context {
			return context.WithValue(clean, contextKey("trace"), caller.Value(contextKey("trace")))
		}})
		shared := larder.Define(cache, "q", minute, describe)
		want(t, get(ann, wrap(cache, "mine", perUser, shared), ""), larder.Miss, "(<nil> span)")
	})

	inBubble(t, "not even a careless Carry brings the user", func(t *testing.T) {
		cache, me, _ := newQuery(t, larder.Config{Carry: func(caller, _ context.Context) context.Context { return caller }}, perUser)
		wantFailure(t, get(signIn(t.Context(), "ann"), wrap(cache, "shared", minute, me), ""), larder.ErrNoUser)
	})

	inBubble(t, "a Carry that panics carries nothing", func(t *testing.T) {
		var log journal
		_, q, _ := newQuery(t, larder.Config{Logger: log.logger(), Carry: func(caller, clean context.Context) context.Context {
			return context.WithValue(clean, contextKey("trace"), caller.Value(contextKey("trace")).(string))
		}}, minute)
		want(t, get(t.Context(), q, "k"), larder.Miss, "v1")
		log.want(t, 1, "level=ERROR", "Carry panicked")
	})
}

func TestNesting(t *testing.T) {
	for name, remove := range removals {
		for _, warm := range []bool{false, true} {
			inBubble(t, fmt.Sprintf("the inner %s reaches the outer value (inner warm: %v)", name, warm), func(t *testing.T) {
				cache, inner, o := newQuery(t, larder.Config{}, minute)
				outer := wrap(cache, "outer", minute, wrap(cache, "middle", minute, inner))
				if warm {
					get(t.Context(), inner, "k")
				}
				get(t.Context(), outer, "k")
				want(t, get(t.Context(), outer, "k"), larder.Hit, "((v1))")
				o.set("v2")
				noError(t, remove(t.Context(), cache, inner))
				want(t, get(t.Context(), outer, "k"), larder.Miss, "((v2))")
				want(t, get(t.Context(), outer, "k"), larder.Hit, "((v2))")
			})
		}
	}

	inBubble(t, "an inner write reaches the outer value", func(t *testing.T) {
		cache, inner, _ := newQuery(t, larder.Config{}, minute)
		outer := wrap(cache, "outer", minute, inner)
		get(t.Context(), outer, "k")
		noError(t, inner.Set(t.Context(), "k", "set"))
		want(t, get(t.Context(), outer, "k"), larder.Miss, "(set)")
		noError(t, checked(inner.Refresh(t.Context(), "k")).Err)
		want(t, get(t.Context(), outer, "k"), larder.Miss, "(v1)")
	})

	for _, failure := range []error{errDown, larder.ErrNotFound} {
		inBubble(t, fmt.Sprint("a value made from an error has its tags: ", failure), func(t *testing.T) {
			cache, inner, o := newQuery(t, larder.Config{}, minute)
			outer := larder.Define(cache, "outer", minute, func(ctx context.Context, key string) (bool, error) {
				return get(ctx, inner, key).Err == nil, nil
			})
			o.fail(failure)
			want(t, get(t.Context(), outer, "k"), larder.Miss, false)
			o.fail(nil)
			noError(t, cache.Invalidate(t.Context(), "t:k"))
			want(t, get(t.Context(), outer, "k"), larder.Miss, true)
		})
	}

	for _, outcome := range []string{"value", "error", "not found", "panic"} {
		inEachTier(t, "a shared load that read per-user data keeps its "+outcome, func(t *testing.T, config larder.Config) {
			var log journal
			config.Logger = log.logger()
			cache := newCache(t, config)
			me := larder.Define(cache, "me", perUser, whoAmI)
			users := make(chan string, 2)
			users <- "ann"
			users <- "bob"
			policy := larder.Policy{MaxAge: time.Minute, NotFoundMaxAge: time.Minute}
			leaky := larder.Define(cache, "leaky", policy, func(ctx context.Context, _ string) (string, error) {
				switch name := get(signIn(ctx, <-users), me, "").Value; outcome {
				case "error":
					return "", fmt.Errorf("%s: %w", name, errDown)
				case "not found":
					return "", fmt.Errorf("%s: %w", name, larder.ErrNotFound)
				case "panic":
					panic(name)
				default:
					return name, nil
				}
			})
			page := wrap(cache, "page", policy, leaky)
			first, second := start(t.Context(), page, ""), start(t.Context(), page, "")
			for user, answer := range map[string]<-chan larder.Result[string]{"ann": first, "bob": second} {
				if got := <-answer; !strings.Contains(fmt.Sprint(got.Value, got.Err), user) {
					t.Errorf("%s got %q, %v", user, got.Value, got.Err)
				}
			}
			want(t, peek(t, leaky, ""), 0, "")
			want(t, peek(t, page, ""), 0, "")
			if outcome == "value" {
				log.want(t, 1, "level=WARN", "read per-user data", "query=leaky")
			}
		})
	}

	inBubble(t, "a per-user value built from another is stored", func(t *testing.T) {
		cache := newCache(t, larder.Config{})
		page := wrap(cache, "page", perUser, larder.Define(cache, "me", perUser, whoAmI))
		for _, status := range []larder.Status{larder.Miss, larder.Hit} {
			want(t, get(signIn(t.Context(), "ann"), page, ""), status, "(ann)")
			want(t, get(signIn(t.Context(), "bob"), page, ""), status, "(bob)")
		}
	})

	inBubble(t, "stale and fallback are inherited, and not stored", func(t *testing.T) {
		cache, inner, o := newQuery(t, larder.Config{}, resilient, withFallback)
		outer := wrap(cache, "outer", minute, wrap(cache, "middle", minute, inner))
		get(t.Context(), inner, "k")
		pass(2 * time.Minute)
		o.fail(errDown)
		same(t, "age", wantStale(t, get(t.Context(), outer, "k"), "((v1))", errDown).Age, 2*time.Minute)
		want(t, get(t.Context(), outer, "j"), larder.Fallback, "((default j))")
		o.fail(nil)
		same(t, "results", getMany(t.Context(), outer, "k", "j"), "miss:((v1)) miss:((v1))")
	})

	inBubble(t, "stale by age is not inherited, but stale by Expire is", func(t *testing.T) {
		cache, inner, _ := newQuery(t, larder.Config{}, revalid)
		outer := wrap(cache, "outer", minute, inner)
		get(t.Context(), inner, "k")
		pass(time.Minute)
		want(t, <-start(t.Context(), outer, "k"), larder.Miss, "(v1)")
		noError(t, cache.Expire(t.Context(), "t"))
		wantStale(t, get(t.Context(), outer, "k"), "(v1)", larder.ErrExpired)
	})

	inBubble(t, "a background refresh waits for fresh parts", func(t *testing.T) {
		cache, inner, o := newQuery(t, larder.Config{}, revalid)
		outer := wrap(cache, "outer", revalid, inner)
		get(t.Context(), outer, "k")
		pass(time.Minute)
		o.fail(errDown)
		<-start(t.Context(), outer, "k")
		wantStale(t, get(t.Context(), outer, "k"), "(v1)", errDown)
		o.fail(nil)
		o.set("v2")
		pass(time.Second)
		<-start(t.Context(), outer, "k")
		want(t, get(t.Context(), outer, "k"), larder.Hit, "(v2)")
	})

	inBubble(t, "a query may read its other keys, but not the one it is loading", func(t *testing.T) {
		var q *larder.Query[int, int]
		q = larder.Define(newCache(t, larder.Config{}), "q", minute, func(ctx context.Context, n int) (int, error) {
			switch {
			case n == 0:
				return 0, nil
			case n < 0:
				return 0, get(ctx, q, -3-n).Err // -1 and -2 read each other
			}
			return n + get(ctx, q, n-1).Value, nil
		})
		want(t, get(t.Context(), q, 100), larder.Miss, 5050)
		same(t, "wait", timed(func() { wantMention(t, get(t.Context(), q, -1).Err, "the key that it is loading") }), 0)
	})
}
