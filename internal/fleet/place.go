package fleet

import (
	"slices"
	"sort"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// A place says how far the node has followed the shared ledger, and where that
// ledger's positions lie in its own. It never changes once it is published.
//
// The two differ because the node's own ledger goes on through changes of epoch,
// and also holds the marks that it could not send.
type place struct {
	epoch, position uint64
	// since is when the node heard of the epoch.
	since Instant
	// stretches are in order, and reach from the oldest position that the node knows to the newest.
	stretches []stretch
}

// In a stretch, the two ledgers move in step from a pair of positions.
type stretch struct {
	shared uint64
	local  ledger.Position
}

const maxStretches = 1024

// local returns a position of the node's that is below every shared mark after stamp.
func (p *place) local(stamp uint64) (position ledger.Position, known bool) {
	stamp = min(stamp, p.position)
	if len(p.stretches) == 0 || stamp < p.stretches[0].shared {
		return 0, false
	}
	// Where two stretches meet, the earlier is taken, so that the node's own marks between them count.
	later := p.stretches[1:]
	s := p.stretches[sort.Search(len(later), func(i int) bool { return later[i].shared >= stamp })]
	return s.local + ledger.Position(stamp-s.shared), true
}

// Stamp returns the shared epoch and position that an entry is valid up to, if it is validated after this call.
func (f *Follower) Stamp() (epoch, position uint64) {
	at := f.place.Load()
	return at.epoch, at.position
}

// EpochBegan returns when the node began to follow the epoch that it is in.
func (f *Follower) EpochBegan() Instant { return f.place.Load().since }

// A Placing is what the node can tell of a stored entry's stamp.
type Placing uint8

// The placings.
const (
	// Foreign is a stamp of another epoch, which validates nothing.
	Foreign Placing = iota
	// Unknown is older than the node's memory, so the shared ledger must be asked.
	Unknown
	// Known has a position in the node's own ledger.
	Known
)

// Place finds a stored entry's stamp in the node's own ledger.
func (f *Follower) Place(epoch, stamp uint64) (ledger.Position, Placing) {
	at := f.place.Load()
	if epoch != at.epoch {
		return 0, Foreign
	}
	if position, known := at.local(stamp); known && position >= f.Local.Floor() {
		return position, Known
	}
	return 0, Unknown
}

// apply copies the marks of an update that the node does not have. f.mu is held.
func (f *Follower) apply(update store.Update) {
	next, now := *f.place.Load(), f.Now()
	restart := update.Epoch != next.epoch || update.From > next.position
	switch {
	case update.Epoch != next.epoch:
		if next.epoch != 0 {
			f.Log.Warn("larder: the ledger has started again, so what memory holds is unconfirmed until it is reloaded")
		}
		f.Local.Doubt(min(f.sureUntil, now))
		f.awaited, f.acknowledged = nil, 0 // they wait the lease period out
	case restart:
		f.Log.Warn("larder: the ledger has trimmed marks that this node had not seen, so its memory is invalidated")
		f.Local.Mark(ledger.Hard, now, ledger.Everything)
	case update.Through <= next.position:
		return
	}
	if restart {
		next = place{epoch: update.Epoch, position: update.From, since: now}
		f.whole = update.From
	}

	copies := make([]ledger.Copy, 0, len(update.Marks))
	for _, mark := range update.Marks {
		if mark.Position <= next.position {
			continue
		}
		c := ledger.Copy{Tag: mark.Tag, Kind: ledger.Hard, Step: mark.Position - next.position}
		if mark.Soft {
			if c.Kind, c.At = ledger.Soft, now-max(0, mark.Age); mark.Earlier > f.whole {
				// Windows run from the mark that this one replaced, of which the node knows only that it missed it.
				c.At = min(c.At, f.heardAt)
			}
		}
		copies = append(copies, c)
	}
	before := f.Local.Extend(update.Through-next.position, copies)
	if n := len(next.stretches); n == 0 || before-next.stretches[n-1].local != ledger.Position(next.position-next.stretches[n-1].shared) {
		// Appending is safe beside readers, who look no further than their own length.
		next.stretches = append(next.stretches, stretch{next.position, before})
		if n == maxStretches {
			next.stretches = slices.Clone(next.stretches[n/2:])
		}
	}
	// After the marks: see Stamp.
	if next.position = update.Through; update.Through == update.Head {
		f.whole = update.Head
	}
	f.place.Store(&next)
	f.Marked()
}
