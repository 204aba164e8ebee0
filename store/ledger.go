package store

import (
	"context"
	"time"
)

// Ledger keeps, for each cache name, the latest hard and the latest soft mark of
// every invalidated tag, and the leases of the nodes that answer from memory.
//
// A ledger's marks, floor, leases and epoch are kept whole or lost whole. Whenever
// any of them may have been lost or rolled back, it starts again, empty and at
// position zero, under a new epoch: a random number other than zero.
//
// It holds a limited number of marks. Trimming the oldest raises its floor to the
// position of the newest mark that was trimmed.
type Ledger interface {
	// Sync does these in one atomic step:
	//
	//  1. It starts a new epoch if there is none, or if the request has the current
	//     one and a Position beyond the head, which shows a rollback.
	//  2. If the request has tags, it marks them all at one new position, head + 1.
	//  3. It renews or releases the request's lease. The lease acknowledges the
	//     request's Position or, for another epoch than the current one, the head.
	//  4. It returns the marks after Position, or after zero for another epoch. If
	//     that is below the floor, or the request has no Epoch, it returns
	//     only those of step 2, and Update.From shows the gap.
	//
	// It may stop short of the head once it has MaxTags marks, but never within a position.
	// It must work while the store is too full for entries.
	Sync(ctx context.Context, name string, request Request) (Update, error)

	// Find returns the marks of up to MaxTags tags, in any order. From is the floor,
	// and Through is the head. A ledger that has no current epoch returns the zero Update.
	Find(ctx context.Context, name string, tags []Tag) (Update, error)

	// Listen calls ring soon after the head or the acknowledged position has moved,
	// until ctx is done or it fails. It also calls it once it has begun to listen.
	// The zero Update only says to call Sync; any other must be true of a committed
	// state, and may spare that call. A lost ring costs time and nothing else. ring does not block.
	Listen(ctx context.Context, name string, ring func(Update)) error
}

// LeasePeriod is how long a ledger keeps a lease after the Sync that renewed it.
// A node counts a little less, from when it sent that request.
const LeasePeriod = 2 * time.Second

// MaxTags is the most tags in one Request or Find.
const MaxTags = 1000

// Tag is the first eight bytes of the SHA-256 of a tag's name, read big-endian.
type Tag uint64

// A Request is what a node tells the ledger.
type Request struct {
	// Epoch and Position say how far the node has applied marks. Both are zero for a new node.
	Epoch, Position uint64

	// Lease names the lease to take or renew, in up to 32 ASCII letters and digits.
	// It is empty if the node wants none.
	Lease string
	// Release gives the lease up instead.
	Release bool

	// Hard and Soft are the tags to mark. Neither list repeats a tag, but one may be in both.
	Hard, Soft []Tag
}

// An Update is a stretch of a ledger.
type Update struct {
	Epoch uint64

	// Marks are all that the ledger holds after From and up to Through, in order of position.
	From, Through uint64
	Marks         []Mark

	// Head is the position of the newest mark.
	Head uint64

	// Acknowledged is the lowest position of any lease that has not run out, or Head
	// if there is none. It is zero for the first LeasePeriod of an epoch in which
	// nodes may still hold leases that were lost with the last one.
	Acknowledged uint64
}

// A Mark invalidates the entries that have its tag and an earlier stamp.
type Mark struct {
	Tag      Tag
	Position uint64
	Soft     bool

	// Earlier is the position of the mark that this one replaced, of the same tag
	// and kind, or zero. Sync need only give it for soft marks and for those that
	// the same call made, and Find and Listen only for soft marks.
	Earlier uint64
	// Age is the time since a soft mark was made, by the store's clock.
	Age time.Duration
}
