package larder

import (
	"context"
	"sync"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// WithUser returns a context in which Private queries read and write that user's
// values. The user is kept only as a hash, so it may be an id or a token. An
// empty user is no user.
func WithUser(ctx context.Context, user string) context.Context {
	scope := *engine.ScopeOf(ctx)
	if scope.User = ""; user != "" {
		scope.User = keys.Hash(user)
	}
	return engine.WithScope(ctx, scope)
}

// WithBypass returns a context whose reads, and the reads that their loaders
// make, neither use nor change what is stored.
func WithBypass(ctx context.Context) context.Context {
	scope := *engine.ScopeOf(ctx)
	scope.Bypass = true
	return engine.WithScope(ctx, scope)
}

// Tag adds tags to the value that is being loaded. Call it with the context that
// a loader, or an HTTP handler behind httpcache, was given; elsewhere it does nothing.
func Tag(ctx context.Context, tags ...string) {
	if trace := engine.TraceOf(ctx); trace != nil {
		trace.Tag(tags...)
	}
}

// SetPolicy replaces the query's policy for the value that a loader is loading.
// A contradictory policy fails the load. NoStore, or Private in a shared query,
// keeps the value from every other caller and cannot be taken back. SoftTimeout and
// MinAge stay as the query has them, and so does Private if it is set there.
//
// With the context of a request behind httpcache it sets the policy of the page,
// and must be called before the header is written.
func SetPolicy(ctx context.Context, policy Policy) {
	trace := engine.TraceOf(ctx)
	if trace != nil && policy.Private {
		trace.MakePrivate()
	}
	if trace != nil && policy.NoStore {
		trace.MakeExclusive()
	}
	if trace != nil && trace.Jobs() == nil {
		trace.Declare(engine.Declaration{Policy: &policy})
	}
	amend(ctx, func(n *notes, _ *engine.Entry) { n.policy = &policy })
}

// SetValidator keeps an ETag, a version or the like with the value that a loader
// is loading, for Previous to give to the next load.
func SetValidator(ctx context.Context, validator string) {
	amend(ctx, func(n *notes, _ *engine.Entry) { n.validator, n.conditional = validator, true })
}

// Previous gives a loader the value that it is reloading, with its validator, so
// that it can ask the origin only for a change and return ErrNotModified.
//
// Values of a loader that calls it are kept for that purpose for an hour, or a
// MaxAge if that is longer, after they go stale. An invalidated or unconfirmed one is
// not offered, and Options.LoadMany is offered none. V must be the query's value type.
func Previous[V any](ctx context.Context) (value V, validator string, ok bool) {
	amend(ctx, func(n *notes, previous *engine.Entry) {
		n.conditional = true
		if previous == nil || n.batched {
			return
		}
		if r, typed := previous.Value.(*record[V]); !typed {
			n.mistyped = true
		} else if r.Err == nil {
			if value, validator, ok = r.Value, r.validator, true; n.copyOnRead {
				value = deep.Copy(value)
			}
		}
	})
	return value, validator, ok
}

// notes are what a loader has said about its value, besides its tags.
type notes struct {
	batched, copyOnRead bool

	policy      *Policy
	validator   string
	conditional bool
	mistyped    bool // Previous was called with another type than the query's
}

// A notebook holds the notes of one loader call, which may use many goroutines.
type notebook struct {
	mu    sync.Mutex
	notes notes
}

func (b *notebook) use(f func(*notes)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f(&b.notes)
}

// amend changes the notes of the loader that was given ctx, if there is one.
func amend(ctx context.Context, change func(n *notes, previous *engine.Entry)) {
	if jobs := engine.TraceOf(ctx).Jobs(); len(jobs) > 0 {
		jobs[0].Arg.(interface{ use(func(*notes)) }).use(func(n *notes) { change(n, jobs[0].Confirmable()) })
	}
}
