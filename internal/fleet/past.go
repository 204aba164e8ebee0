package fleet

import (
	"context"
	"math"
	"slices"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// A Past is what the shared ledger holds for some tags. It judges the stored
// entries that are older than the node's memory, so that a node replays nothing when it starts.
type Past struct {
	*Follower
	epoch, floor, through uint64
	marks                 map[kindOf]pastMark
}

type pastMark struct {
	position, earlier uint64
	at                Instant
}

// Past asks the ledger about tags.
func (f *Follower) Past(ctx context.Context, tags []ledger.Tag) (*Past, error) {
	p := &Past{Follower: f, through: math.MaxUint64, marks: map[kindOf]pastMark{}}
	p.epoch, _ = f.Stamp()
	for chunk := range slices.Chunk(tags, store.MaxTags) {
		asked := f.Now()
		update, err := f.Shared.Find(ctx, f.Name, chunk)
		if err != nil {
			return nil, err
		}
		if update.Epoch != p.epoch {
			return &Past{Follower: f}, nil
		}
		p.floor, p.through = max(p.floor, update.From), min(p.through, update.Through)
		for _, mark := range update.Marks {
			kind := ledger.Hard
			if mark.Soft {
				kind = ledger.Soft
			}
			p.marks[kindOf{mark.Tag, kind}] = pastMark{mark.Position, mark.Earlier, asked - max(0, mark.Age)}
		}
	}
	return p, nil
}

// Check says what has happened to an entry since its stamp, and up to which position of the node's own that holds.
func (p *Past) Check(epoch, stamp uint64, tags []ledger.Tag, born Instant) (ledger.Position, ledger.Verdict) {
	invalid := ledger.Verdict{Kind: ledger.Hard}
	at := p.place.Load()
	position, known := at.local(p.through)
	if epoch != p.epoch || epoch != at.epoch || stamp < p.floor || !known {
		return 0, invalid // missing state never validates
	}
	verdict := ledger.Verdict{At: never}
	for _, tag := range tags {
		if p.marks[kindOf{tag, ledger.Hard}].position > stamp {
			return 0, invalid
		}
		if soft := p.marks[kindOf{tag, ledger.Soft}]; soft.position > stamp {
			// Windows run from the first mark after the stamp. If that one has been replaced, its time is lost.
			if verdict.Kind, verdict.At = ledger.Soft, min(verdict.At, soft.at); soft.earlier > stamp {
				verdict.At = min(verdict.At, born)
			}
		}
	}
	return position, verdict
}
