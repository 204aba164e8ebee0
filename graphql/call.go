package graphql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
	"github.com/larder-cache/larder/internal/quota"
)

// A call is one request to the endpoint, and what is to be done with it. It never
// changes once it has been read, since a background refresh may outlive the request.
type call struct {
	params
	way  way
	plan *plan // nil unless it is one operation that has been understood
	// plain is set if nothing is added to its document.
	plain bool
	// refusal says why it is not looked up, if so.
	refusal string
	// unseen are the tags to invalidate if a mutation has run whose entities cannot be seen.
	unseen []string

	method string
	url    url.URL
	// body is the client's own, whole, for a call that passes through.
	body io.ReadCloser
}

type way uint8

const (
	// passing sends the client's own request.
	passing way = iota
	// expanding sends a persisted query's document in place of its hash, and otherwise passes.
	expanding
	querying
	mutating
)

type callKey struct{ engine.OwnKey }

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// context carries the call past the HTTP cache. If it is to cross a network, it also tells the budget what it is.
func (c *call) context(ctx context.Context, remote bool) context.Context {
	if remote {
		if ctx = quota.WithGraphQL(ctx, c.operation); c.plan != nil && c.plan.Kind != gqldoc.Mutation {
			ctx = engine.WithReadOnly(ctx)
		}
	}
	return context.WithValue(ctx, callKey{}, c)
}

// operation names the document and its variables, so that the refusal of one does not hold back the whole endpoint.
func (c *call) operation() string {
	if c.plan == nil {
		return ""
	}
	return string(c.plan.Hash[:]) + string(c.variables)
}

// readCall reads a request, and its body into held. An error is Larder's own to answer with.
func (g *core) readCall(r *http.Request, held *buffer, introspect func() introspector) (*call, error) {
	c := &call{method: r.Method, url: *r.URL, body: r.Body, refusal: refusalUnread}
	posted := r.Method == http.MethodPost
	if r.Header["Upgrade"] != nil && !posted && !strings.EqualFold(r.Header.Get("Upgrade"), "h2c") {
		c.refusal = refusalStream
		return c, nil
	}
	if posted {
		if err := g.readBody(c, r, held); err != nil {
			return nil, err
		}
	}
	err := gqldoc.ErrMalformed
	if r.Method == http.MethodGet || (posted && isPlainJSON(r.Header)) {
		err = c.read(r.Method, r.URL.RawQuery, held.data)
	}
	if g.config.ForwardPersisted && (c.hash != nil || errors.Is(err, errBadHash)) {
		err = gqldoc.ErrMalformed
	}
	if err == nil || posted {
		g.awaitSchema(r.Context(), introspect)
	}
	if err == nil {
		c.plan, err = g.planFor(r.Context(), &c.params)
	}
	switch {
	case errors.Is(err, gqldoc.ErrMalformed) && posted:
		c.unseen, err = g.unseenIn(r, held.data)
		return c, err
	case errors.Is(err, gqldoc.ErrMalformed):
		return c, nil
	case err != nil:
		return nil, err
	case c.plan.Kind == gqldoc.Mutation && !posted:
		return nil, errMutationByGet
	}
	g.chooseWay(c, r.Header)
	return c, nil
}

var errMutationByGet = errors.New("a mutation must be sent with POST")

// readBody reads all of a POST's body but its uploaded files, and leaves in c one that is whole.
func (g *core) readBody(c *call, r *http.Request, held *buffer) error {
	if r.Body == nil {
		return nil
	}
	var err error
	if boundary := uploadBoundary(r.Header); boundary != "" {
		_, _ = uploadedOperations(io.TeeReader(r.Body, held), boundary) // a malformed one is the origin's to answer
		err = held.err
		c.body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(held.data), r.Body), r.Body}
	} else if r.ContentLength > held.limit {
		err = errTooLarge
	} else {
		held.data = make([]byte, 0, min(max(r.ContentLength, 0), freeBytes))
		_, err = io.CopyBuffer(held, struct{ io.Reader }{r.Body}, make([]byte, copySize(r.ContentLength)))
		c.body = io.NopCloser(bytes.NewReader(held.data))
	}
	if errors.Is(err, errTooLarge) {
		return fmt.Errorf("%w: the limit is %d bytes", err, held.limit)
	}
	return err
}

// copySize is that of the buffer through which a body is read. Most are far smaller than the largest.
func copySize(length int64) int64 {
	const largest = 4 << 10
	if length <= 0 {
		return largest
	}
	return min(length, largest)
}

