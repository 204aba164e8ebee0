package sqlite_test

import (
	"testing"

	"github.com/larder-cache/larder/store/sqlite"
	"github.com/larder-cache/larder/store/storetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	storetest.Run(t, func(t *testing.T) *sqlite.Store { return open(t, path) })
}

func TestTrimming(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	storetest.RunTrimming(t, func(t *testing.T) *sqlite.Store { return open(t, path+"?max_marks=50") }, 50)
}
