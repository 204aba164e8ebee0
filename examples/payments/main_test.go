package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node is the URL of a running program.
type node string

func start(t *testing.T, s settings) node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- run(t.Context(), listener, s) }()
	t.Cleanup(func() { must(t, <-done) })
	t.Cleanup(http.DefaultClient.CloseIdleConnections)
	n := node("http://" + listener.Addr().String())
	n.call(t, 0, "GET /", "").is(404, "BYPASS") // answered once it has warmed
	return n
}

type answer struct {
	*http.Response
	t    *testing.T
	body string
}

// call makes a request such as "GET /stats", and checks that its response has X-Cache.
func (n node) call(t *testing.T, user int, request, body string) answer {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, string(n)+path, strings.NewReader(body))
	must(t, err)
	if user > 0 {
		r.Header.Set("Authorization", fmt.Sprint("Bearer user-", user))
	}
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	if !slices.Contains([]string{"HIT", "MISS", "STALE", "BYPASS"}, response.Header.Get("X-Cache")) {
		t.Fatalf("%s has the header %v", request, response.Header)
	}
	return answer{response, t, string(text)}
}

// is checks the status, X-Cache unless that is empty, and parts of the body.
func (a answer) is(status int, xCache string, parts ...string) answer {
	a.t.Helper()
	ok := a.StatusCode == status && (xCache == "" || a.Header.Get("X-Cache") == xCache)
	if !ok || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(a.body, part) }) {
		a.t.Fatalf("%s: %s, %s, %s; want %d, %s, %q", a.Request.URL.Path, a.Status, a.Header.Get("X-Cache"), a.body, status, xCache, parts)
	}
	return a
}

func (a answer) as[T any]() (value T) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.body), &value))
	return value
}

const order = `{"provider": "card", "cents": 1250}`

// A fleet is two nodes on one Redis and one database. b reloads expired totals at once, so that tests need not wait.
type fleet struct {
	a, b  node
	redis *testserver.Redis
	conn  *pgx.Conn
}

func TestPayments(t *testing.T) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	database := testserver.StartPostgres(t).Database(t)
	conn, err := pgx.Connect(t.Context(), database)
	must(t, err)
	defer conn.Close(context.Background())

	f := fleet{redis: testserver.StartRedis(t), conn: conn}
	s := settings{database: database, store: f.redis.URL, storeTimeout: 20 * time.Second}
	f.a = start(t, s)
	t.Run("warming", f.testWarming)
	t.Run("lifetimes", f.testLifetimes)

	soon := busy(time.Hour)
	soon.MinAge = time.Millisecond
	s.policies = map[string]larder.Policy{"provider-stats": soon, "global-stats": soon}
	f.b = start(t, s)
	t.Run("a rollback or another refusal invalidates nothing", f.testRefusals)
	t.Run("a write reaches only its tags", f.testAffectedTags)
	t.Run("users read their own writes", f.testOwnWrites)
	t.Run("invalidation follows the commit", f.testAfterCommit)

	t.Run("statistics that a write has invalidated are warmed again", func(t *testing.T) {
		const user = 77
		warming := s
		warming.rewarm = 10 * time.Millisecond
		n := start(t, warming)
		// A read would load them itself, so each try begins with a write.
		testserver.Await(t, "a hit after a write", func() error {
			n.call(t, user, "POST /transactions", order).is(201, "BYPASS")
			time.Sleep(20 * warming.rewarm)
			if status := n.call(t, user, "GET /stats/me", "").Header.Get("X-Cache"); status != "HIT" {
				return errors.New(status)
			}
			return nil
		})
	})
	t.Run("the database is the default store", func(t *testing.T) {
		f.exec(t, "TRUNCATE payments.transactions") // little to warm
		start(t, settings{database: database, storeTimeout: s.storeTimeout}).call(t, 1, "GET /stats", "").is(200, "HIT", `"count":0,`)
		f.exec(t, "SELECT FROM larder.ledgers")
	})
}

func (f *fleet) exec(t *testing.T, sql string) {
	t.Helper()
	_, err := f.conn.Exec(t.Context(), sql)
	must(t, err)
}

