// Package goccyonly is apart from the codec's tests because go vet rejects its method's signature.
package goccyonly

import "context"

// Contextual has a method that only goccy knows.
type Contextual struct{ N int }

// UnmarshalJSON shows that it was called.
func (c *Contextual) UnmarshalJSON(context.Context, []byte) error {
	c.N = -1
	return nil
}
