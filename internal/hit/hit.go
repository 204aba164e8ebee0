// Package hit lets the gateway's listener ask the HTTP middleware for a fresh
// hit as HTTP/1.1 bytes. It is not public because a listener that answers by
// itself would skip an application's own middleware.
package hit

import (
	"io"
	"net/http"
)

// Func answers r if it is a fresh hit. It appends the response's head to dst.
//
// It keeps no reference to r or to its strings, and r.URL may be nil.
type Func func(r *http.Request, dst []byte) (Response, bool)

// Response is a whole HTTP/1.1 response.
type Response struct {
	Head, Body []byte
	// Done, if it is not nil, must be called once Body has been sent.
	Done func()
}

// Handle holds a Func inside an exported type, without an exported method.
type Handle struct{ answer Func }

// NewHandle wraps a Func.
func NewHandle(answer Func) Handle { return Handle{answer} }

func (h Handle) hitFunc() Func { return h.answer }

// Of returns the Func of anything that embeds a Handle.
func Of(owner interface{ hitFunc() Func }) Func { return owner.hitFunc() }

// A Body is the whole body of a POST that is offered to a Func, as its r.Body.
type Body struct {
	io.ReadCloser // nil: the bytes are not to be consumed
	Bytes         []byte
}
