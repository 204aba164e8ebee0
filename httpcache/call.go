package httpcache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// A call is what a Transport knows of a request besides its URL and header.
// It never changes once a context or a request has it.
type call struct {
	policy   *larder.Policy
	tags     []string // sorted
	readOnly bool

	// user is the hash from larder.WithUser, under a Private policy.
	user string
	// body is that of a read-only POST, and bodyHash is empty if it is too large to key on.
	body     []byte
	bodyHash string
}

type callKey struct{}

var plainCall call

func callOf(ctx context.Context) *call {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c
	}
	return &plainCall
}

// WithPolicy returns a context in which a [Transport] keeps successful responses
// for as long as the policy says, whatever lifetime the origin gives them. One
// with no-store or Set-Cookie is still not stored. SoftTimeout, MinAge, RefreshAhead and
// AdaptiveMaxAge have no effect.
func WithPolicy(ctx context.Context, policy larder.Policy) context.Context {
	c := *callOf(ctx)
	c.policy = &policy
	return context.WithValue(ctx, callKey{}, &c)
}

// WithTags returns a context in which a [Transport] adds tags to its responses.
// Requests with different tags do not share a response.
func WithTags(ctx context.Context, tags ...string) context.Context {
	c := *callOf(ctx)
	c.tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.tags, tags))))
	return context.WithValue(ctx, callKey{}, &c)
}

// WithReadOnly returns a context in which a [Transport] takes a POST for a read,
// such as a GraphQL query: it is cached by its body, and invalidates nothing.
// A budget's own Transport gives it a read's turn. Never send a write with it.
func WithReadOnly(ctx context.Context) context.Context {
	c := *callOf(ctx)
	c.readOnly = true
	return context.WithValue(engine.WithReadOnly(ctx), callKey{}, &c)
}

func checkPolicy(p *larder.Policy) error {
	if p == nil {
		return nil
	}
	if err := p.Check(); err != nil {
		return fmt.Errorf("httpcache: the policy: %w", err)
	}
	return nil
}

func (c *call) readsWith(method string) bool { return c.readOnly && method == http.MethodPost }

// inspect is the Middleware's method of that name for a client's request.
func (c *call) inspect(r *http.Request, route *route) request {
	q := request{Request: r, route: route, call: c, accepts: identity.set(), prefers: identity.set()}
	switch {
	case c.readsWith(r.Method):
		if c.bodyHash == "" {
			q.bypass = detailRequestBody
		}
	case !isRead(r.Method):
		q.bypass = detailMethod
		return q
	case r.Body != nil && r.Body != http.NoBody: // a client's ContentLength of zero may mean unknown
		q.bypass = detailRequestBody
	}
	for name, values := range r.Header {
		q.note(name, values)
	}
	q.tokens, q.cookies = 0, nil // they are in the key, so whoever finds a response may have it
	switch {
	case engine.ScopeOf(r.Context()).Bypass:
		q.passFor(detailBypass)
	case c.policy != nil && c.policy.NoStore:
		q.passFor(detailRequestNoStore)
	case r.Method == http.MethodPost && (q.conditional || q.ranged):
		q.passFor(detailPrecondition)
	}
	return q
}

// maxKeyedBody is the largest body by which a POST is cached.
const maxKeyedBody = 256 << 10

// takeBody reads the body of a read-only POST, and returns a copy of the request
// that has none or, if it is too large, still has all of it.
func (c *call) takeBody(r *http.Request) (*http.Request, error) {
	r = r.WithContext(engine.WithReadOnly(r.Context()))
	if r.ContentLength > maxKeyedBody {
		return r, nil
	}
	if source := r.Body; source != nil {
		// Closing is the only way to end a read that blocks.
		stop := context.AfterFunc(r.Context(), func() { _ = source.Close() })
		body, err := io.ReadAll(io.LimitReader(source, maxKeyedBody+1))
		if !stop() {
			return nil, context.Cause(r.Context())
		}
		if err == nil && len(body) > maxKeyedBody {
			r.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(bytes.NewReader(body), source), source}
			return r, nil
		}
		if _ = source.Close(); err != nil {
			return nil, err
		}
		if r.ContentLength > 0 && r.ContentLength != int64(len(body)) {
			return nil, errors.New("httpcache: the request's body is not as long as its ContentLength")
		}
		c.body = body
	}
	r.Body, c.bodyHash = nil, keys.Hash(borrow(c.body))
	return r, nil
}

// restoreBody gives a request that takeBody has read a body of its own.
func (c *call) restoreBody(r *http.Request) {
	if c.bodyHash == "" {
		return
	}
	r.GetBody = func() (io.ReadCloser, error) {
		if len(c.body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(c.body)), nil
	}
	r.Body, _ = r.GetBody()
	r.ContentLength = int64(len(c.body))
}

// directives returns those that apply to the call's response, given the origin's
// own, and whether its lifetime is the policy's.
func (c *call) directives(r *http.Request, status int, d directives, said *statement) (_ directives, forced bool) {
	if c.user != "" || identifies(r) {
		d = d.forOneUser()
	}
	switch {
	case c.policy != nil:
		said.ceiling = cmp.Or(said.policy, said.ceiling)
		return d.under(*c.policy, status)
	case said.policy != nil:
		return d.under(*said.policy, status)
	}
	return d, false
}
