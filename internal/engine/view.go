package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
)

// ErrUnconfirmed is the cause of an answer that may have been invalidated without this node knowing.
var ErrUnconfirmed = errors.New("unconfirmed: this node may have missed an invalidation")

// reloadCutOff is how often a node that is cut off reloads what it serves from memory.
const reloadCutOff = 10 * time.Second

// A View is what a read knew of invalidations when it began. It decides what that read may be given.
type View struct {
	// position includes every invalidation that had returned, unless cutOff is set.
	position ledger.Position
	cutOff   bool
	// If it is, since is when the node last had them all, and loadsBegun counts the loads before the read.
	since      Instant
	loadsBegun uint64
	// need is that of a request to the HTTP cache.
	need Need
	// recipe is what it has offered, if anything.
	recipe Recipe
}

// ViewFor is View for a request to the HTTP cache, whose loads then have the need.
func (e *Engine) ViewFor(ctx context.Context, need Need) (view View) {
	if need == NeedReload {
		view = e.latestView(ctx)
	} else {
		view = e.View(ctx)
	}
	view.need = need
	return view
}

// Need returns what was given to ViewFor.
func (v *View) Need() Need { return v.need }

func (v *View) terms(key Key) loadTerms {
	return loadTerms{
		page: true, cutOff: v.cutOff, codec: key.Space.codec, recipe: v.recipe,
		patient: v.need != NeedServable, replaces: v.need == NeedReload, warming: v.need == NeedFresh,
	}
}

// TrustedUntil returns the time until which memory may answer without asking the ledger.
// Call it before looking an entry up: a lease is published after the marks that came with it.
func (e *Engine) TrustedUntil() Instant { return Instant(e.trustedUntil.Load()) }

// View returns the view of a read that begins now. Without a lease, it first catches up with the ledger.
func (e *Engine) View(ctx context.Context) View {
	if e.shared != nil {
		if now := e.Now(); now >= e.TrustedUntil() {
			return e.viewAfter(ctx, now, e.shared.Confirm)
		}
	}
	return View{position: e.Position()}
}

// latestView is for a reload, which takes any mark above its stamp to be later than its call.
func (e *Engine) latestView(ctx context.Context) View {
	if e.shared == nil {
		return e.View(ctx)
	}
	return e.viewAfter(ctx, e.Now(), e.shared.CatchUp)
}

func (e *Engine) viewAfter(ctx context.Context, now Instant, confirm func(context.Context, Instant) (Instant, bool)) View {
	loadsBegun := e.LoadsBegun()
	since, confirmed := confirm(ctx, now)
	return View{position: e.Position(), cutOff: !confirmed, since: since, loadsBegun: loadsBegun}
}

// Unconfirmed reports whether an entry may have been invalidated unseen.
func (v *View) Unconfirmed(entry *Entry) bool { return v.cutOff || entry.Doubted() }

// Fresh reports whether an entry can be served as a hit.
func (v *View) Fresh(entry *Entry, now Instant) bool {
	return entry.Fresh(now) && !v.Unconfirmed(entry)
}

// Servable reports whether an entry can be served without waiting for a load.
func (v *View) Servable(entry *Entry, now Instant) bool {
	return (entry.Fresh(now) || entry.ServableWhileRevalidating(now)) && v.grants(entry, now)
}

// ServableOnError reports whether an entry can stand in for a failed load.
func (v *View) ServableOnError(entry *Entry, now Instant) bool {
	return entry.ServableOnError(now) && v.grants(entry, now)
}

// grants treats an unconfirmed entry as stale from the first moment at which a mark could have been missed.
func (v *View) grants(entry *Entry, now Instant) bool {
	if !v.Unconfirmed(entry) {
		return true
	}
	since := Instant(entry.doubtedSince.Load())
	if v.cutOff {
		since = min(since, v.since)
	}
	// The entry may have arrived since the clock was read.
	return max(0, now-max(since, entry.arrived-entry.LoadTime)) < max(entry.StaleIfError, entry.StaleWhileRevalidate)
}

// WantsRefresh reports whether serving an entry should start its reload.
func (v *View) WantsRefresh(entry *Entry, now Instant) bool {
	if v.cutOff {
		// The new value will be unconfirmed too, so that alone is no reason to hurry.
		return entry.TTL(now) <= entry.RefreshAhead || now-entry.arrived >= reloadCutOff
	}
	return entry.TTL(now) <= entry.RefreshAhead || entry.Doubted()
}

// spares reports whether an entry is too young to refresh. One that may have been invalidated never is.
func (v *View) spares(entry *Entry, minAge time.Duration, now Instant) bool {
	return entry.Age(now) < minAge && !v.Unconfirmed(entry)
}

// Cause says why an entry that is not fresh is served. failure is that of the load it stands in for, or nil.
func (v *View) Cause(entry *Entry, failure error) error {
	switch {
	case v.Unconfirmed(entry):
		return withUnconfirmed(cmp.Or(failure, entry.refreshError()))
	case failure == nil:
		return entry.staleCause()
	default:
		return failure
	}
}

func withUnconfirmed(cause error) error {
	switch {
	case cause == nil:
		return ErrUnconfirmed
	case errors.Is(cause, ErrUnconfirmed):
		return cause
	default:
		return fmt.Errorf("%w; %w", ErrUnconfirmed, cause)
	}
}
