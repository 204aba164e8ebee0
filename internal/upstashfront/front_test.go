package upstashfront_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/upstashfront"
)

func TestOfficialClient(t *testing.T) {
	// Looking at these files also keeps go test from reusing a result after they change.
	for _, file := range []string{"client.mjs", "node_modules/@upstash/redis/package.json"} {
		if _, err := os.Stat(file); err != nil {
			t.Fatalf("%v; run npm ci --prefix internal/upstashfront, as scripts/test does", err)
		}
	}
	url, token := upstashfront.Start(t, testserver.StartRedis(t).Addr)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "client.mjs")
	node.Env = append(os.Environ(), "UPSTASH_REDIS_REST_URL="+url, "UPSTASH_REDIS_REST_TOKEN="+token)
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
