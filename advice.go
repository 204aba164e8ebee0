package larder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/reasons"
)

// This file draws advice from the statistics.

const (
	// enoughReads and enoughEvents keep a cache that has just started from being advised on its first misses.
	enoughReads  = 200
	enoughEvents = 50
	goodHitRatio = 0.7
)

// meantToBypass are the reasons of requests that no setting could or should have made hits.
var meantToBypass = []string{"method", "mutation", "upgrade", "stream", "rule", engine.ReasonBypass}

func advise(from *engine.Stats) (advice []Advice) {
	for _, group := range [...]map[string]*engine.Counts{from.Routes, from.Spaces} {
		for _, subject := range slices.Sorted(maps.Keys(group)) {
			if subject == "http" { // its routes have been
				continue
			}
			// A key that is split is the cause of a low ratio, and says more.
			for _, a := range [...]Advice{cmp.Or(splitKey(group[subject]), lowHitRatio(group[subject])), unread(group[subject])} {
				if a.Subject = subject; a.Text != "" {
					advice = append(advice, a)
				}
			}
		}
	}
	return advice
}

// cacheable counts the reads that might have been hits.
func cacheable(c *engine.Counts) (reads int64) {
	for _, n := range c.Answers {
		reads += n
	}
	for _, reason := range meantToBypass {
		reads -= c.Reasons[reason]
	}
	return reads
}

func splitKey(c *engine.Counts) Advice {
	s := c.Split
	if s.Times < enoughEvents || s.Times*10 < cacheable(c) {
		return Advice{}
	}
	return Advice{Kind: "split-key", Text: fmt.Sprintf(
		"%d misses were for a URL that had just been loaded, with another value of the %s. If the response does not depend on that, "+
			"keep it out of the key: give the rule scope: public, and name under vary only what counts.", s.Times, s.Part)}
}

func lowHitRatio(c *engine.Counts) Advice {
	reads, served := cacheable(c), c.Answers[engine.Hit]+c.Answers[engine.Stale]
	if reads < enoughReads || float64(served) >= goodHitRatio*float64(reads) {
		return Advice{}
	}
	commonest := ""
	for _, reason := range slices.Sorted(maps.Keys(c.Reasons)) {
		if !slices.Contains(meantToBypass, reason) && c.Reasons[reason] > c.Reasons[commonest] {
			commonest = reason
		}
	}
	sentence, fix := reasons.Of(commonest)
	return Advice{Kind: "low-hit-ratio", Text: fmt.Sprintf("%d%% of %d reads were answered from the cache. The commonest reason for the rest is %q. %s %s",
		100*served/reads, reads, commonest, sentence, fix)}
}

func unread(c *engine.Counts) Advice {
	// Against the loads too: one invalidation of everything also removes much that nobody has read yet.
	if c.Unread < enoughEvents || c.Unread*2 < c.Invalidated || c.Unread*2 < c.LoadTimes.Count() {
		return Advice{}
	}
	return Advice{Kind: "unread", Text: fmt.Sprintf(
		"%d of the %d entries that were invalidated had never been read again after their load. Give them narrower tags, "+
			"expire them instead so that they can be served while they reload, or do not cache them.", c.Unread, c.Invalidated)}
}
