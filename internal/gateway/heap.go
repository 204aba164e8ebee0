package gateway

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// FitHeap keeps the process near its memory budget until ctx is done. By default
// Go lets the heap grow to twice what is live, which for a full cache is twice the budget.
//
// It leaves the collector alone if the operator has set GOMEMLIMIT or GOGC.
func FitHeap(ctx context.Context, budget Size) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	// While the cache is nearly empty, the limit is far away and collecting less often is free.
	debug.SetGCPercent(400)
	target := int64(budget)*135/100 + 16<<20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for tick := time.Tick(time.Second); ; {
		// Connections are outside the budget. If there are enough of them to pass the
		// target, a fixed limit would have the collector run without pause.
		metrics.Read(live)
		debug.SetMemoryLimit(max(target, int64(live[0].Value.Uint64()+live[1].Value.Uint64())*5/4))
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
