package graphql

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/protect"
	"github.com/larder-cache/larder/internal/quota"
)

// This file makes a Transport's calls that the HTTP cache has no part in.

// seenThrough lets a mutation's caller leave, but waits for its answer all the same.
func (t *Transport) seenThrough(r *http.Request, c *call) (*http.Response, error) {
	caller := r.Context()
	if c.unseen == nil || caller.Done() == nil || caller.Err() != nil {
		return t.uncached(r, c)
	}
	ctx, untie, cancel := outlasting(caller)
	r = r.WithContext(ctx)
	r.Cancel = nil //nolint:staticcheck // http.Client closes it at its Timeout, along with the context
	var response *http.Response
	done := make(chan error, 1)
	go func() {
		err := protect.Call(func() (err error) {
			response, err = t.uncached(r, c)
			return err
		})
		untie()
		// Any body but a stream has been read by now. That is the caller's own to end.
		if body, streams := bodyOf(response).(*watchedBody); streams {
			stop := context.AfterFunc(caller, func() { cancel(); body.ended() })
			response.Body = &watchedBody{body, func() { stop(); cancel() }}
		} else {
			cancel()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return response, err
	case <-caller.Done():
		return nil, caller.Err()
	}
}

func (t *Transport) uncached(r *http.Request, c *call) (*http.Response, error) {
	g, ctx := t.core, r.Context()
	if c.way == mutating {
		post(r, c.request(c.sent()), true)
		reply := g.newReply(true)
		response, err := reply.fetch(t.paced, r)
		if err != nil {
			return nil, g.lost(ctx, c, err)
		}
		defer reply.body.release()
		if again := g.settleMutation(ctx, c, reply); reply.body.err != nil {
			return nil, fmt.Errorf("graphql: the mutation has run, but its answer could not be read: %w", reply.body.err)
		} else if !again {
			return reply.fill(response), nil
		}
		r = r.Clone(ctx)
	}
	if r.Body = c.body; c.way != passing {
		post(r, c.request(c.plan.document), c.way == mutating)
	}
	if c.unseen != nil {
		delete(r.Header, "Accept-Encoding")
	}
	response, err := t.paced.RoundTrip(r)
	switch {
	case err != nil:
		return nil, g.lost(ctx, c, err)
	case c.unseen == nil:
	case quota.IsJSON(response.Header):
		body, err := io.ReadAll(response.Body) // as the caller is about to
		if _ = response.Body.Close(); err != nil {
			return nil, g.lost(ctx, c, err)
		}
		g.settleUnseen(ctx, c, response.StatusCode, body)
		response.Body = io.NopCloser(bytes.NewReader(body))
	default:
		status := response.StatusCode
		g.settleUnseen(ctx, c, status, nil)
		// A stream's mutations may run after its head.
		response.Body = &watchedBody{response.Body, sync.OnceFunc(func() { g.settleUnseen(ctx, c, status, nil) })}
	}
	return response, nil
}

func bodyOf(response *http.Response) io.ReadCloser {
	if response == nil {
		return nil
	}
	return response.Body
}

// lost is for a call that has ended in an error, which it returns.
func (g *core) lost(ctx context.Context, c *call, err error) error {
	if !engine.IsHeldBack(err) {
		g.settleUnseen(ctx, c, 0, nil)
	}
	return err
}

// A watchedBody says when it has been read to its end, or closed.
type watchedBody struct {
	io.ReadCloser
	ended func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.ended()
	return b.ReadCloser.Close()
}
