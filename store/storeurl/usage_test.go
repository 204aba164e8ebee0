package storeurl_test

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/storeurl"
)

func TestUsageFollowsWhatIsStored(t *testing.T) {
	for kind, url := range map[string]func(*testing.T) string{
		"redis":    func(t *testing.T) string { return testserver.StartRedis(t, "--maxmemory", "64mb").URL },
		"postgres": func(t *testing.T) string { return testserver.StartPostgres(t).Database(t) },
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "cache") },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, err := storeurl.Open(t.Context(), url(t))
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			const entries, size = 20, 100_000
			for i := range entries {
				value := make([]byte, size)
				_, _ = rand.Read(value)
				if err := s.Set(t.Context(), strconv.Itoa(i), value, time.Hour); err != nil {
					t.Fatal(err)
				}
			}
			testserver.Await(t, "the usage", func() error { // Postgres publishes its counts later
				usage, err := s.(store.Measurer).Usage(t.Context())
				if err != nil || usage.Entries < 1 || usage.Entries > entries || usage.Bytes < entries*size || (usage.MaxBytes > usage.Bytes) != (kind != "postgres") {
					return fmt.Errorf("%+v: %w", usage, err)
				}
				return nil
			})
		})
	}
}
