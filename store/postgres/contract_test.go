package postgres_test

import (
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/postgres"
	"github.com/larder-cache/larder/store/storetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	// The strictest default, which the store must not depend on being otherwise.
	server := testserver.StartPostgres(t, "-c", "max_connections=300", "-c", "default_transaction_isolation=serializable")
	bouncer := testserver.StartBouncer(t, server, "max_client_conn = 500")

	for name, url := range map[string]string{"direct": server.Database(t), "pgbouncer": bouncer.URL(server.Database(t))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) *postgres.Store { return open(t, url) })
		})
	}
	t.Run("trimming", func(t *testing.T) {
		t.Parallel()
		url := with(server.Database(t), "max_marks=50")
		storetest.RunTrimming(t, func(t *testing.T) *postgres.Store { return open(t, url) }, 50)
	})
}
