package engine

import (
	"context"
	"fmt"

	"github.com/larder-cache/larder/internal/fleet"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file lets a load on one node rest on what another node has answered over HTTP.

// A Standing is where a node is in its shared ledger.
type Standing struct {
	name            string
	Epoch, Position uint64
}

// Standing returns a position up to which all that is read from now on is valid, or is said to be unconfirmed.
// Its Epoch is zero without a shared ledger.
func (e *Engine) Standing(ctx context.Context) (s Standing) {
	if e.shared != nil {
		e.View(ctx)
		s.name = e.Name
		s.Epoch, s.Position = e.shared.Stamp()
	}
	return s
}

// Ledger names the ledger. Nobody can tell the name for one purpose from that for another.
func (s Standing) Ledger(purpose string) string {
	return keys.Hash(fmt.Sprintf("%s %q %d", purpose, s.name, s.Epoch))
}

// Unmarked reports whether this node knows that none of the tags has been marked since a standing.
func (e *Engine) Unmarked(since Standing, tags []string) bool {
	position, placing := e.shared.Place(since.Epoch, since.Position)
	return placing == fleet.Known && e.ledger.Check(markable(nil, tags), position).Kind == ledger.None
}

// EpochIsNew reports whether another node of the fleet may still have a lease on an earlier epoch.
func (e *Engine) EpochIsNew() bool { return e.Now()-e.shared.EpochBegan() < store.LeasePeriod }
