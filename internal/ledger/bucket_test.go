package ledger

import (
	"math/rand/v2"
	"testing"
)

func TestBucketNeverHidesAMarkAndRulesOutOneNeighbour(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tags := []Tag{0, 1, 1 << 60, 2 << 60} // the first two have one fingerprint
	var b bucket
	latest := map[Tag]Position{}
	for position := Position(1); position < 500; position++ {
		marked := tags[random.IntN(len(tags))]
		b.add(marked, position)
		latest[marked] = position
		for _, tag := range tags {
			if latest[tag] > 0 && !b.mayHave(tag, latest[tag]-1) {
				t.Fatalf("at %d, the mark of %x at %d is hidden", position, tag, latest[tag])
			}
			if fingerprint(tag) != fingerprint(marked) && b.mayHave(tag, position-1) {
				t.Fatalf("at %d, the mark of %x is taken for one of %x", position, marked, tag)
			}
		}
	}
}
