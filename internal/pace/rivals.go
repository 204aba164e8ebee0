package pace

import (
	"maps"
	"time"
)

// rivals are the refreshes that have just been refused, and will be back. Keeping
// the next few calls for the hottest of them ranks refreshes without making any wait.
type rivals map[uint64]rival

type rival struct {
	heat  int64
	until instant
}

const (
	maxRivals = 256
	// rivalGrace is how long after its pause a refresh is expected back.
	rivalGrace = 500 * time.Millisecond
)

// RefreshPause is how long a refresh that was refused for some time is left alone.
func RefreshPause(retryAfter time.Duration) time.Duration {
	return min(max(retryAfter, 200*time.Millisecond), 10*time.Second)
}

// outrank reports whether hotter refreshes are about to want all the calls that there is room for.
func (r rivals) outrank(demand Demand, available room, at instant) bool {
	maps.DeleteFunc(r, func(_ uint64, other rival) bool { return at > other.until })
	hotter := 0
	for entry, other := range r {
		if demand.Priority == Warm || (entry != demand.Entry && other.heat > demand.Heat) {
			hotter++
		}
	}
	return float64(hotter) >= available.calls+available.rate*rivalGrace.Seconds()
}

func (r *rivals) remember(demand Demand, back instant) {
	if demand.Priority != Refresh {
		return
	}
	if *r == nil {
		*r = rivals{}
	}
	if (*r)[demand.Entry] = (rival{demand.Heat, back + rivalGrace}); len(*r) > maxRivals {
		coldest := demand.Entry
		for entry, other := range *r {
			if other.heat < (*r)[coldest].heat {
				coldest = entry
			}
		}
		delete(*r, coldest)
	}
}

func (r rivals) forget(demand Demand) { delete(r, demand.Entry) }
