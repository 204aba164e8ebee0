package larder_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/larder-cache/larder"
)

// TestModel runs random plans and checks each answer against promises 1 to 3.
// The plans are the same on every run, unless -rapid.seed chooses others.
// internal/mutants shows that it fails when the engine's checks are taken out.
func TestModel(t *testing.T) { checkModel(t, drawModelPlan) }

// TestFleetModel spreads the plans over three nodes, and breaks their links and their ledger.
func TestFleetModel(t *testing.T) { checkModel(t, drawFleetPlan) }

func checkModel(t *testing.T, draw func(*rapid.T) modelPlan) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if !given[name] {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}

	seen := map[larder.Status]int{}
	rapid.Check(t, func(t *rapid.T) {
		plan := draw(t)
		rapid.SyncTest(t, func(t *rapid.T) {
			w, err := newModelWorld(plan)
			if err == nil {
				err = w.run()
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, read := range w.history {
				seen[read.result.Status]++
				if err := errors.Join(w.checkGone(read), w.checkHonest(read), read.checkPrivate()); err != nil {
					t.Fatalf("%v\nstep %+v, ticks %d to %d\ngot %+v", err, read.modelStep, read.called, read.returned, read.result)
				}
			}
		})
	})
	for _, status := range []larder.Status{larder.Hit, larder.Miss, larder.Stale, larder.Fallback, larder.Bypass} {
		if seen[status] == 0 {
			t.Errorf("no plan led to the status %v", status)
		}
	}
}

// has reports whether the value, or any that it was built from, passes a test.
func (v modelValue) has(test func(modelValue) bool) bool {
	return test(v) || slices.ContainsFunc(v.Parts, func(part modelValue) bool { return part.has(test) })
}

func (e modelEvent) hasValue() bool { return e.result.Status != 0 && e.result.Err == nil }

// covers reports whether a step is an invalidation that names the value itself.
func (e modelEvent) covers(v modelValue) bool {
	sameKey := v.Query == e.Query && v.Key == e.Key
	switch e.Action {
	case "invalidate", "expire":
		return sameKey
	case "set", "delete":
		return sameKey && (v.User == "" || v.User == e.User)
	case "clear":
		return v.Query == e.Query
	case "forget user":
		return v.User == e.User
	}
	return e.Action == "flush"
}

// began returns the last tick at which the value's load, or its Set, may have begun.
func (w *modelWorld) began(v modelValue) int64 {
	for _, e := range w.history {
		if e.called == v.Began {
			return e.returned
		}
	}
	return v.Began
}

// checkGone is promise 1. It holds for every part of a value too.
func (w *modelWorld) checkGone(read modelEvent) error {
	if errors.Is(read.result.Cause, larder.ErrUnconfirmed) {
		if len(w.plan.Faults) == 0 {
			return errors.New("promise 1: an answer is unconfirmed, though nothing was wrong with the ledger")
		}
		return nil
	}
	for _, mark := range w.history {
		if !read.hasValue() || mark.returned > read.called || (mark.local && mark.Node != read.Node) {
			continue
		}
		named := func(v modelValue) bool { return !v.Fallback && mark.covers(v) }
		outdated := func(v modelValue) bool { return !v.Fallback && w.began(v) < mark.called && v.has(named) }
		switch {
		case !read.result.Value.has(outdated):
		case mark.Action != "expire":
			return fmt.Errorf("promise 1: the value outlived %+v at tick %d", mark.modelStep, mark.called)
		case read.result.Status != larder.Stale && read.result.Status != larder.Fallback && !w.mayBeConfirmed(read.result.Value):
			return fmt.Errorf("promise 2: the value is not marked stale after %+v at tick %d", mark.modelStep, mark.called)
		}
	}
	return nil
}

// mayBeConfirmed reports whether "not modified" may have renewed a part without changing what it says of itself.
func (w *modelWorld) mayBeConfirmed(v modelValue) bool {
	return v.has(func(v modelValue) bool { return v.Query == "cart" }) &&
		slices.ContainsFunc(w.plan.Loads, func(l modelLoad) bool { return l.Fault == "not modified" })
}

// checkHonest is promise 2.
func (w *modelWorld) checkHonest(read modelEvent) error {
	if !read.hasValue() {
		return nil
	}
	r, policy := read.result, modelPolicies[read.Query]
	// The answer was chosen at some time during the call. A store rounds to microseconds.
	youngest, oldest := read.calledAt.Sub(r.Value.Done)-time.Microsecond, read.returnedAt.Sub(r.Value.Done)+time.Microsecond
	doubtful := r.Status == larder.Stale || r.Status == larder.Fallback
	// A value that is newer than the call can be stale only through its parts, and then has their age.
	inherited := doubtful && youngest < 0 && len(r.Value.Parts) > 0

	switch {
	case r.Value.Query != read.Query || r.Value.Key != read.Key:
		return errors.New("the value is another key's")
	case r.Value.has(func(v modelValue) bool { return v.Fallback }) != (r.Status == larder.Fallback):
		return errors.New("promise 2: a value rests on a fallback if and only if it says so")
	case doubtful != (r.Cause != nil):
		return errors.New("promise 2: a stale answer or a fallback has a cause, and no other has")
	case r.Status == larder.Fallback || inherited || w.mayBeConfirmed(r.Value):
	case r.Age < youngest || r.Age > oldest:
		return fmt.Errorf("promise 2: the age is really between %v and %v", youngest, oldest)
	case r.Status == larder.Hit && r.Age >= policy.MaxAge:
		return errors.New("promise 2: a hit is older than its MaxAge")
	case r.Status == larder.Stale && r.Age >= policy.MaxAge+max(policy.StaleWhileRevalidate, policy.StaleIfError):
		return errors.New("promise 2: a stale value is outside its windows")
	case errors.Is(r.Cause, larder.ErrAged) && read.Action != "peek" && r.Age >= policy.MaxAge+policy.StaleWhileRevalidate:
		return errors.New("promise 2: a value is outside StaleWhileRevalidate, and no load has failed")
	case (r.Status == larder.Miss || r.Status == larder.Bypass) && youngest > 0:
		return errors.New("promise 2: a miss was loaded before it was asked for")
	}
	return nil
}

// checkPrivate is promise 3, for values and for errors.
func (e modelEvent) checkPrivate() error {
	foreign := func(user string) bool { return user != "" && user != e.User }
	if e.result.Value.has(func(v modelValue) bool { return foreign(v.User) }) {
		return errors.New("promise 3: the value holds another user's data")
	}
	for _, err := range []error{e.result.Err, e.result.Cause} {
		// By its text, which is all that reaches another node.
		for _, user := range []string{"ann", "bob"} {
			if err != nil && foreign(user) && strings.Contains(err.Error(), fmt.Sprintf("for %q", user)) {
				return errors.New("promise 3: the error is another user's")
			}
		}
	}
	return nil
}
