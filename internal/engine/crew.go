package engine

import "sync"

// A crew counts goroutines that exist only while there is work.
type crew struct {
	// mu also guards the work of whatever has the crew.
	mu      sync.Mutex
	running int
	// gone is closed, if there is one, when the last goroutine retires.
	gone chan struct{}
}

// retire is called with mu held.
func (c *crew) retire() {
	if c.running--; c.running == 0 && c.gone != nil {
		close(c.gone)
		c.gone = nil
	}
}

// drained returns a channel that is closed once no goroutine is left.
func (c *crew) drained() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := c.gone
	if gone == nil {
		if gone = make(chan struct{}); c.running > 0 {
			c.gone = gone
		} else {
			close(gone)
		}
	}
	return gone
}
