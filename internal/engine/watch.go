package engine

import (
	"sync/atomic"

	"github.com/larder-cache/larder/internal/ledger"
)

// A watchList knows, in fixed memory, the tags that no entry can have. It errs
// only towards "used", which costs one needless mark.
type watchList struct {
	loading [1024]atomic.Int32
	stored  []atomic.Uint64 // a Bloom filter with two bits of one word per tag
}

func newWatchList(bytes int64) *watchList {
	return &watchList{stored: make([]atomic.Uint64, min(bytes/8, 1<<20))}
}

func (w *watchList) bytes() int64 { return int64(len(w.loading))*4 + int64(len(w.stored))*8 }

func (w *watchList) loads(tag ledger.Tag) *atomic.Int32 {
	return &w.loading[uint64(tag>>32)%uint64(len(w.loading))]
}

func (w *watchList) bits(tag ledger.Tag) (word *atomic.Uint64, mask uint64) {
	return &w.stored[uint64(tag)%uint64(len(w.stored))], 1<<(tag>>58) | 1<<(tag>>52&63)
}

func (w *watchList) enter(tag ledger.Tag) { w.loads(tag).Add(1) }

// leave sets the bits before it lowers the count, and used reads them in the
// opposite order, so a load that stores is seen by one or the other.
func (w *watchList) leave(tag ledger.Tag, stored bool) {
	if stored {
		word, mask := w.bits(tag)
		word.Or(mask)
	}
	w.loads(tag).Add(-1)
}

func (w *watchList) used(tag ledger.Tag) bool {
	if w.loads(tag).Load() > 0 {
		return true
	}
	word, mask := w.bits(tag)
	return word.Load()&mask == mask
}
