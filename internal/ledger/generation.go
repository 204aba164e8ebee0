package ledger

import (
	"sort"
	"time"
)

// What a mark costs, with the slack of a map or slice that has just grown.
const (
	hardMarkBytes = 40
	softTagBytes  = 80
	softMarkBytes = 32

	largestMarkBytes = softTagBytes + softMarkBytes
)

// A generation is the marks of one stretch of positions. It is trimmed whole,
// which frees its maps without a walk over them.
type generation struct {
	hard map[Tag]Position
	// Every soft mark is kept, not just the latest: an entry's windows run from
	// the first one after its load, and a second must not lengthen them.
	soft   map[Tag][]softMark
	newest Position
	bytes  int64
}

type softMark struct {
	position Position
	at       time.Duration
}

func (g *generation) add(tag Tag, kind Kind, position Position, now time.Duration) {
	if g.hard == nil {
		g.hard, g.soft = map[Tag]Position{}, map[Tag][]softMark{}
	}
	g.newest = position
	if kind == Hard {
		if g.hard[tag] == 0 {
			g.bytes += hardMarkBytes
		}
		g.hard[tag] = position
		return
	}
	marks := g.soft[tag]
	if marks == nil {
		g.bytes += softTagBytes
	}
	// Callers read the clock before they take the lock, so times may arrive out
	// of order. What an earlier mark hits, this one hits too.
	for i := len(marks) - 1; i >= 0 && marks[i].at > now; i-- {
		marks[i].at = now
	}
	g.bytes += softMarkBytes
	g.soft[tag] = append(marks, softMark{position, now})
}

func (g *generation) check(tag Tag, since Position) Verdict {
	if g.newest <= since {
		return Verdict{}
	}
	if g.hard[tag] > since {
		return Verdict{Kind: Hard}
	}
	marks := g.soft[tag]
	first := sort.Search(len(marks), func(i int) bool { return marks[i].position > since })
	if first == len(marks) {
		return Verdict{}
	}
	return Verdict{Kind: Soft, At: marks[first].at}
}
