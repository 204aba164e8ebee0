package outbox

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/ledger"
)

// schemaVersion must rise with any change to the objects that the files in sql create, or existing databases will not get it.
const schemaVersion = 1

const channel = "larder_outbox"

var (
	//go:embed sql/setup.sql
	setupSQL string
	//go:embed sql/tables.sql
	tablesSQL string
	//go:embed sql/record.sql
	recordSQL string
	//go:embed sql/template.sql
	templateSQL string
	//go:embed sql/watch.sql
	watchSQL string
	//go:embed sql/drain.sql
	drainSQL string
)

// SQL returns the statement that creates the schema larder_outbox, for a migration.
// Running it again changes nothing. A Drainer runs it too.
func SQL() string {
	lock := func(purpose string) string {
		return strconv.FormatUint(uint64(ledger.Hash("larder outbox "+purpose))>>1, 10)
	}
	return strings.NewReplacer(
		"{version}", strconv.Itoa(schemaVersion),
		"{channel}", channel,
		"{setup_lock}", lock("setup"),
		"{ring_lock}", lock("ring"),
		"{turn_lock}", lock("turn"),
		// Longer than an invalidation waits for a node that has died.
		"{claim_period}", "interval '5 seconds'",
		// The most tags in a row, in a batch, and in one step of distributing. Each must hold twice the one before,
		// since a row's last tag may be a long one, which counts once more for every tag_bytes.
		"{tag_bytes}", "256",
		"{row_tags}", "1000",
		"{batch_tags}", "10000",
		"{step_tags}", "50000",
		// The most tags that a trigger records one by one.
		"{bulk_tags}", "10000",
		// A ledger keeps this many marks by default, so more would lose its older entries anyway.
		"{max_backlog}", "100000",
	).Replace(strings.Replace(setupSQL, "{objects}", tablesSQL+recordSQL+templateSQL+watchSQL+drainSQL, 1))
}
