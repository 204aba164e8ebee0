package gateway

import (
	"slices"
	"sync"
	"time"
)

// idleConns holds the origin connections that await a request, the oldest first.
type idleConns struct {
	limit   int
	timeout time.Duration

	mu      sync.Mutex
	conns   []*originConn
	sweeper *time.Timer // set while a sweep is due
}

// take returns the most recently used connection on which the origin has been
// silent. Bytes that it sent unasked would be read as the next user's response.
func (i *idleConns) take() *originConn {
	for {
		c := i.pop()
		if c == nil || c.probe.silent() {
			return c
		}
		c.close()
	}
}

func (i *idleConns) pop() (c *originConn) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if last := len(i.conns) - 1; last >= 0 {
		c, i.conns[last], i.conns = i.conns[last], nil, i.conns[:last]
	}
	return c
}

func (i *idleConns) put(c *originConn) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.conns) >= i.limit {
		c.close()
		return
	}
	c.idleSince = time.Now()
	i.conns = append(i.conns, c)
	if i.sweeper == nil {
		i.sweeper = time.AfterFunc(i.timeout, func() { i.closeOlderThan(i.timeout) })
	}
}

func (i *idleConns) closeOlderThan(age time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.conns = slices.DeleteFunc(i.conns, func(c *originConn) bool {
		old := time.Since(c.idleSince) >= age
		if old {
			c.close()
		}
		return old
	})
	switch {
	case i.sweeper == nil:
	case len(i.conns) > 0:
		i.sweeper.Reset(i.timeout - time.Since(i.conns[0].idleSince))
	default:
		i.sweeper.Stop()
		i.sweeper = nil
	}
}
