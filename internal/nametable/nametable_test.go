package nametable_test

import (
	"fmt"
	"testing"

	"github.com/larder-cache/larder/internal/nametable"
)

func TestTableAgreesWithItsMap(t *testing.T) {
	// All of one length and with the same ends, so that most of them collide.
	name := func(i int) string { return fmt.Sprintf("X-%03d-Y", i) }
	values := map[string]int{}
	for i := range 255 {
		values[name(2*i)] = i + 1
	}
	table := nametable.New(values)
	for i := range 600 {
		if got := table.Get(name(i)); got != values[name(i)] {
			t.Errorf("%s has %d, want %d", name(i), got, values[name(i)])
		}
	}
	if table.Get("") != 0 {
		t.Error("the empty name has a value")
	}
}
