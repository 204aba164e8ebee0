package telemetry

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/larder-cache/larder"
)

const (
	// maxNames bounds the values of each label. A program may well make its queries' names from data.
	maxNames = 500
	// maxText bounds the bytes of a label or an attribute.
	maxText = 256
	// other stands for the names beyond maxNames. Stats has it for operations, too.
	other = "(other)"
)

// printable returns text as valid UTF-8 of a bounded length. Any other fails a whole scrape, or a whole batch of spans.
func printable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "\uFFFD")
}

// names are the values that a label has had. Each keeps its place, or its counters would move to and from other.
type names struct {
	mu    sync.Mutex
	known map[string]bool
}

// group adds up the counts whose names have one label, since a series that comes twice fails the scrape.
func (n *names) group(all map[string]larder.Counts) map[string]*larder.Counts {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.known == nil {
		n.known = map[string]bool{}
	}
	grouped := map[string]*larder.Counts{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		label := printable(name)
		if len(n.known) < maxNames {
			n.known[label] = true
		} else if !n.known[label] {
			label = other
		}
		if grouped[label] == nil {
			grouped[label] = &larder.Counts{Reasons: map[string]int64{}}
		}
		add(grouped[label], all[name])
	}
	return grouped
}

// add adds what the metrics are made of.
func add(to *larder.Counts, c larder.Counts) {
	to.Hits += c.Hits
	to.Misses += c.Misses
	to.Stale += c.Stale
	to.Fallbacks += c.Fallbacks
	to.Bypasses += c.Bypasses
	to.Errors += c.Errors
	to.StoreHits += c.StoreHits
	to.StoreErrors += c.StoreErrors
	to.LoadErrors += c.LoadErrors
	to.Entries += c.Entries
	to.Bytes += c.Bytes
	for reason, n := range c.Reasons {
		to.Reasons[reason] += n
	}
	to.Waits.Sum += c.Waits.Sum
	to.LoadTimes.Sum += c.LoadTimes.Sum
	for i := range c.Waits.Buckets {
		to.Waits.Buckets[i] += c.Waits.Buckets[i]
		to.LoadTimes.Buckets[i] += c.LoadTimes.Buckets[i]
	}
}
