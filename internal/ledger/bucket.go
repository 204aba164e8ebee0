package ledger

import "sync/atomic"

// A bucket sums up the marks of the tags that hash to it. It answers most checks
// without the lock, and it is never trimmed.
type bucket struct {
	// newest is the position of the latest mark, above the top bits of its tag.
	newest atomic.Uint64
	// others is the position of the latest mark whose tag has other top bits. With it,
	// a tag needs two neighbours to be marked, not one, before its check takes the lock.
	others atomic.Uint64
}

const (
	bucketBytes     = 16
	fingerprintBits = 12
)

func fingerprint(tag Tag) uint64 { return uint64(tag) >> (64 - fingerprintBits) }

// add needs the ledger's lock. It writes others before newest and mayHave reads
// them in the opposite order, so a mark is always seen in one or the other.
func (b *bucket) add(tag Tag, position Position) {
	if newest := b.newest.Load(); newest&(1<<fingerprintBits-1) != fingerprint(tag) {
		b.others.Store(newest >> fingerprintBits)
	}
	b.newest.Store(uint64(position)<<fingerprintBits | fingerprint(tag))
}

// mayHave is false only if the tag has no mark after since.
func (b *bucket) mayHave(tag Tag, since Position) bool {
	newest := b.newest.Load()
	return Position(newest>>fingerprintBits) > since &&
		(newest&(1<<fingerprintBits-1) == fingerprint(tag) || Position(b.others.Load()) > since)
}
