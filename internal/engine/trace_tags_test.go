package engine

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestTraceKeepsEachTagOnceAndLeavesEntriesAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var trace Trace
		var want []string
		for range 8 {
			tags := make([]string, 0, 64) // with room that a careless append would write to
			for _, n := range random.Perm(60)[:random.IntN(1+random.IntN(60))] {
				tags = append(tags, strconv.Itoa(n))
			}
			whole := slices.Clone(tags[:cap(tags)])
			defer func() {
				if !slices.Equal(tags[:cap(tags)], whole) {
					t.Error("an entry's tags were written to")
				}
			}()
			if random.IntN(2) == 0 {
				trace.Rest(&Entry{Tags: tags})
			} else {
				trace.Tag(slices.Concat(tags, tags[:len(tags)/2])...)
			}
			for _, tag := range tags {
				if !slices.Contains(want, tag) {
					want = append(want, tag)
				}
			}
			if got := trace.Tags(); !slices.Equal(got, want) {
				t.Fatalf("the tags are %q, not %q", got, want)
			}
		}
	}
}
