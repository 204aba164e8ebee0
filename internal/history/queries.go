//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder"
)

// A query is one of the ways in which every item is cached.
type query int

const (
	strict  query = iota // has no stale window
	lenient              // has both
	brief                // is mostly stale, and so reloaded in the background
	batched              // has a LoadMany, which sometimes fails
	nested               // is built from strict, lenient and brief
	queries
)

// Lifetimes are longer than a run, so that only an invalidation can remove a value.
var definitions = [queries]struct {
	name   string
	policy larder.Policy
}{
	strict:  {"strict", larder.Policy{MaxAge: time.Hour}},
	lenient: {"lenient", larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour}},
	brief:   {"brief", larder.Policy{MaxAge: 500 * time.Millisecond, StaleWhileRevalidate: time.Hour}},
	batched: {"batched", larder.Policy{MaxAge: time.Hour, StaleIfError: time.Hour}},
	nested:  {"nested", larder.Policy{MaxAge: time.Hour, StaleWhileRevalidate: time.Hour}},
}

// A key names one cached value.
type key struct {
	query query
	item  int
}

func (k key) String() string { return definitions[k.query].name + "/" + strconv.Itoa(k.item) }

const maxParts = 4

// parts returns the keys whose versions a value holds: its own, then those that it is built from.
func (k key) parts() []key {
	if k.query != nested {
		return []key{k}
	}
	// They are of other items, or the value's own tags would hide a failure to inherit theirs.
	return []key{k, {strict, (k.item + 1) % items}, {lenient, (k.item + 2) % items}, {brief, (k.item + 3) % items}}
}

type value struct {
	Item     int
	Versions [maxParts]uint64
	Padding  string
}

var padding = strings.Repeat("x", 200)

func newValue(item int, version uint64) value {
	return value{Item: item, Versions: [maxParts]uint64{version}, Padding: padding}
}

func itemTag(item int) string  { return "item:" + strconv.Itoa(item) }
func groupTag(item int) string { return "group:" + strconv.Itoa(item%groups) }
func tagsOf(item int) []string { return []string{itemTag(item), groupTag(item)} }

var errOrigin = errors.New("the origin failed, as planned")

// fromOrigin goes by the text, since the load may have been another node's.
func fromOrigin(err error) bool { return strings.Contains(err.Error(), errOrigin.Error()) }

func (n *node) define() error {
	for q := range queries {
		options := larder.Options[int, value]{RefreshInterval: -1}
		if q == batched {
			options.LoadMany = n.loadMany
		}
		n.queries[q] = larder.Define(n.cache, definitions[q].name, definitions[q].policy,
			func(ctx context.Context, item int) (value, error) { return n.load(ctx, key{q, item}) }, options)
		if err := n.queries[q].Err(); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) load(ctx context.Context, k key) (value, error) {
	v := newValue(k.item, n.board.items[k.item].version.Load())
	for i, part := range k.parts()[1:] {
		inner, err := n.queries[part.query].Get(ctx, part.item)
		if err != nil {
			return value{}, err
		}
		v.Versions[i+1] = inner.Value.Versions[0]
	}
	dawdle()
	// Last, so that an invalidation during the load comes before the cache knows the tags.
	larder.Tag(ctx, tagsOf(k.item)...)
	return v, nil
}

func (n *node) loadMany(_ context.Context, wanted []int, found func(int, value, ...string)) error {
	if rand.IntN(50) == 0 {
		return errOrigin
	}
	values := make([]value, len(wanted))
	for i, item := range wanted {
		values[i] = newValue(item, n.board.items[item].version.Load())
	}
	dawdle()
	for _, v := range values {
		found(v.Item, v, tagsOf(v.Item)...)
	}
	return nil
}

// dawdle makes some loads slow enough for a whole invalidation to fit inside them.
func dawdle() {
	switch luck := rand.IntN(2000); {
	case luck == 0:
		time.Sleep(rand.N(300 * time.Millisecond))
	case luck < 80:
		time.Sleep(rand.N(20 * time.Millisecond))
	}
}
