// Package explain holds the answer to "why was that a miss?". The caches fill it in, and the admin API and the command show it.
package explain

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/reasons"
)

// A Func explains a request as a server would have read it, and changes nothing.
type Func = func(*http.Request) Explanation

// An Explanation says what the next such request would get, and why. It is all plain text.
type Explanation struct {
	// Status is its X-Cache: HIT, STALE, MISS or BYPASS. It is NONE if the request would not reach a cache.
	Status string `json:"status"`
	// Reason is empty for a hit, and otherwise a code that docs/explain.md lists.
	Reason string `json:"reason,omitempty"`
	// Why is one sentence, and Fix says what to do about it, if anything.
	Why string `json:"why"`
	Fix string `json:"fix,omitempty"`
	// Forward is the fwd of its Cache-Status, or empty if it would not wait for the origin.
	Forward string `json:"forward,omitempty"`
	// Headers has those of the answer's headers about caching that are known beforehand.
	Headers map[string]string `json:"headers,omitempty"`
	// Sections are in the order in which to show them. Their titles and labels are for people, and may change.
	Sections []Section `json:"sections"`
}

// A Section is a list of facts under a title, such as "Key" or "Memory".
type Section struct {
	Title string `json:"title"`
	Facts []Fact `json:"facts"`
}

// A Fact is one labelled line. Several may have one label.
type Fact struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// The titles of the sections that more than one cache has a say in.
const (
	Rule    = "Rule"
	Key     = "Key"
	LeftOut = "Left out of the key"
	Tags    = "Tags"
)

// None is the Status of a request that would not reach a cache.
const None = "NONE"

// Because gives the status and its reason. particulars, unless it is empty, ends the reason's sentence.
func (e *Explanation) Because(status, reason, particulars string) {
	e.Status, e.Reason = status, reason
	if e.Why, e.Fix = reasons.Of(reason); particulars != "" {
		e.Why = strings.TrimSuffix(e.Why, ".") + " (" + particulars + ")."
	}
}

// Uncached explains a request that would not reach a cache.
func Uncached(reason, particulars string) Explanation {
	e := Explanation{Sections: []Section{}}
	e.Because(None, reason, particulars)
	return e
}

// Clients choose how many headers and cookies there are, and origins how many tags.
const (
	maxFacts = 100
	maxText  = 500
)

// Add appends a fact to the section with a title, which it begins if need be.
func (e *Explanation) Add(title, label, value string) {
	i := slices.IndexFunc(e.Sections, func(s Section) bool { return s.Title == title })
	if i < 0 {
		i, e.Sections = len(e.Sections), append(e.Sections, Section{Title: title})
	}
	switch s := &e.Sections[i]; {
	case len(s.Facts) < maxFacts:
		s.Facts = append(s.Facts, Fact{shorten(label), shorten(value)})
	case len(s.Facts) == maxFacts:
		s.Facts = append(s.Facts, Fact{"and more", "only the first 100 are shown"})
	}
}

func shorten(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Span writes a length of time no more exactly than is of use.
func Span(d time.Duration) string {
	if d.Abs() < 10*time.Second {
		return d.Truncate(100 * time.Millisecond).String()
	}
	return d.Truncate(time.Second).String()
}
