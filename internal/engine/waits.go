package engine

import "sync"

// waits knows which loader calls wait for which loads. Batches can wait for one
// another even if no value depends on itself: each holds keys that the other reads.
type waits struct {
	mu    sync.Mutex
	edges map[*Trace]map[*Load]int
}

// add records that a call waits for a load. It refuses if the load waits for that call.
func (w *waits) add(call *Trace, load *Load) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reaches(load, call, map[*Trace]bool{}) {
		return false
	}
	if w.edges == nil {
		w.edges = map[*Trace]map[*Load]int{}
	}
	if w.edges[call] == nil {
		w.edges[call] = map[*Load]int{}
	}
	w.edges[call][load]++
	return true
}

func (w *waits) reaches(load *Load, target *Trace, visited map[*Trace]bool) bool {
	call := load.call.Load()
	if call == nil || visited[call] || load.Ended() {
		return false
	}
	visited[call] = true
	for next := range w.edges[call] {
		if w.reaches(next, target, visited) {
			return true
		}
	}
	return call == target
}

// delaysBatch reports whether a loader call for several keys waits for a load, directly or through others.
func (w *waits) delaysBatch(load *Load) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	var queue []*Trace
	visited := map[*Trace]bool{}
	for call := range w.edges {
		if len(call.jobs) > 1 {
			queue, visited[call] = append(queue, call), true
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for next := range w.edges[queue[0]] {
			if next == load {
				return true
			}
			if call := next.call.Load(); call != nil && !visited[call] {
				queue, visited[call] = append(queue, call), true
			}
		}
	}
	return false
}

func (w *waits) remove(call *Trace, load *Load) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.edges[call][load]--; w.edges[call][load] == 0 {
		delete(w.edges[call], load)
	}
	if len(w.edges[call]) == 0 {
		delete(w.edges, call)
	}
}
