package redis

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/larder-cache/larder/internal/redisstore"
)

var (
	errClosed     = errors.New("the store is closed")
	errConnecting = errors.New("not connected: the server has not answered")
)

// transport is a redisstore.Transport over rueidis.
type transport struct {
	link atomic.Pointer[link]

	life    context.Context // done once the store is closed
	end     context.CancelFunc
	workers sync.WaitGroup
}

// A link is a connection for each lane, or the reason for having none.
type link struct {
	values, control *conn
	err             error
}

func newTransport() *transport {
	t := &transport{}
	t.life, t.end = context.WithCancel(context.Background())
	t.link.Store(&link{err: errConnecting})
	return t
}

func (t *transport) Conn(lane redisstore.Lane) (redisstore.Conn, error) {
	l, err := t.current()
	switch {
	case err != nil:
		return nil, err
	case lane == redisstore.Control:
		return l.control, nil
	}
	return l.values, nil
}

func (t *transport) current() (*link, error) {
	if t.life.Err() != nil {
		return nil, errClosed
	}
	l := t.link.Load()
	return l, l.err
}

func (t *transport) close() {
	t.end()
	t.workers.Wait()
}
