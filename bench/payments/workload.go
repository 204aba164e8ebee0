package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// The workload, in its own time. examples/payments/README.md states it too.
const (
	users    = 500
	readRate = 50 // a second
	span     = 15 * time.Minute
)

// The endpoints, named as their queries are.
const (
	history       = "history"
	userStats     = "user-stats"
	providerStats = "provider-stats"
	globalStats   = "global-stats"
)

const historyShare = 0.5

var (
	endpoints = []string{history, userStats, providerStats, globalStats}
	mix       = newWeights(historyShare, 0.2, 0.15, 0.15)
	providers = []string{"card", "bank", "wallet", "mobile", "voucher"}
)

// The kinds of write.
const (
	creates = iota
	changesStatus
	changesMetadata
)

var writeMix = newWeights(0.45, 0.45, 0.1)

// A step is one read. If it writes, its user first does so on the other node.
type step struct {
	at                 time.Duration
	user, node         int
	endpoint, provider string
	writes             bool
	kind               int
}

// plan returns the same reads for every share of writes.
func plan(seed uint64, share float64) []step {
	random, byUser, byProvider := rand.New(rand.NewPCG(seed, 0)), zipf(users), zipf(len(providers))
	steps := make([]step, int(span.Seconds())*readRate)
	for i := range steps {
		s := &steps[i]
		s.at = time.Duration(i) * time.Second / readRate
		s.user, s.node = 1+byUser.draw(random), random.IntN(2)
		s.endpoint, s.provider, s.kind = endpoints[mix.draw(random)], providers[byProvider.draw(random)], writeMix.draw(random)
		// Whoever writes looks at their history next, which is the worst order for a cache.
		s.writes = random.Float64() < share/(1-share)/historyShare && s.endpoint == history
	}
	return steps
}

// weights are running totals.
type weights []float64

func newWeights(each ...float64) weights {
	for i := 1; i < len(each); i++ {
		each[i] += each[i-1]
	}
	return each
}

// zipf gives the nth of its items a weight of 1/n, which rand.Zipf cannot.
func zipf(items int) weights {
	each := make([]float64, items)
	for i := range each {
		each[i] = 1 / float64(i+1)
	}
	return newWeights(each...)
}

func (w weights) draw(random *rand.Rand) int {
	i, _ := slices.BinarySearch(w, random.Float64()*w[len(w)-1])
	return i
}
