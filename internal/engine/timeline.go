package engine

import (
	"sort"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
)

// A timeline says which of this process's marks came before a time. It places
// the entries that other processes wrote, whose stamps mean nothing here.
type timeline struct {
	mu     sync.Mutex
	points []point
}

// Every mark up to a point's position had been made by its time.
type point struct {
	time     time.Time
	position ledger.Position
}

const (
	maxPoints = 1024
	// clockSkew is how far ahead another process's clock may be.
	clockSkew = time.Second
)

func (t *timeline) record(position ledger.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.points) == maxPoints {
		// Forgetting points gives earlier positions, which costs a load and is never wrong.
		for i := range maxPoints / 2 {
			t.points[i] = t.points[2*i+1]
		}
		t.points = t.points[:maxPoints/2]
	}
	// At most one point per interval is permanent, so that a flood of marks does not thin out the past.
	now := time.Now()
	if n := len(t.points); n >= 2 && now.Sub(t.points[n-2].time) < clockSkew/4 {
		t.points = t.points[:n-1]
	}
	t.points = append(t.points, point{now, position})
}

// positionAt returns a position below every mark made since another process's clock showed began.
func (t *timeline) positionAt(began time.Time) ledger.Position {
	began = began.Add(-clockSkew)
	t.mu.Lock()
	defer t.mu.Unlock()
	after := sort.Search(len(t.points), func(i int) bool { return !t.points[i].time.Before(began) })
	if after == 0 {
		return 0
	}
	return t.points[after-1].position
}
