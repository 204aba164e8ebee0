//go:build linux

package main

import (
	"crypto/sha256"
	"testing"
)

// Were two answers alike, a cache could give a user another's and not be found out.
func TestEveryAnswerHasItsOwnBody(t *testing.T) {
	for _, sc := range allScenarios(minBudget) {
		if sc.visit == nil {
			continue
		}
		bodies := map[[sha256.Size]byte]bool{}
		for _, r := range sc.requests() {
			bodies[sha256.Sum256(r.resource.body())] = true
		}
		want := sc.urls
		if layouts[sc.family.kind].cart {
			want *= 2 // A page's two visitors each have a cart.
		}
		if len(bodies) != want {
			t.Errorf("%s has %d different bodies, want %d", sc.name, len(bodies), want)
		}
	}
}
