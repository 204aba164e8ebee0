// Package explain holds the answer to "why was that a miss?". The caches fill it in, and the admin API and the command show it.
package explain

import "net/http"

// A Func explains a request as a server would have read it, and changes nothing.
type Func = func(*http.Request) Explanation

// An Explanation says what the next such request would get, and why. It is all plain text.
type Explanation struct {
	// Status is its X-Cache: HIT, STALE, MISS or BYPASS. It is NONE if the request would not reach a cache.
	Status string `json:"status"`
	// Reason is empty for a hit, and otherwise a code that docs/explain.md lists.
	Reason string `json:"reason,omitempty"`
	// Why is one sentence, and Fix says what to do about it.
	Why string `json:"why"`
	Fix string `json:"fix,omitempty"`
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
