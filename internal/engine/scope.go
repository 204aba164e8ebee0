package engine

import (
	"context"
	"runtime/debug"

	"github.com/larder-cache/larder/internal/protect"
)

// A Scope is all that a context says about a read. It is one value so that a
// hit walks the context once.
type Scope struct {
	// Trace belongs to the load that the read is made for, if any.
	Trace *Trace
	// User is a hash of the user's id, or empty.
	User string
	// Bypass gives the read a load of its own, which is not stored.
	Bypass bool
	// Glance has the function Get return what is stored, and change nothing.
	Glance bool
	// Unordered says that a value which is written may be older than the one that it replaces.
	Unordered bool
}

// UserTag returns the tag of a user's entries, given the hash.
func UserTag(user string) string { return "larder:user:" + user }

type scopeKey struct{ OwnKey }

var noScope Scope

// ScopeOf returns the scope of a context, which the caller must not change.
func ScopeOf(ctx context.Context) *Scope {
	if scope, ok := ctx.Value(scopeKey{}).(*Scope); ok {
		return scope
	}
	return &noScope
}

// WithScope returns a context with the scope.
func WithScope(ctx context.Context, scope Scope) context.Context {
	return &scopedContext{ctx, scope}
}

// WithTrace returns a context whose reads and tags are recorded in t.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	scope := *ScopeOf(ctx)
	scope.Trace = t
	return WithScope(ctx, scope)
}

// TraceOf returns the trace of the load that ctx belongs to, or nil.
func TraceOf(ctx context.Context) *Trace { return ScopeOf(ctx).Trace }

type scopedContext struct {
	context.Context
	scope Scope
}

func (c *scopedContext) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	return c.Context.Value(key)
}

// Carried returns a context with only the values that the application carries from a caller's to whatever
// produces a shared value. It survives a panic in that: a load has begun by now, and its waiters would be left until its deadline.
func (e *Engine) Carried(caller context.Context, space *Space) (values context.Context) {
	if values = e.withCallersSpan(caller, context.Background()); e.carry == nil {
		return values
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			e.Log.Error("larder: Config.Carry panicked, so nothing was carried", "query", space.Name, "panic", protect.Describe(panicked), "stack", string(debug.Stack()))
		}
	}()
	return context.WithoutCancel(e.carry(caller, values))
}

// OwnKey is embedded in the context keys of Larder's own, whose values every handler gets.
type OwnKey struct{}

func (OwnKey) own() {}

// IsOwnKey reports whether a context's key embeds OwnKey.
func IsOwnKey(key any) bool {
	_, own := key.(interface{ own() })
	return own
}
