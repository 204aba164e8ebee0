package httpcache

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/larder-cache/larder/internal/engine"
)

// A waitEnd is what a request does after waiting for another's load.
type waitEnd uint8

const (
	answered waitEnd = iota
	lookAgain
	loadAlone
)

// wait answers the request from a load that it has joined, if that load's
// response could have been stored and then served to it.
func (x *exchange) wait(load *engine.Load) waitEnd {
	x.await(load)
	preview, published := load.Preview()
	for {
		if preview != nil {
			if end, decided := x.joinFill(load, preview.(*fill)); decided {
				return end
			}
			preview, published = nil, nil
		}
		select {
		case <-published:
			preview, _ = load.Preview()
		case <-load.Done():
			return x.takeResult(load)
		case <-x.Context().Done():
			x.fail(timedOut(load), true)
			return answered
		}
	}
}

// joinFill streams a body that is still arriving. It decides nothing if the request needs the whole of it first.
func (x *exchange) joinFill(load *engine.Load, l *fill) (end waitEnd, decided bool) {
	switch o := l.object; {
	case !load.Suits(&x.view):
		load.Withdraw()
		return lookAgain, true
	case !isVariantFor(&x.request, l.key, o):
		return lookAgain, true
	case !x.mayHave(o) || !shareable(l.terms.lifetime):
		return loadAlone, true
	case x.engine.Now()-l.arrived >= l.terms.lifetime.MaxAge+l.terms.lifetime.StaleWhileRevalidate:
		// It has gone stale while it streams. The next load is shared in its turn.
		load.Withdraw()
		return lookAgain, true
	case x.ranged || x.conditional || x.Method == http.MethodHead || (o.recodable && !x.accepts.has(o.coding)):
		return 0, false
	case o.byDefault():
		return 0, false // see showsVisitor
	case o.length == 0:
		return 0, false // the head would complete the response before all of its tags are known
	}
	c := l.join()
	if c == nil {
		return 0, false
	}
	defer x.tagOuterLoad(load)
	if !x.stream(l, c, load) {
		x.abort()
	}
	return answered, true
}

func (x *exchange) takeResult(load *engine.Load) waitEnd {
	entry, err := load.Result()
	if err != nil {
		return x.shareFailure(load, err)
	}
	if load.FromStore() {
		x.copies = append(x.copies, entry)
		return lookAgain
	}
	if entry == nil || !load.Suits(&x.view) {
		return lookAgain
	}
	o := entry.Value.(*object)
	switch {
	case !isVariantFor(&x.request, entry.Key(), o):
		return lookAgain
	case !shareable(entry.Lifetime) || !x.serves(&x.request, entry, o):
		return loadAlone
	}
	result := outcome{status: engine.Miss, forward: x.forward, collapsed: true}
	result.inherit(load)
	x.send(entry, o, result, x.engine.Now())
	return answered
}

// shareFailure never passes on the origin's own error page, which may be about the
// leader. Only the fact that the origin is out of reach, or is being spared, is shared.
func (x *exchange) shareFailure(load *engine.Load, err error) waitEnd {
	if errors.Is(err, engine.ErrClosed) {
		return loadAlone
	}
	failure, late := asOriginError(err), errors.Is(err, context.DeadlineExceeded)
	if late {
		failure = timedOut(load)
	}
	switch _, ok := x.standIn(failure); {
	case ok:
	case failure.held != nil && load.Outranked():
		return lookAgain
	case late:
	case failure.held != nil:
		// Another credential may have a quota of its own.
		if failure.asker != x.asker() {
			return loadAlone
		}
	case !failure.anonymous || failure.status == 0 || !failure.unreachable():
		return loadAlone
	}
	x.fail(failure, true)
	return answered
}

// fail answers with a stored response or, if none may stand in, an error.
func (x *exchange) fail(failure *originError, collapsed bool) {
	if found, ok := x.standIn(failure); ok {
		x.sendStandIn(found, failure, collapsed)
		return
	}
	if p, ok := x.w.(*pipe); ok && (failure.held != nil || failure.status == 0) {
		x.meter.count(x.engine, &outcome{status: engine.Miss, detail: failure.detail()}, false)
		p.fail(cmp.Or(failure.held, errTimeout))
		return
	}
	status := cmp.Or(failure.status, http.StatusGatewayTimeout)
	if failure.held != nil {
		status = describeHold(x.w.Header(), failure.held)
	}
	x.refuse(status, outcome{status: engine.Miss, forward: x.forward, collapsed: collapsed, detail: failure.detail()})
}