func (f *fleet) testWarming(t *testing.T) {
	a := f.a
	a.call(t, 1, "GET /transactions", "").is(200, "MISS", `"user":1,`)
	// What is answered from here on cannot have come from the table.
	f.exec(t, "ALTER TABLE payments.transactions RENAME TO gone")
	defer f.exec(t, "ALTER TABLE payments.gone RENAME TO transactions")
	a.call(t, 1, "GET /transactions", "").is(200, "HIT", `"user":1,`)
	a.call(t, 500, "GET /stats/me", "").is(200, "HIT", `"count":10,`)
	a.call(t, 1, "GET /stats/providers/voucher", "").is(200, "HIT", `"count":1000,`)
	a.call(t, 1, "GET /stats", "").is(200, "HIT", `"count":5000,`)
	a.call(t, 9, "GET /transactions", "").is(503, "MISS", "the database failed")
}

// Redis keeps a value for its MaxAge and its stale window.
func (f *fleet) testLifetimes(t *testing.T) {
	const minutesLeft = `local longest = 0
		for _, key in ipairs(redis.call('KEYS', ARGV[1])) do longest = math.max(longest, redis.call('TTL', key)) end
		return tostring(math.ceil(longest / 60))`
	for query, minutes := range map[string]string{"history": "5", "user-stats": "10", "provider-stats": "11", "global-stats": "16"} {
		testserver.Await(t, query+" in the store", func() error {
			got, err := f.redis.Try("EVAL", minutesLeft, "0", "*payments:"+query+":v1:*")
			if err == nil && fmt.Sprint(got) != minutes {
				err = fmt.Errorf("it is kept for %v minutes, want %s", got, minutes)
			}
			return err
		})
	}
}

func (f *fleet) testOwnWrites(t *testing.T) {
	nodes := [2]node{f.a, f.b}
	var users sync.WaitGroup
	for user := 1; user <= 3; user++ {
		users.Go(func() {
			t.Run(fmt.Sprint("user ", user), func(t *testing.T) {
				var written Transaction
				stats := nodes[0].call(t, user, "GET /stats/me", "").as[Stats]()
				for step := range 6 {
					writer, reader, patch := nodes[step%2], nodes[1-step%2], fmt.Sprint("PATCH /transactions/", written.ID)
					switch step % 3 {
					case 0:
						written = writer.call(t, user, "POST /transactions", order).is(201, "BYPASS").as[Transaction]()
						stats.Count++
					case 1:
						written = writer.call(t, user, patch, `{"metadata": {"note": "rent"}}`).is(200, "BYPASS", "rent", "pending").as[Transaction]()
					case 2:
						written = writer.call(t, user, patch, `{"status": "completed"}`).is(200, "BYPASS", "rent", "completed").as[Transaction]()
						stats.Completed, stats.CompletedCents = stats.Completed+1, stats.CompletedCents+1250
					}
					for _, n := range []node{reader, writer} { // both then hold what the next write must drop
						newest := n.call(t, user, "GET /transactions", "").as[[]Transaction]()[0]
						if newest.ID != written.ID || newest.Status != written.Status || !maps.Equal(newest.Metadata, written.Metadata) {
							t.Fatalf("wrote %+v, and read %+v", written, newest)
						}
						if got := n.call(t, user, "GET /stats/me", "").as[Stats](); got != stats {
							t.Fatalf("the statistics are %+v, want %+v", got, stats)
						}
					}
				}
			})
		})
	}
	users.Wait()
}

// reads are user 1's and user 2's, and those of the totals that user 1 changes by card, and of one more.
var reads = []struct {
	user                int
	request, afterWrite string
}{
	{1, "GET /transactions", "MISS"}, {1, "GET /transactions?page=2", "MISS"}, {1, "GET /stats/me", "MISS"},
	{2, "GET /transactions", "HIT"}, {2, "GET /stats/me", "HIT"},
	{2, "GET /stats/providers/card", "STALE"}, {2, "GET /stats/providers/bank", "HIT"}, {2, "GET /stats", "STALE"},
}

func (n node) readAll(t *testing.T) {
	for _, r := range reads {
		n.call(t, r.user, r.request, "").is(200, "")
	}
}

