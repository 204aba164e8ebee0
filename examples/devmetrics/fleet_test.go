package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/upstashfront"
)

func TestTwoNodesOnRedisAndPostgres(t *testing.T) {
	redis, c, u := testserver.StartRedis(t), usual, &upstream{standIn: newStandIn()}
	c.store, c.postgres = redis.URL, testserver.StartPostgres(t).Database(t)
	a, b := start(t, c, u), start(t, c, u)
	pushClearsOneUser(u, a, b)
	leaderboardIsRebuilt(u, a, b)

	a.close()
	b.close()
	keys := fmt.Sprint(redis.Do("KEYS", "*"))
	if !strings.Contains(keys, "devmetrics:streak:") || strings.Contains(keys, "-token") || strings.Contains(keys, "leaderboard") {
		t.Fatalf("Redis should have metrics, and no token or leaderboard; it has %s", keys)
	}
	redis.Do("FLUSHALL")
	u.fail("/", 500)
	start(t, c, u).get("/leaderboard", "").is("HIT").says(`[{"login":"cy","pushes":9},`)
}

func TestTwoNodesOnUpstash(t *testing.T) {
	url, token := upstashfront.Start(t, testserver.StartRedis(t).Addr)
	t.Setenv("UPSTASH_REDIS_REST_URL", url)
	t.Setenv("UPSTASH_REDIS_REST_TOKEN", token)
	c, u := usual, &upstream{standIn: newStandIn()}
	c.store = "upstash://"
	a, b := start(t, c, u), start(t, c, u)
	pushClearsOneUser(u, a, b)
	leaderboardIsRebuilt(u, a, b) // without Postgres, it is in that store too
}
