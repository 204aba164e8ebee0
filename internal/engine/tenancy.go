package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/pace"
)

// This file lets a middleware be replaced while the cache lives on, as when a gateway reloads.

// A Tenancy is one middleware's use of the engine. Tenancies share the spaces that they
// name alike, and a space ends with the last of them. So a middleware that is made before
// its predecessor's tenancy ends inherits the entries of every rule that they have in common.
type Tenancy struct {
	engine *Engine
	spaces map[any]*Space // by their key in Engine.spaces
	atEnd  []func()
}

// tenants is a space's part. It is zero for a space that lasts as long as the engine.
type tenants struct {
	// all has the oldest first. Engine.spacesMu guards it.
	all     []tenant
	owner   atomic.Pointer[any]
	retired atomic.Bool
}

type tenant struct {
	*Tenancy
	owner any
}

// Let runs build, which makes a middleware, and returns its tenancy. Nothing else
// may make a space meanwhile. If build fails, nothing that it has taken is kept.
func (e *Engine) Let(build func() error) (*Tenancy, error) {
	t := &Tenancy{engine: e, spaces: map[any]*Space{}}
	e.letting.Store(t)
	err := build()
	if e.letting.Store(nil); err != nil {
		t.End()
		return nil, err
	}
	return t, nil
}

// Letting reports whether a call of Let is under way.
func (e *Engine) Letting() bool { return e.letting.Load() != nil }

// AtTenancyEnd has f called when the tenancy that is being made ends. Outside Let it does nothing.
func (e *Engine) AtTenancyEnd(f func()) {
	if t := e.letting.Load(); t != nil {
		t.atEnd = append(t.atEnd, f)
	}
}

// TenantSpace is SharedSpace inside Let, with or without a store. It returns nil only if this tenancy has the prefix already.
func (e *Engine) TenantSpace(name, prefix string, codec *Codec, owner any) *Space {
	t := e.letting.Load()
	if t.spaces[prefix] != nil {
		return nil
	}
	var space *Space
	if e.Shared() {
		space = e.JoinSharedSpace(name, prefix, codec)
	} else {
		space = e.Space(name, prefix)
	}
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	t.hold(prefix, space, owner)
	return space
}

// OwnSpace is Space for an identity that ends with the tenancy, if one is being made.
func (e *Engine) OwnSpace(name string, identity any) *Space {
	space := e.Space(name, identity)
	if t := e.letting.Load(); t != nil {
		e.spacesMu.Lock()
		defer e.spacesMu.Unlock()
		t.hold(identity, space, identity)
	}
	return space
}

func (t *Tenancy) hold(identity any, space *Space, owner any) {
	t.spaces[identity] = space
	if space.tenants.all = append(space.tenants.all, tenant{t, owner}); len(space.tenants.all) == 1 {
		space.tenants.owner.Store(&owner)
	}
}

// Owner returns what the oldest of a space's tenants gave TenantSpace, or nil if it has none.
// What lives as long as an entry must reach its middleware this way, or it would keep a replaced one in use.
func (s *Space) Owner() any {
	if owner := s.tenants.owner.Load(); owner != nil {
		return *owner
	}
	return nil
}

// Retired reports whether the space's last tenancy has ended.
func (s *Space) Retired() bool { return s.tenants.retired.Load() }

// End frees the spaces that no other tenancy has. The middleware's requests in progress
// finish as usual, and the sweeper frees what they store: no later request has its key.
func (t *Tenancy) End() {
	e := t.engine
	if t.leaveSpaces() {
		for entry := range e.memory.entries.Values() {
			if entry.key.Space.Retired() {
				e.Drop(entry)
			}
		}
	}
	for _, f := range t.atEnd {
		f()
	}
}

// leaveSpaces reports whether one that it has retired has entries.
func (t *Tenancy) leaveSpaces() (hasEntries bool) {
	e := t.engine
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	for identity, space := range t.spaces {
		own := &space.tenants
		if own.all = slices.DeleteFunc(own.all, func(other tenant) bool { return other.Tenancy == t }); len(own.all) > 0 {
			own.owner.Store(new(own.all[0].owner))
			continue
		}
		own.retired.Store(true)
		own.owner.Store(nil)
		delete(e.spaces, identity)
		e.keepCounts(space)
		hasEntries = hasEntries || space.entries.Load() > 0
	}
	e.forgetRoutes()
	return hasEntries
}

// A label is what the statistics know a space by.
type label struct{ name, route string }

// keepCounts keeps the statistics from falling when a space is retired. It needs e.spacesMu.
func (e *Engine) keepCounts(s *Space) {
	counts := s.counts()
	counts.Entries, counts.Bytes, counts.Split = 0, 0, Split{}
	addTo(e.former, label{s.Name, s.route}, counts)
}

// forgetRoutes leaves the counts of the routes that no space has any more in the totals alone. It needs e.spacesMu.
func (e *Engine) forgetRoutes() {
	live := map[string]bool{"": true}
	for _, s := range e.spaces {
		live[s.route] = true
	}
	for l, counts := range e.former {
		if !live[l.route] {
			delete(e.former, l)
			addTo(e.former, label{name: l.name}, counts)
		}
	}
}

// DescribeDeploy changes the deploy that the list of nodes shows for this one.
func (e *Engine) DescribeDeploy(deploy string) { e.census.deploy.Store(&deploy) }

// Holdings returns how many spaces and pacers the engine has.
func (e *Engine) Holdings() (spaces, pacers int) {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	return len(e.spaces), len(e.pacers)
}

// ForgetPacer is for an idle one that is no longer needed. It stays open for a call that is late.
func (e *Engine) ForgetPacer(pacer *pace.Pacer) {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	// A copy, since closePacers reads the list without the lock.
	e.pacers = slices.DeleteFunc(slices.Clone(e.pacers), func(p *pace.Pacer) bool { return p == pacer })
}

// MarkForEdges has the CDNs purged of a tag that no entry has. It waits for no other node.
func (e *Engine) MarkForEdges(tag ledger.Tag) {
	if e.shared == nil {
		e.ledger.Mark(ledger.Hard, e.Now(), tag)
		e.marked()
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = e.shared.Mark(ctx, ledger.Hard, []ledger.Tag{tag}) // it goes on without its caller, and waits for a store that is down
}
