package api

import "time"

const (
	// Gather suits a CDN whose calls are scarce or billed.
	Gather = time.Second
	// Echo suits one that is purged at once.
	Echo = 250 * time.Millisecond

	// TagsIn16KB is how many tags, with their separators, stay inside a header of that size.
	TagsIn16KB = 900
	// AgeUndocumented is the IgnoresAge of a CDN that does not promise to count Age. If it
	// counts it after all, a response is kept too briefly; the other mistake would keep it too long.
	AgeUndocumented = true
)
