//go:build linux

package main

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

// A layout is a page with ESI includes spread evenly through it.
type layout struct {
	fragments int
	cart      bool // the first fragment is the user's own
}

var layouts = map[resourceKind]layout{
	pageKind:     {fragments: 3},
	cartPageKind: {fragments: 3, cart: true},
	longPageKind: {fragments: 20},
}

// fragments are those that r includes. Pages share none but the cart.
func (r resource) fragments() []resource {
	l := layouts[r.kind]
	fragments := make([]resource, l.fragments)
	for i := range fragments {
		fragments[i] = resource{kind: fragmentKind, size: kib, id: r.id*l.fragments + i}
	}
	if l.cart {
		fragments[0] = resource{kind: cartKind, size: kib, variant: r.variant}
	}
	return fragments
}

// parts are the responses that a cache stores in order to answer with r.
func (r resource) parts() []resource {
	fragments := r.fragments()
	if len(fragments) > 0 {
		r.variant = "" // It belongs to the cart.
	}
	return append(fragments, r)
}

// html returns r with whatever include gives in the place of each fragment.
func (r resource) html(include func(fragment resource) []byte) []byte {
	fragments := r.fragments()
	seed := crc32.ChecksumIEEE([]byte(r.path() + r.parts()[len(fragments)].variant))
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var page []byte
	for i := range len(fragments) + 1 {
		for end := len(page) + r.size/(len(fragments)+1); len(page) < end; {
			page = fmt.Appendf(page, "<p class=%q><a href=\"/products/%08x\">%s</a> %s</p>\n",
				words(random, 1), random.Uint32(), words(random, 2), words(random, 8))
		}
		if i < len(fragments) {
			page = append(page, include(fragments[i])...)
		}
	}
	return page
}

func includeTag(fragment resource) []byte {
	return fmt.Appendf(nil, "<esi:include src=%q/>", fragment.path())
}
