package main

import (
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/store/storetest"
)

func TestDirKeepsTheContract(t *testing.T) {
	dir := Dir(t.TempDir())
	storetest.Run(t, func(*testing.T) Dir { return dir })
}

func TestSecondRunIsAHit(t *testing.T) {
	dir := Dir(t.TempDir())
	first, err := report(t.Context(), dir)
	if err != nil || first.Status != larder.Miss {
		t.Fatalf("the first run gave %s", first.Summary())
	}
	if second, _ := report(t.Context(), dir); second.Status != larder.Hit || second.Value != first.Value {
		t.Fatalf("the second run gave %q (%s), want a hit on %q", second.Value, second.Summary(), first.Value)
	}
}
