package main

import (
	"testing"

	"github.com/larder-cache/larder/outbox"
)

func TestOutboxSQLIsPrintedAlone(t *testing.T) {
	if stdout, stderr, status := run(t, "outbox sql"); status != 0 || stderr != "" || stdout != outbox.SQL() {
		t.Errorf("status %d, %.80q, %q", status, stdout, stderr)
	}
}
