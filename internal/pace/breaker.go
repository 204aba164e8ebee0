package pace

import "time"

// A breaker spares an origin that keeps failing. It is each node's own, since the fault may be the node's too.
type breaker struct {
	// failures counts those in a row, and pause is the time between probes.
	failures  int
	pause     time.Duration
	nextProbe instant
	// nextRead is the next probe by a read with nothing to serve.
	nextRead instant
}

const (
	// The calls that have a stale value to fall back on stop first. Reads without
	// one go on longer, and try more often, since a few bad keys can look like an outage.
	spareAfter = 5
	stopAfter  = 20
	maxPause   = 30 * time.Second
)

func (b *breaker) allows(call *Call, at instant) bool {
	switch priority := call.Priority; {
	case priority == Write || b.failures < spareAfter:
		return true
	case priority == Read && (b.failures < stopAfter || call.Identify != nil):
		return true // a visitor could bring any number of failures about
	case priority == Read && at >= b.nextRead:
		b.nextRead = at + probeEvery
		return true
	case priority > Read && at >= b.nextProbe:
		b.pause = min(2*b.pause, maxPause)
		b.nextProbe = at + b.pause
		return true
	default:
		return false
	}
}

func (b *breaker) fail(at instant) {
	switch b.failures++; b.failures {
	case spareAfter:
		b.pause, b.nextProbe = probeEvery, at+probeEvery
	case stopAfter:
		b.nextRead = at + probeEvery
	}
}
