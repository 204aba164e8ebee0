package main

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ann, bob = "ann-token", "bob-token"

func TestEachEndpointHasItsLifetime(t *testing.T) {
	for _, c := range []struct {
		path     string
		lifetime time.Duration
		body     string
	}{
		{"/me/streak", 2 * time.Minute, `{"current":5,"longest":5}`},
		{"/me/contributions?days=2", 5 * time.Minute, `{"1999-12-31":1,"2000-01-01":2}`},
		{"/me/pull-requests?days=5", 10 * time.Minute, `{"closed":1,"merged":2,"open":2}`},
		{"/me/weekly-summary", 30 * time.Minute, `{"commits":12,"issues":1,"pull_requests":2,"reviews":3}`},
		{"/me/languages", 6 * time.Hour, `{"Go":1000,"Rust":500}`},
	} {
		alone(t, func(n *node, u *upstream) {
			n.get(c.path, ann).is("MISS").says(c.body)
			synctest.Sleep(c.lifetime - time.Second)
			n.get(c.path, ann).is("HIT").says(c.body)
			n.wantCalls(u, 1)
			synctest.Sleep(2 * time.Second)
			n.get(c.path, ann).is("MISS")
		})
	}
}

func TestParametersInKeys(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		n.get("/me/pull-requests?days=9&limit=2", ann).is("MISS")
		n.get("/me/pull-requests?limit=2&days=9", ann).is("HIT")
		n.get("/me/pull-requests?limit=02&x=y&days=9", ann).is("HIT")
		n.get("/me/pull-requests?limit=9&days=2", ann).is("MISS")
		for _, bad := range []string{"0", "366", "x", ""} {
			n.get("/me/pull-requests?days="+bad, ann).status(400).says("days must be a number from 1 to 365")
		}
		n.get("/me/account", ann).status(404)
		n.wantCalls(u, 2)
	})
}

func TestOnlyATokenNamesAUser(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		n.get("/me/languages", ann).is("MISS").says(`{"Go":1000,"Rust":500}`)
		n.get("/me/languages?user=ann&login=ann&id=1", bob, "X-User: ann").is("MISS").says(`{"Go":2000,"Rust":1000}`)
		n.get("/me/languages", "ann-public-token").is("MISS").says(`{"Go":1000}`)
		for _, token := range []string{"", "ann", "1", "ann-guess"} {
			n.get("/me/languages?user=ann", token).status(401).has("Cache-Control: private, no-store")
		}

		u.fail("/", 401) // revoked
		synctest.Sleep(61 * time.Second)
		n.get("/me/languages", ann).status(401)
	})
}

func TestStaleForADayOnARateLimit(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		body := n.get("/me/streak", ann).is("MISS").body
		u.change(func(g *standIn) { g.spent = true }) // for /user too
		synctest.Sleep(3 * time.Minute)
		for range 3 {
			n.get("/me/streak", ann).is("STALE").says(body).has("Age: 180", "Cache-Status: larder; hit; detail=rate-limited")
		}
		n.get("/me/streak?refresh=1", ann).is("STALE")
		n.get("/me/languages", ann).status(429).has("Retry-After: 3420")
		n.get("/me/streak", bob).status(429)
		n.wantCalls(u, 2) // after one refusal it is left alone

		synctest.Sleep(24*time.Hour - 3*time.Minute)
		n.get("/me/streak", ann).is("STALE")
		synctest.Sleep(3 * time.Minute)
		n.get("/me/streak", ann).status(429)

		u.change(func(g *standIn) { g.spent = false })
		synctest.Sleep(time.Hour)
		n.get("/me/streak", ann).is("MISS")
	})
}

func TestNothingIsStaleWhileCallsAreLeft(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		u.latency = 100 * time.Millisecond
		for days := range 5 {
			n.get(fmt.Sprint("/me/streak?days=", days+1), ann).is("MISS")
		}
		// A dashboard asks for several at once, just after the quota's reset.
		synctest.Sleep(61 * time.Minute)
		replies := make([]reply, 5)
		var all sync.WaitGroup
		for days := range replies {
			all.Go(func() { replies[days] = n.get(fmt.Sprint("/me/streak?days=", days+1), ann) })
		}
		all.Wait()
		for _, r := range replies {
			r.is("MISS")
		}
		for range 25 {
			synctest.Sleep(121 * time.Second)
			n.get("/me/streak?days=1", ann).is("MISS")
		}
		synctest.Sleep(121 * time.Second)
		n.get("/me/streak?days=1", ann).is("STALE")
		n.wantCalls(u, 35) // none was refused
	})
}

