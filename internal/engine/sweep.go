package engine

import "time"

const (
	minSweepInterval = 10 * time.Second
	// sweepRest times the length of a sweep passes before the next, which holds
	// routine sweeping under one per cent of a core however large the cache is.
	sweepRest = 100
)

func (e *Engine) sweepUntilClosed() {
	timer := time.NewTimer(minSweepInterval)
	defer timer.Stop()
	for {
		select {
		case <-e.Closing():
			return
		case <-timer.C:
		case <-e.ledger.Turnover():
		}
		e.noteLogLevel()
		began := e.Now()
		e.sweep(began)
		timer.Reset(max(minSweepInterval, sweepRest*(e.Now()-began)))
	}
}

// sweep frees the entries that can no longer be served. It also brings the rest
// up to the ledger's position, so that trimming old marks does not cost them
// their validity. No read depends on it for a right answer.
func (e *Engine) sweep(now Instant) {
	e.scanForReloads() // while the invalid entries still have their recipes
	for entry := range e.memory.entries.Values() {
		if e.Closed() {
			return
		}
		switch {
		case entry.key.Space.Retired():
			e.Drop(entry)
		case !e.validate(entry):
			e.dropInvalid(entry)
		case entry.spent(now):
			e.NoteFate(entry.key, staleReason(entry.ownCause()))
			e.Drop(entry)
		}
	}
	e.memory.fit()
}