// isPlainJSON reports whether a request's body is JSON in UTF-8, and not compressed.
func isPlainJSON(h http.Header) bool {
	types := h["Content-Type"]
	if len(types) != 1 || h["Content-Encoding"] != nil {
		return false
	}
	media, parameter, _ := strings.Cut(types[0], ";")
	parameter = strings.TrimSpace(parameter)
	return strings.EqualFold(strings.TrimSpace(media), "application/json") && (parameter == "" || strings.EqualFold(parameter, "charset=utf-8"))
}

// planFor returns the plan of a request, which it makes unless an earlier request has.
func (g *core) planFor(ctx context.Context, p *params) (made *plan, err error) {
	k := g.current.Load()
	if made = g.knownPlan(p, k); made == nil {
		document, err := p.text(p.document)
		if err == nil && p.document == nil {
			document, err = g.persisted(ctx, string(p.hash), "")
		}
		name, nameErr := p.text(p.name)
		if err = cmp.Or(err, nameErr); err == nil {
			made, err = g.newPlan(document, name, k)
		}
		if err != nil {
			return nil, err
		}
		key := p.planKey(g, k)
		if key.ID = strings.Clone(key.ID); !g.glancing {
			g.engine.Keep(key, made, made.size())
		}
	}
	if made.Unknown {
		g.doubtSchema()
	}
	if p.document != nil && p.hash != nil {
		_, err = g.persisted(ctx, string(p.hash), made.document)
	}
	return made, err
}

func (g *core) chooseWay(c *call, h http.Header) {
	p := c.plan
	c.refusal, c.plain = p.refusal, g.sendsPlain(p)
	if _, ok := withoutStreams(h["Accept"]); !ok || p.Incremental {
		c.refusal = cmp.Or(c.refusal, refusalStream)
	} else if p.Kind == gqldoc.Mutation && !g.config.Verbatim && !p.Unknown {
		c.way = mutating
	}
	switch {
	case c.refusal == "":
		c.way = querying
	case c.way == passing && c.hash != nil:
		c.way = expanding
	}
	if p.Kind == gqldoc.Mutation {
		c.unseen = p.unseenTags(c.variables)
	}
	if c.way != passing {
		c.url.RawQuery, c.url.ForceQuery = string(c.others), false
	}
}

// sendsPlain reports whether nothing is to be added to a plan's document for now.
func (g *core) sendsPlain(p *plan) bool {
	return g.config.Verbatim || g.engine.Now() < engine.Instant(p.plainUntil.Load())
}

// withoutStreams returns an Accept without the types that come in parts, and reports whether it leaves any.
func withoutStreams(lines []string) (accept []string, ok bool) {
	var kept []string
	for _, line := range lines {
		for member := range strings.SplitSeq(line, ",") {
			if lower := strings.ToLower(member); !strings.Contains(lower, "text/event-stream") && !strings.Contains(lower, "multipart/") {
				kept = append(kept, strings.TrimSpace(member))
			}
		}
	}
	if len(kept) == 0 {
		return nil, len(lines) == 0
	}
	return []string{strings.Join(kept, ", ")}, true
}

// sent returns the document that the origin is sent first.
func (c *call) sent() string {
	if c.plain {
		return c.plan.document
	}
	return c.plan.Augmented
}

// request returns the body of the call with a document.
func (c *call) request(document string) []byte {
	return appendRequest(make([]byte, 0, len(document)+len(c.variables)+128), document, c.plan.operationName, c.variables, c.extensions)
}

// post makes r, which has a header of its own, a POST of a body. Unless its answer may be a stream, that is asked for whole and plain.
func post(r *http.Request, body []byte, whole bool) {
	r.Method, r.ContentLength, r.TransferEncoding = http.MethodPost, int64(len(body)), nil
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	dropBodyFields(r.Header)
	r.Header["Content-Type"] = []string{"application/json"}
	for _, name := range [...]string{"If-None-Match", "If-Modified-Since", "Range", "If-Range"} {
		delete(r.Header, name)
	}
	if accept, _ := withoutStreams(r.Header["Accept"]); whole && accept != nil {
		r.Header["Accept"] = accept
	}
}

// dropBodyFields removes the headers that are about a request's body.
func dropBodyFields(h http.Header) {
	for _, name := range [...]string{"Content-Type", "Content-Length", "Content-Digest", "Content-Md5", "Expect"} {
		delete(h, name)
	}
}

// counted returns a context whose request is counted under the operation's name, if that is known.
func (c *call) counted(ctx context.Context, client bool) context.Context {
	var tally *engine.Tally
	if c.plan != nil {
		tally = c.plan.tally
	}
	return engine.WithOperation(ctx, client, tally)
}
