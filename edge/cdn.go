package edge

import (
	"context"
	"time"
)

// A CDN describes one cache in front of Larder. The packages under this one each
// return their vendor's; fill one in to use another.
type CDN struct {
	// Name tells it from others, in statistics and in the store, as in "cloudflare 023e105f".
	// Nodes that give the same name take turns to purge it. It holds no secret.
	Name string

	Headers Headers
	Limits  Limits

	// Purge makes one call, and returns nil once the CDN has accepted all of it. It is never called
	// twice at once, and is called again after any error: after its RetryAfter, for a *larder.RateLimitError.
	// If soft is set it may keep the responses as stale ones. Its error holds no secret.
	//
	// An item is a tag of [TagLength] lower-case hexadecimal digits or, under Paths, a path that may end in "*".
	Purge func(ctx context.Context, items []string, soft bool) error

	// Paths, unless it is nil, has the CDN purged by path because it knows no tags. It maps a tag to
	// every path whose responses have it, as "product:{id}" to "/products/{id}*" and "/". A URL is purged by its own
	// path, and any other tag by "/*". A response that a purge of one of its tags would miss is not given to the CDN.
	Paths map[string][]string
}

// TagLength is the length of every tag that a CDN is given. It is a hash, so any tag is valid and none can be read.
const TagLength = 16

// Headers says how a CDN is told a response's tags and lifetime.
type Headers struct {
	// Tags names the header of tags, and Separator is what stands between two. Both are empty under Paths.
	Tags, Separator string
	// MaxTags is the most that the CDN takes for one response.
	MaxTags int

	// Control names the header that it reads before Cache-Control, and that is given max-age and the stale
	// windows. Without one they go into Cache-Control, with s-maxage.
	Control string
	// IgnoresAge is set if it does not count a response's Age against that lifetime.
	IgnoresAge bool
}

// Limits says how fast a CDN may be purged. Whatever cannot be sent
// within a minute at these rates becomes one purge of all the cache's responses.
type Limits struct {
	// Batch is the most items in one call.
	Batch int
	// Calls and Items are rates that must all be kept.
	Calls, Items []Rate

	// Gather is how long an invalidation waits for others to share its call.
	Gather time.Duration
	// Echo, if it is positive, repeats each purge that long after its invalidation, for a response that was on its
	// way to the CDN. It is for a Gather too short to cover that. Every purge is also repeated after the load timeout.
	Echo time.Duration
}

// A Rate is a token bucket that holds Burst and gains N in each Per.
type Rate struct {
	N     int
	Per   time.Duration
	Burst int
}
