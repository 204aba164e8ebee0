package engine

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
)

// This file finds the header or cookie that keeps a route's requests from sharing entries.

// splits compares each miss with the last one for the same URL.
type splits struct {
	mu     sync.Mutex
	recent []variant
	parts  []uint32 // room for the next variant's
	// variants counts the misses that differed from that, and blamed the times that each part did.
	variants int64
	blamed   map[string]int64
}

type variant struct {
	url   uint64
	parts []uint32
}

// Clients choose the names.
const (
	recentURLs  = 128
	maxParts    = 32
	maxBlamed   = 64
	maxPartName = 80
)

var splitSeed = maphash.MakeSeed()

// A Split says that in Times of a route's Variants, which are misses for a URL that had just been loaded, Part had another value.
type Split struct {
	Part            string
	Times, Variants int64
}

// NoteVariant is given the parts of a key that had no entry, by name and value, and keeps
// no value. It reports whether they differ from those of the last miss for the URL.
func (t *Tally) NoteVariant(url string, parts func(note func(name, value string))) (differs bool) {
	s := &t.splits
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent == nil {
		s.recent, s.blamed = make([]variant, recentURLs), map[string]int64{}
	}
	hash := maphash.String(splitSeed, url)
	last := &s.recent[hash%recentURLs]
	s.parts = s.parts[:0]
	parts(func(name, value string) {
		if len(s.parts) == maxParts {
			return
		}
		part := uint32(maphash.String(splitSeed, name) - 3*maphash.String(splitSeed, value))
		if s.parts = append(s.parts, part); last.url == hash && !slices.Contains(last.parts, part) {
			differs = true
			s.blame(name[:min(len(name), maxPartName)])
		}
	})
	if differs {
		s.variants++
	}
	last.url, last.parts, s.parts = hash, s.parts, last.parts
	return differs
}

func (s *splits) blame(name string) {
	if s.blamed[name] == 0 && len(s.blamed) == maxBlamed {
		// All lose one, so that names that occur once make room and a common one stays.
		for other := range s.blamed {
			s.blamed[other]--
		}
		maps.DeleteFunc(s.blamed, func(_ string, times int64) bool { return times == 0 })
		return
	}
	s.blamed[strings.Clone(name)]++
}

func (s *splits) worst() Split {
	s.mu.Lock()
	defer s.mu.Unlock()
	split := Split{Variants: s.variants}
	for name, times := range s.blamed {
		if times > split.Times || (times == split.Times && name < split.Part) {
			split.Part, split.Times = name, times
		}
	}
	return split
}
