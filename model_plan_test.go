package larder_test

import (
	"time"

	"pgregory.net/rapid"
)

// A modelPlan is one random run: what the application does, and how the origin behaves.
type modelPlan struct {
	Steps []modelStep
	// Loads is used round and round, one for each call of a loader.
	Loads []modelLoad
	// StoreDelay is negative if there is no store.
	StoreDelay time.Duration
	MaxEntries int
	// Fleet gives the plan modelNodes caches on a shared store, the last of them leaseless.
	Fleet bool
	// Faults are what happens to that store, beside the steps.
	Faults []modelFault
}

// A modelFault changes one node's link, or loses the ledger.
type modelFault struct {
	After      time.Duration
	Node       int
	Link       fault
	LoseLedger bool
}

// A modelStep is one call, made on a goroutine of its own.
type modelStep struct {
	// After is the time since the step before. Steps at one instant race.
	After  time.Duration
	Node   int
	Action string
	Query  string
	Key    int
	User   string
	// Patience is the caller's timeout, if it is positive.
	Patience time.Duration
}

// A modelLoad reads the origin between two delays.
type modelLoad struct {
	Before, After time.Duration
	Fault         string
	// Leak makes the shared query "page" read the data of whichever user caused its load.
	Leak bool
}

const (
	modelKeys  = 2
	modelNodes = 3
)

// modelOneOf draws from a list in which the likelier choices are repeated.
func modelOneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawModelPlan(t *rapid.T) modelPlan {
	const ms = time.Millisecond
	step := rapid.Custom(func(t *rapid.T) modelStep {
		return modelStep{
			After: modelOneOf(t, "after", 0, 0, ms, ms, 10*ms, 40*ms, 150*ms, 600*ms),
			Action: modelOneOf(t, "action", "get", "get", "invalidate", "get", "expire", "get", "set", "get", "delete", "get", "many",
				"get", "refresh", "get", "peek", "invalidate", "bypass", "clear", "forget user", "flush"),
			Query:    modelOneOf(t, "query", "item", "page", "cart", "page", "basket"),
			Key:      rapid.IntRange(0, modelKeys-1).Draw(t, "key"),
			User:     modelOneOf(t, "user", "ann", "bob"),
			Patience: modelOneOf(t, "patience", 0, 0, 0, 5*ms, 50*ms),
		}
	})
	load := rapid.Custom(func(t *rapid.T) modelLoad {
		return modelLoad{
			Before: modelOneOf(t, "before", 0, 0, 5*ms, 30*ms),
			After:  modelOneOf(t, "after", 20*ms, 0, 5*ms, 80*ms, 20*ms, 300*ms, 2*modelLoadTimeout),
			Fault:  modelOneOf(t, "fault", "", "", "", "", "error", "", "error", "not found", "denied", "panic", "not modified"),
			Leak:   modelOneOf(t, "leak", false, false, true),
		}
	})
	return modelPlan{
		Steps:      rapid.SliceOfN(step, 20, 80).Draw(t, "steps"),
		Loads:      rapid.SliceOfN(load, 1, 12).Draw(t, "loads"),
		StoreDelay: modelOneOf(t, "store", -1, -1, 0, 3*ms),
		MaxEntries: modelOneOf(t, "entries", 0, 0, 3),
	}
}

func drawFleetPlan(t *rapid.T) modelPlan {
	plan := drawModelPlan(t)
	plan.Fleet, plan.StoreDelay = true, -1
	for i := range plan.Steps {
		plan.Steps[i].Node = rapid.IntRange(0, modelNodes-1).Draw(t, "node")
	}
	if rapid.Bool().Draw(t, "faulty") {
		plan.Faults = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) modelFault {
			return modelFault{
				After:      modelOneOf(t, "after", 0, 3*time.Millisecond, 100*time.Millisecond, 700*time.Millisecond, 2500*time.Millisecond),
				Node:       rapid.IntRange(0, modelNodes-1).Draw(t, "node"),
				Link:       modelOneOf(t, "link", healthy, frozen, healthy, deaf, refused, silent),
				LoseLedger: modelOneOf(t, "lose", false, false, false, true),
			}
		}), 1, 12).Draw(t, "faults")
	}
	return plan
}