func TestNoOtherFailureIsAnsweredStale(t *testing.T) {
	for status, want := range map[int64]int{500: 502, 503: 502, 403: 401} {
		alone(t, func(n *node, u *upstream) {
			n.get("/me/streak", ann).is("MISS")
			u.fail("/graphql", status)
			synctest.Sleep(3 * time.Minute)
			for range 25 { // enough to open the breaker
				n.get("/me/streak", ann).status(want)
			}
		})
	}
}

func TestRefreshAndBypass(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		const path = "/me/weekly-summary"
		n.get(path, ann).is("MISS").says(`"commits":12`)
		u.change(func(g *standIn) { g.pushes["ann"]++ })
		n.get(path, ann, "X-Cache-Bypass: 1").is("BYPASS").says(`"commits":13`).has("Cache-Control: private, no-store")
		n.get(path, ann).is("HIT").says(`"commits":12`)

		n.get(path+"?refresh=1", ann).is("MISS").says(`"commits":13`).has("Cache-Control: private, no-store")
		n.get(path, ann).is("HIT").says(`"commits":13`)
		n.get(path+"?refresh=1", ann).is("HIT") // too soon
		n.wantCalls(u, 3)

		synctest.Sleep(11 * time.Second)
		u.fail("/graphql", 500)
		n.get(path+"?refresh=1", ann).status(502)
		n.get(path, ann).is("HIT").says(`"commits":13`)
	})
}

func TestCacheControl(t *testing.T) {
	alone(t, func(n *node, _ *upstream) {
		n.get("/me/streak", ann).has("Cache-Control: private, max-age=60", "Vary: X-Cache-Bypass, Authorization, Cookie")
		n.get("/leaderboard", "").has("Cache-Control: public, max-age=3600", "Vary: ")
	})
}

func TestOneNodeWithNothingConfigured(t *testing.T) {
	alone(t, func(n *node, u *upstream) {
		pushClearsOneUser(u, n, n)
		leaderboardIsRebuilt(u, n, n)
		n.rebuildWith("rebuild-token").status(429)
		synctest.Sleep(11 * time.Second)
		u.fail("/users/bob", 403)
		n.rebuildWith("rebuild-token").status(502)
		n.get("/leaderboard", "").is("HIT").says(`"bob"`)

		synctest.Sleep(11 * time.Second)
		u.fail("/users/bob", 404)
		n.rebuildWith("rebuild-token").status(200).says(`[{"login":"cy","pushes":9},{"login":"ann","pushes":3}]`)
	})
}

func TestRoutesWithoutASecretDoNotExist(t *testing.T) {
	n := start(t, config{api: standInAPI}, &upstream{standIn: newStandIn()})
	n.rebuildWith("").status(404)
	n.deliverPush("", 1).status(404)
	n.get("/leaderboard", "").status(200).says("[]")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, c := range map[string]config{
		"-github":     {api: "api.github.com"},
		"devmetrics":  {api: standInAPI, store: "memcached://:hunter2@127.0.0.1"},
		"leaderboard": {api: standInAPI, postgres: "password=hunter2"},
	} {
		if _, err := newServer(t.Context(), c, newStandIn()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v, want one that names %s and no password", err, want)
		}
	}
}

// pushClearsOneUser fills both nodes' memory, and delivers the push to the first.
func pushClearsOneUser(u *upstream, a, b *node) {
	for name := range metrics {
		for _, token := range []string{ann, "ann-public-token", bob} {
			a.get("/me/"+name, token).is("MISS")
			b.get("/me/"+name, token).is("HIT")
		}
	}
	a.wantCalls(u, 15)
	u.change(func(g *standIn) { g.pushes["ann"]++ })
	a.deliverPush("wrong", 1).status(401)
	b.get("/me/weekly-summary", ann).is("HIT").says(`"commits":12`)

	a.deliverPush("hook-secret", 1).status(200)
	for name := range metrics {
		b.get("/me/"+name, ann).is("MISS")
		a.get("/me/"+name, ann).is("HIT")
		b.get("/me/"+name, "ann-public-token").is("MISS")
		b.get("/me/"+name, bob).is("HIT")
	}
	a.get("/me/weekly-summary", ann).says(`"commits":13`)
}

func leaderboardIsRebuilt(u *upstream, a, b *node) {
	const before, after = `[{"login":"bob","pushes":5},`, `[{"login":"cy","pushes":9},`
	a.get("/leaderboard", "").is("MISS").says(before)
	u.change(func(g *standIn) { g.pushes["cy"] = 9 })
	for _, token := range []string{"", "wrong", ann} {
		a.rebuildWith(token).status(401)
	}
	b.get("/leaderboard?refresh=1", "", "X-Cache-Bypass: 1").is("HIT").says(before)
	a.rebuildWith("rebuild-token").status(200).says(after)
	b.get("/leaderboard", "").is("HIT").says(after)
}
