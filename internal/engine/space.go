package engine

import (
	"hash/maphash"
	"reflect"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/keys"
)

// A Space is a family of keys: one query's, or one HTTP middleware's. Keeping
// the family out of the key's text spares a hit from building a string.
type Space struct {
	// Name groups spaces in the statistics.
	Name string

	// prefix makes a key's ID its key in the store.
	prefix string
	// hashed is set if an ID may hold a secret, so that the store gets only its hash.
	hashed bool
	// codec is set if the loads of Begin and Refresh use a shared store.
	codec *Codec
	seed  maphash.Seed
	// scratch is set if it only stands for another, in a glance.
	scratch bool

	tenants tenants

	// route is guarded by the engine's spacesMu.
	route string
	Tally

	// coldRun counts the last looks in a shared store that found nothing.
	coldRun atomic.Int32
}

// Space returns the space with a comparable identity, creating it on first use.
func (e *Engine) Space(name string, identity any) *Space { return e.space(name, "", identity) }

// SharedSpace returns a new space whose entries are also kept in the shared store, under
// prefix and a hash of their ID. It returns nil if another space has that prefix.
func (e *Engine) SharedSpace(name, prefix string, codec *Codec) *Space {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	if e.spaces[prefix] != nil {
		return nil
	}
	e.spaces[prefix] = &Space{Name: name, prefix: prefix, hashed: true, codec: codec, seed: maphash.MakeSeed()}
	return e.spaces[prefix]
}

// QuerySpace returns the space whose keys in the store start with prefix, and whose values have one Go type.
func (e *Engine) QuerySpace(name, prefix string, values reflect.Type) *Space {
	return e.space(name, prefix, [2]any{prefix, values})
}

func (e *Engine) space(name, prefix string, identity any) *Space {
	e.spacesMu.Lock()
	defer e.spacesMu.Unlock()
	space := e.spaces[identity]
	if space == nil {
		space = &Space{Name: name, prefix: prefix, seed: maphash.MakeSeed()}
		e.spaces[identity] = space
	}
	return space
}

// Key names an entry.
type Key struct {
	Space *Space
	ID    string
}

func (k Key) hash() uint64 { return maphash.String(k.Space.seed, k.ID) }

func (k Key) inStore() string {
	if k.Space.hashed {
		return k.Space.prefix + keys.Hash(k.ID)
	}
	return k.Space.prefix + k.ID
}

// noteInStore is the key with "!" for the colon that ends its prefix.
func (k Key) noteInStore() string {
	key, colon := k.inStore(), len(k.Space.prefix)-1
	return key[:colon] + "!" + key[colon+1:]
}
