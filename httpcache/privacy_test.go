package httpcache_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/larder-cache/larder"
)

func TestTwoUsersAskingTogetherGetTheirOwnBodyAndCookie(t *testing.T) {
	for name, cookies := range map[string][2][]string{
		"with sessions":  {{"Cookie: session=ann"}, {"Cookie: session=bob"}},
		"on first visit": {},
	} {
		usual.sub(t, name, func(r *rig) {
			ann, bob := r.get("/me", cookies[0]...), r.get("/me", cookies[1]...)
			forAnn := r.turn().head(200, "Cache-Control: no-cache", "Set-Cookie: session=ann")
			// Bob is released by the head, not by the end of Ann's body.
			r.turn().answer(200, "bob", "Cache-Control: no-cache", "Set-Cookie: session=bob")
			bob.is("BYPASS", 200, "bob").has("Set-Cookie: session=bob")
			forAnn.write("ann").end()
			ann.is("BYPASS", 200, "ann").has("Set-Cookie: session=ann")
		})
	}
}

func TestCookieNeverReachesASecondClient(t *testing.T) {
	for _, name := range []string{"Set-Cookie", "set-cookie", "Set-Cookie2"} {
		usual.sub(t, name, func(r *rig) {
			first, waiter := r.get("/"), r.get("/")
			o := r.turn()
			o.do(func() { o.w.Header()[name] = []string{"session=1"} }).answer(200, "first", shared)
			first.is("BYPASS", 200, "first").has(name + ": session=1")
			r.turn().answer(200, "second", shared)
			waiter.is("MISS", 200, "second").has(name + ":")
			r.get("/").is("HIT", 200, "second").has(name + ":")
		})
	}
}

func TestCredentials(t *testing.T) {
	const bearer, cookie, apiKey = "Authorization: Bearer ann", "Cookie: session=ann", "X-Api-Key: ann"
	for _, test := range []struct {
		credential string
		response   []string
		cached     bool
	}{
		{bearer, lines(minute), false},
		{bearer, lines(minute, "Vary: Authorization"), false},
		{bearer, lines(minute, "Vary: Cookie"), false},
		{bearer, lines("CDN-Cache-Control: max-age=60"), false},
		{bearer, lines("CDN-Cache-Control: max-age=60", "Cache-Control: public, private"), false},
		{bearer, lines("CDN-Cache-Control: max-age=60", "Cache-Control: public"), true},
		{bearer, lines(shared), true},
		{bearer, lines("Cache-Control: s-maxage=60"), true},
		{bearer, lines("Cache-Control: max-age=60, must-revalidate"), true},
		{cookie, lines(minute), false},
		{cookie, lines("Last-Modified: " + date(-time.Hour)), false},
		{cookie, lines("Cache-Control: max-age=60, must-revalidate"), false},
		{cookie, lines(shared), true},
		{cookie, lines("Cache-Control: s-maxage=60"), true},
		{cookie, lines(minute, "Vary: cookie"), true},
		{apiKey, lines(minute), false},
		{apiKey, lines(minute, "Vary: Cookie"), false},
		{apiKey, lines(minute, "Vary: X-API-Key"), true},
		{"Cookie: _ga=GA1.1; _ga_X1=GS1; _fbp=fb.1;", lines(minute), true},
		{"Cookie: _ga=GA1.1; session=ann", lines(minute), false},
		{"Cookie: _ga=GA1.1, session=ann", lines(minute), false},
		{"Cookie: _ga_X session=ann", lines(minute), false},
		{"Cookie: _game=ann", lines(minute), false},
	} {
		usual.sub(t, fmt.Sprint(test.credential, test.response), func(r *rig) {
			r.answer(200, "ann's", test.response...)
			first := r.get("/", test.credential)
			r.originSaw(test.credential)
			if test.cached {
				r.get("/", test.credential).is("HIT", 200, "ann's")
				return
			}
			first.is("BYPASS", 200, "ann's").says("detail=credentials")
			r.store("/", "anyone's", test.response...)

			r.answer(200, "ann's", test.response...)
			r.get("/", test.credential).is("BYPASS", 200, "ann's")
			r.get("/").is("HIT", 200, "anyone's")
		})
	}
}

