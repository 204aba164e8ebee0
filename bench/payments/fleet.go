package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testserver"
)

// build builds in the parent module, so that the example has the dependency versions that users get.
func build(t testserver.T) string {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/larder-cache/larder").Output()
	if err != nil {
		t.Fatalf("finding the checkout (run from bench/): %v", err)
	}
	binary := filepath.Join(tempDir(t), "payments")
	cmd := exec.Command("go", "build", "-o", binary, "./examples/payments")
	cmd.Dir, cmd.Stderr = string(bytes.TrimSpace(root)), os.Stderr
	check(t, cmd.Run())
	return binary
}

func tempDir(t testserver.T) string {
	dir, err := os.MkdirTemp("", "larder-payments-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// policies are those of the example's cache.go, shortened as the workload's time is.
func policies(speed float64) map[string]larder.Policy {
	scaled := func(d time.Duration) time.Duration { return time.Duration(float64(d) / speed) }
	busy := func(maxAge time.Duration) larder.Policy {
		if *exact { // with no stale window, to expire is to invalidate
			return larder.Policy{MaxAge: scaled(maxAge)}
		}
		return larder.Policy{MaxAge: scaled(maxAge), MinAge: scaled(30 * time.Second), StaleWhileRevalidate: scaled(time.Minute)}
	}
	return map[string]larder.Policy{
		history: {MaxAge: scaled(5 * time.Minute)}, userStats: {MaxAge: scaled(10 * time.Minute)},
		providerStats: busy(10 * time.Minute), globalStats: busy(15 * time.Minute),
	}
}

func noCache() map[string]larder.Policy {
	return map[string]larder.Policy{history: larder.NoStore, userStats: larder.NoStore, providerStats: larder.NoStore, globalStats: larder.NoStore}
}

// startNode returns a node's URL once it has warmed its cache.
func startNode(t testserver.T, binary, database, store string, policies map[string]larder.Policy, rewarm time.Duration) string {
	table, err := json.Marshal(policies)
	check(t, err)
	output, err := os.Create(filepath.Join(tempDir(t), "log"))
	check(t, err)
	defer output.Close()
	addr := "127.0.0.1:" + testserver.Port(t)
	cmd := exec.Command(binary, "-listen", addr, "-database", database, "-store", store, "-policies", string(table), "-rewarm", rewarm.String())
	cmd.Stderr = output
	process := testserver.StartProcess(t, cmd)
	testserver.Await(t, "a node", func() error {
		if process.Exited() {
			logged, _ := os.ReadFile(output.Name()) // The exit is the error, with or without a log.
			t.Fatalf("a node exited:\n%s", logged)
		}
		response, err := http.Head("http://" + addr)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return "http://" + addr
}

// countQueries asks Postgres how often it has run each of the example's reads, which are named in comments.
func countQueries(t testserver.T, database string) map[string]int {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	check(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, "CREATE EXTENSION pg_stat_statements")
	check(t, err)
	var counts map[string]int
	check(t, conn.QueryRow(ctx, `SELECT json_object_agg(name, calls) FROM (
		SELECT substring(query FROM '^SELECT /\* ([a-z-]+) \*/') AS name, sum(calls) AS calls FROM pg_stat_statements
		WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) GROUP BY 1) named
		WHERE name IS NOT NULL`).Scan(&counts))
	return counts
}
