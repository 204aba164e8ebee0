package fleet

import "github.com/larder-cache/larder/internal/ledger"

// unsent holds the marks that the node has made and the shared ledger has not got.
type unsent struct {
	tags map[ledger.Tag]ledger.Kind
}

// add keeps the more severe of two marks on a tag. Past the limit, all become one mark on everything.
func (u *unsent) add(tag ledger.Tag, kind ledger.Kind, limit int) {
	if u.tags == nil {
		u.tags = map[ledger.Tag]ledger.Kind{}
	}
	if u.tags[ledger.Everything] >= kind {
		return
	}
	if u.tags[tag] = max(u.tags[tag], kind); len(u.tags) > limit {
		for _, other := range u.tags {
			kind = max(kind, other)
		}
		u.tags = map[ledger.Tag]ledger.Kind{ledger.Everything: kind}
	}
}

func (u *unsent) merge(other unsent, limit int) {
	for tag, kind := range other.tags {
		u.add(tag, kind, limit)
	}
}

// take removes and returns up to n marks.
func (u *unsent) take(n int) (taken unsent) {
	if len(u.tags) <= n {
		taken, *u = *u, unsent{}
		return taken
	}
	taken.tags = make(map[ledger.Tag]ledger.Kind, n)
	for tag, kind := range u.tags {
		if len(taken.tags) == n {
			break
		}
		taken.tags[tag] = kind
		delete(u.tags, tag)
	}
	return taken
}