func TestPrivateIsNotStoredWhateverItVariesOn(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.answer(200, "ann's", "Cache-Control: private, max-age=60", "Vary: Authorization, Cookie")
		for range 2 {
			r.get("/", "Authorization: Bearer ann").is("BYPASS", 200, "ann's").says("detail=private")
		}
	})
}

func TestWaiterSharesOnlyWhatCouldBeServedToIt(t *testing.T) {
	for name, test := range map[string]struct{ leader, waiter, response []string }{
		"the leader has credentials":    {lines("Cookie: s=ann"), nil, lines(minute)},
		"the waiter has credentials":    {nil, lines("Cookie: s=bob"), lines(minute)},
		"it varies on their cookies":    {lines("Cookie: s=ann"), lines("Cookie: s=bob"), lines(minute, "Vary: Cookie")},
		"it must be validated each use": {nil, nil, lines("Cache-Control: no-cache", `Etag: "1"`)},
		"it is private":                 {nil, nil, lines("Cache-Control: private, max-age=60")},
	} {
		for _, delay := range []time.Duration{0, streamDelay} {
			usual.sub(t, fmt.Sprint(name, ", body after ", delay), func(r *rig) {
				leader, waiter := r.get("/", test.leader...), r.get("/", test.waiter...)
				o := r.turn().head(200, test.response...).write("the leader's")
				advance(delay)
				o.end()
				leader.complete()
				waiter.waiting()
				r.turn().answer(200, "the waiter's", "Cache-Control: private")
				waiter.is("BYPASS", 200, "the waiter's")
			})
		}
	}
}

func TestErrorPageIsNeverShared(t *testing.T) {
	for _, status := range []int{401, 429, 500, 502} {
		usual.sub(t, fmt.Sprint(status), func(r *rig) {
			ann, bob := r.get("/", "Authorization: ann"), r.get("/", "Authorization: bob")
			r.turn().answer(status, "about ann")
			ann.is("BYPASS", status, "about ann")
			r.turn().answer(200, "for bob")
			bob.is("BYPASS", 200, "for bob")
		})
	}
}

func TestStaleResponseStandsInOnlyForThoseWhoMayHaveIt(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "anonymous", "Cache-Control: max-age=60, stale-while-revalidate=60", `Etag: "1"`)
		advance(time.Minute)
		r.answer(502, "down")
		r.get("/", "Cookie: s=ann").is("BYPASS", 502, "down")
		r.originSaw("If-None-Match:")
		r.get("/").is("STALE", 200, "anonymous")
	})
}

func TestBackgroundRefreshDoesNotStoreItsTriggersPage(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "anyone's", "Cache-Control: public, max-age=60, stale-while-revalidate=60")
		advance(time.Minute)
		r.serve(func(w http.ResponseWriter, q *http.Request) { respond(w, 200, "for "+q.Header.Get("Cookie"), minute) })
		r.get("/", "Cookie: s=ann").is("STALE", 200, "anyone's")
		r.get("/").is("MISS", 200, "for ")
	})
}

func TestUsersUncacheablePagesDoNotStopCollapsingForOthers(t *testing.T) {
	usual.run(t, func(r *rig) {
		ann, others := r.get("/", "Cookie: s=ann"), r.getMany(5, "/")
		r.turn().answer(200, "ann's", "Cache-Control: private")
		ann.is("BYPASS", 200, "ann's")
		r.turn().answer(200, "anyone's", minute)
		for _, c := range others {
			c.is("MISS", 200, "anyone's")
		}
		r.asked(2)
	})
}

// account reads a per-user query, as a handler might without saying that its page is private.
func (r *rig) account() func(*turn, string) *turn {
	query := larder.Define(r.cache, "account", larder.Policy{MaxAge: time.Hour, Private: true},
		func(context.Context, string) (string, error) { return "details", nil })
	return func(o *turn, user string) *turn {
		return o.do(func() {
			if _, err := query.Get(larder.WithUser(o.Context(), user), "me"); err != nil {
				r.Error(err)
			}
		})
	}
}

