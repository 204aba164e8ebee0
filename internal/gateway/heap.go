package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// The heap may be this much of the budget, plus heapBase: the rest is garbage between collections.
	heapPercent = 135
	heapBase    = 16 << 20
	// The heap may be this much of a container, which also pays for the program's text and the kernel's buffers.
	containerPercent = 90

	// unlimited is beyond any Size, and small enough to add to.
	unlimited Size = math.MaxInt64 / 2
)

// cgroupLimit is replaced by tests.
var cgroupLimit memlimit.Provider = memlimit.FromCgroup

// containerSize returns the memory that the process's cgroup allows, or the last known size if that cannot be read.
func containerSize(last Size) Size {
	limit, err := cgroupLimit()
	switch {
	case errors.Is(err, memlimit.ErrNoLimit):
		return unlimited
	case err != nil:
		return last
	}
	return Size(min(limit, uint64(unlimited)))
}

func heapIn(container Size) Size { return container / 100 * containerPercent }
func heapFor(budget Size) Size   { return budget/100*heapPercent + heapBase }

// budgetIn returns the largest budget whose heap fits, in whole MiB, and never less than a gateway needs.
func budgetIn(container Size) Size {
	return max(1, (heapIn(container)-heapBase)/heapPercent*100>>20) << 20
}

// lowerDefaultMemory makes the budget fit the container, unless the operator has chosen it.
func (c *Config) lowerDefaultMemory() {
	if !c.choosesMemory() {
		c.Memory = min(c.Memory, budgetIn(containerSize(unlimited)))
	}
}

func (c *Config) choosesMemory() bool {
	if place := c.file.places["memory"]; place != nil && !place.Failed() {
		text, _ := place.Text()
		return text != ""
	}
	return c.file.flagOrVariable["memory"]
}

// checkContainer refuses a budget that would have the process killed once the cache is full.
// It is no part of Check, since a file is often checked on another machine than it runs on.
func (c *Config) checkContainer(log *slog.Logger) error {
	container := containerSize(unlimited)
	switch most := budgetIn(container); {
	case c.Memory > most:
		return fmt.Errorf("--memory is %v, but the container is limited to %v, which has room for %dMiB; lower it, or raise the limit to %dMiB",
			c.Memory, container, most>>20, heapFor(c.Memory+1<<20)/containerPercent*100>>20+1)
	case c.Memory == most && !c.choosesMemory():
		log.Info("the default memory budget was lowered to fit the container", "memory", most.String(), "container", container.String())
	}
	return nil
}

// FitHeap keeps the process near its memory budget, and inside its container, until ctx is done. By default
// Go lets the heap grow to twice what is live, which for a full cache is twice the budget.
//
// If the operator has set GOMEMLIMIT or GOGC, it only keeps the limit inside the container.
func FitHeap(ctx context.Context, budget Size) {
	operators := Size(debug.SetMemoryLimit(-1))
	wanted := func() Size { return operators }
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		// While the cache is nearly empty, the limit is far away and collecting less often is free.
		debug.SetGCPercent(400)
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		wanted = func() Size {
			// Connections are outside the budget. If there are enough of them to pass the
			// target, a fixed limit would have the collector run without pause.
			metrics.Read(live)
			return max(heapFor(budget), Size(live[0].Value.Uint64()+live[1].Value.Uint64())*5/4)
		}
	}
	container := containerSize(unlimited)
	for tick, resize := time.Tick(time.Second), time.Tick(30*time.Second); ; {
		debug.SetMemoryLimit(int64(min(wanted(), heapIn(container))))
		select {
		case <-ctx.Done():
			return
		case <-resize:
			container = containerSize(container)
		case <-tick:
		}
	}
}
