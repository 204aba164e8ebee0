package pattern

import (
	"math"
	"slices"
	"strings"
)

// An Index finds the first of many patterns that matches, without trying each. The zero Index is empty.
type Index struct {
	anyHost node
	hosts   map[string]*node // in lower case
	added   int
}

// A node has the patterns whose segments lead to it.
type node struct {
	literals map[string]*node
	wild     *node
	patterns []numbered // in order
}

type numbered struct {
	*Pattern
	number int
}

// Add gives a pattern the next number, from 0. A nil one matches nothing.
func (x *Index) Add(p *Pattern) {
	if x.added++; p == nil {
		return
	}
	n := &x.anyHost
	if p.Host != "" {
		n = child(&x.hosts, foldHost(p.Host))
	}
	for _, s := range p.segments {
		if !s.wild {
			n = child(&n.literals, s.text)
			continue
		}
		if n.wild == nil {
			n.wild = new(node)
		}
		n = n.wild
	}
	n.patterns = append(n.patterns, numbered{p, x.added - 1})
}

func child(children *map[string]*node, name string) *node {
	if *children == nil {
		*children = map[string]*node{}
	}
	if (*children)[name] == nil {
		(*children)[name] = new(node)
	}
	return (*children)[name]
}

// foldHost gives one text for all that strings.EqualFold takes for an ASCII name.
func foldHost(host string) string {
	return strings.ReplaceAll(strings.ToLower(host), "ſ", "s")
}

// Match returns the number of the first pattern for which [Pattern.Match] holds.
func (x *Index) Match(method, host, path string) (number int, found bool) {
	rest, more := strings.CutPrefix(path, "/")
	matches := func(p numbered) bool { return p.Match(method, host, path) }
	return x.first(host, func(n *node) int { return n.along(rest, more, matches) })
}

// MatchPath returns, in order, the numbers of all patterns for which [Pattern.MatchPath] holds.
func (x *Index) MatchPath(path string) (numbers []int) {
	rest, more := strings.CutPrefix(path, "/")
	collect := func(p numbered) bool {
		if p.MatchPath(path) {
			numbers = append(numbers, p.number)
		}
		return false // so that the search goes on
	}
	x.anyHost.along(rest, more, collect)
	for _, n := range x.hosts {
		n.along(rest, more, collect)
	}
	slices.Sort(numbers)
	return numbers
}

// Covering returns the number of the first pattern that covers another.
func (x *Index) Covering(other *Pattern) (number int, found bool) {
	covers := func(p numbered) bool { return p.Covers(other) }
	return x.first(other.Host, func(n *node) int { return n.over(other.segments, covers) })
}

// none is above every number.
const none = math.MaxInt

// first searches the patterns for any host, and those for one. The nodes only narrow the search: each pattern judges for itself.
func (x *Index) first(host string, search func(*node) int) (number int, found bool) {
	number = search(&x.anyHost)
	if x.hosts != nil {
		number = min(number, search(x.hosts[foldHost(host)]))
	}
	return number, number != none
}

func (n *node) own(holds func(numbered) bool) int {
	for _, p := range n.patterns {
		if holds(p) {
			return p.number
		}
	}
	return none
}

// along searches n, which may be nil, and the nodes that the rest of a path leads to.
func (n *node) along(path string, more bool, holds func(numbered) bool) int {
	if n == nil {
		return none
	}
	if !more || (n.literals == nil && n.wild == nil) {
		return n.own(holds)
	}
	part, path, more := strings.Cut(path, "/")
	return min(n.own(holds), n.literals[unescape(part)].along(path, more, holds), n.wild.along(path, more, holds))
}

// over is along for the rest of a pattern.
func (n *node) over(segments []segment, holds func(numbered) bool) int {
	if n == nil {
		return none
	}
	if len(segments) == 0 {
		return n.own(holds)
	}
	return min(n.own(holds), n.literals[segments[0].text].over(segments[1:], holds), n.wild.over(segments[1:], holds))
}