func TestPageThatReadsPerUserDataIsNotShared(t *testing.T) {
	usual.sub(t, "nor serialised", func(r *rig) {
		read := r.account()
		first, waiters := r.get("/"), r.getMany(2, "/")
		read(r.turn(), "ann").answer(200, "ann's", shared)
		first.is("BYPASS", 200, "ann's").says("detail=private")
		r.asked(3)
		for range waiters {
			read(r.turn(), "bob").answer(200, "bob's", shared)
		}
		for _, c := range waiters {
			c.is("BYPASS", 200, "bob's")
		}
		r.store("/", "nothing was stored", shared)
	})
	usual.sub(t, "even in the middle of a stream", func(r *rig) {
		read := r.account()
		ann, bob := r.get("/"), r.get("/")
		read(r.turn().stream("hello ", shared), "ann").write("ann").end()
		ann.is("MISS", 200, "hello ann")
		read(r.turn(), "bob").answer(200, "hello bob", shared)
		bob.is("MISS", 200, "hello bob")
		r.store("/", "nothing was stored", shared)
	})
	usual.sub(t, "nor offered to the caches downstream", func(r *rig) {
		read, edge := r.account(), []string{shared, "CDN-Cache-Control: max-age=600", "Surrogate-Control: max-age=600"}
		for target, respond := range map[string]func(*turn){
			"/whole":      func(o *turn) { o.answer(200, "ann's", edge...) },
			"/streamed":   func(o *turn) { o.stream("ann's", edge...).end() },
			"/unstorable": func(o *turn) { o.answer(200, "ann's", append(edge, "Vary: *")...) },
		} {
			c := r.get(target)
			respond(read(r.turn(), "ann"))
			c.is("BYPASS", 200, "ann's").has("Cache-Control: private, no-cache", "CDN-Cache-Control:", "Surrogate-Control:")
		}
	})
	usual.sub(t, "nor is a value built from it", func(r *rig) {
		read, page := r.account(), r.pageQuery()
		for _, user := range []string{"ann", "bob"} {
			go page(user)
			read(r.turn(), user).answer(200, user, shared)
		}
	})
}

func TestPageBuiltOnAFallbackSaysSoAndIsNotStored(t *testing.T) {
	usual.run(t, func(r *rig) {
		prices := larder.Define(r.cache, "prices", larder.Long,
			func(context.Context, string) (string, error) { return "", context.DeadlineExceeded },
			larder.Options[string, string]{Fallback: func(string, error) string { return "ask us" }})
		for target, respond := range map[string]func(*turn){
			"/whole":    func(o *turn) { o.answer(200, "ask us", shared) },
			"/streamed": func(o *turn) { o.stream("ask us", shared).end() },
		} {
			clients, o := r.getMany(2, target), r.turn()
			respond(o.do(func() { _, _ = prices.Get(o.Context(), "tea") }))
			for _, c := range clients {
				c.is("STALE", 200, "ask us").says("detail=stale-part")
			}
			r.store(target, "nothing was stored", shared)
		}
	})
}

func TestUnstorablePageBuiltOnAFallbackSaysSo(t *testing.T) {
	usual.run(t, func(r *rig) {
		prices := larder.Define(r.cache, "prices", larder.Long,
			func(context.Context, string) (string, error) { return "", context.DeadlineExceeded },
			larder.Options[string, string]{Fallback: func(string, error) string { return "ask us" }})
		for _, method := range []string{"GET", "POST"} {
			for _, header := range []string{"Cache-Control: no-store", "Set-Cookie: a=b"} {
				c, o := r.do(method, "/"), r.turn()
				o.do(func() { _, _ = prices.Get(o.Context(), "tea") }).answer(200, "ask us", header)
				c.is("STALE", 200, "ask us").says("detail=stale-part")
			}
		}
	})
}

func TestOneUsersValidatorIsNotSentForAnother(t *testing.T) {
	for _, control := range []string{"no-cache, must-revalidate", "max-age=0, must-revalidate", "max-age=60, no-cache, must-revalidate"} {
		usual.sub(t, control, func(r *rig) {
			r.answer(200, "private", "Cache-Control: "+control, "Last-Modified: "+date(-time.Hour))
			r.get("/", "Authorization: Bearer ann").is("BYPASS", 200, "private").says("detail=credentials")
			r.get("/", "Authorization: Bearer bob").complete()
			r.originSaw("If-Modified-Since:")
		})
	}
}