func (f *fleet) testAffectedTags(t *testing.T) {
	created := int64(0)
	// Transaction 1 is user 1's, by card.
	for _, write := range [][2]string{
		{"PATCH /transactions/1", `{"status": "pending"}`}, {"PATCH /transactions/1", `{"metadata": {"a": "b"}}`}, {"POST /transactions", order},
	} {
		f.b.readAll(t)
		if f.a.call(t, 1, write[0], write[1]).StatusCode == http.StatusCreated {
			created++
		}
		for _, r := range reads {
			got := f.b.call(t, r.user, r.request, "").is(200, r.afterWrite)
			if status := got.Header.Get("Cache-Status"); r.afterWrite == "STALE" && !strings.Contains(status, "detail=expired") {
				t.Errorf("%s is stale, and says %q", r.request, status)
			}
		}
		for request, count := range map[string]int64{"GET /stats": 5000 + created, "GET /stats/providers/card": 1000 + created} {
			testserver.Await(t, request+" to catch up", func() error {
				got := f.b.call(t, 2, request, "")
				if got.Header.Get("X-Cache") == "STALE" {
					return errors.New("it is still stale")
				}
				got.is(200, "HIT", fmt.Sprintf(`"count":%d,`, count))
				return nil
			})
		}
	}
}

func (f *fleet) testRefusals(t *testing.T) {
	a := f.a
	a.readAll(t)
	// The row is inserted before the limit is checked.
	a.call(t, 1, "POST /transactions", `{"provider": "card", "cents": 999999999}`).is(402, "BYPASS", "over your limit")
	a.call(t, 1, "POST /transactions", `{"provider": "cash", "cents": 1}`).is(422, "BYPASS", "no such provider")
	a.call(t, 1, "POST /transactions", `{"provider": "card"}`).is(422, "BYPASS", "cents must be positive")
	a.call(t, 1, "POST /transactions", `{"euros": 1}`).is(400, "BYPASS", "euros")
	a.call(t, 1, "PATCH /transactions/1", `{"status": "lost"}`).is(422, "BYPASS", "status must be")
	a.call(t, 1, "PATCH /transactions/1", `{"metadata": {"a": "\u0000"}}`).is(422, "BYPASS")
	a.call(t, 2, "PATCH /transactions/1", `{"status": "pending"}`).is(404, "BYPASS") // user 1's
	a.call(t, 0, "GET /transactions", "").is(401, "BYPASS")
	a.call(t, 1, "GET /transactions?page=0", "").is(400, "BYPASS", "page must be")
	a.call(t, 1, "GET /stats/providers/cash", "").is(404, "MISS")
	a.call(t, 1, "DELETE /stats", "").is(405, "BYPASS")

	for _, r := range reads {
		a.call(t, r.user, r.request, "").is(200, "HIT")
	}
	var rows int
	must(t, f.conn.QueryRow(t.Context(), "SELECT count(*) FROM payments.transactions").Scan(&rows))
	if rows != 5000 {
		t.Errorf("there are %d transactions", rows)
	}
}

func (f *fleet) testAfterCommit(t *testing.T) {
	a, b, conn := f.a, f.b, f.conn
	// A deferred trigger holds the commit until the lock is given up.
	f.exec(t, `SELECT pg_advisory_lock(1);
		CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON payments.transactions INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`)
	var writing sync.WaitGroup
	writing.Go(func() {
		t.Run("the write", func(t *testing.T) { a.call(t, 7, "POST /transactions", order).is(201, "BYPASS") })
	})
	testserver.Await(t, "the commit", func() error {
		return conn.QueryRow(t.Context(), "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'").Scan()
	})
	b.call(t, 7, "GET /stats/me", "").is(200, "HIT", `"count":10,`)
	f.exec(t, "SELECT pg_advisory_unlock(1)")
	writing.Wait()
	b.call(t, 7, "GET /stats/me", "").is(200, "MISS", `"count":11,`)
}

func TestItNeedsADatabase(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if err := run(t.Context(), listener, settings{}); err == nil || !strings.Contains(err.Error(), "give -database") {
		t.Errorf("the error is %v", err)
	}
}
