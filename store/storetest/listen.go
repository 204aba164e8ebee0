package storetest

import (
	"context"
	"time"

	"github.com/larder-cache/larder/store"
)

var listenChecks = []check{
	{"ListenRingsForMarks", listenRingsForMarks},
	{"ListenRingsForAcknowledgements", listenRingsForAcknowledgements},
	{"ListenUnderAwkwardName", listenUnderAwkwardName},
	{"CancelledListen", cancelledListen},
}

func listenRingsForMarks(x *trial) {
	m, other := x.begin(x.name), x.begin(x.key("other"))
	first, second := m.listen(), m.listen()
	tags := freshTags(3)
	for _, r := range []store.Request{{Hard: tags}, {Soft: tags}, {Hard: tags[:1], Soft: tags[:2]}, {Soft: freshTags(store.MaxTags)}} {
		other.mark(freshTags(1), nil)
		m.mark(r.Hard, r.Soft)
		first.await("a mark", m.reachesHead)
		second.await("a mark", m.reachesHead)
	}
	first.stop()
	m.mark(tags, nil)
	second.await("a mark made after another listener had stopped", m.reachesHead)
	second.stop()
}

func listenRingsForAcknowledgements(x *trial) {
	m := x.settled()
	x.relyOn(store.LeasePeriod)
	m.lease(alice, 0)
	m.lease(bob, 1)
	l := m.listen()
	for position, name := range []string{alice, bob} {
		want := uint64(position + 1)
		if name == alice {
			m.lease(name, m.head)
		} else {
			m.release(name)
		}
		l.await("a move of the acknowledged position", func(got store.Update) bool {
			x.expect(got.Acknowledged <= want, "Listen gave %s, when only %d was acknowledged", describe(got), want)
			return got.Acknowledged == want
		})
	}
	l.stop()
}

func listenUnderAwkwardName(x *trial) {
	m := x.begin(x.name + "\x00\xff{*}'\" " + string(noise(200)))
	l := m.listen()
	m.mark(freshTags(1), nil)
	l.await("a mark", m.reachesHead)
	l.stop()
}

func cancelledListen(x *trial) {
	x.returns("Listen with a cancelled context", func() {
		_ = x.a.Listen(x.cancelled(), x.name, func(store.Update) {}) // any result is right
	})
}

type listener struct {
	m      *model
	rings  chan store.Update
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// listen returns once Listen has rung to say that it has begun.
func (m *model) listen() *listener {
	ctx, cancel := context.WithCancel(m.x.ctx)
	l := &listener{m: m, rings: make(chan store.Update, 1024), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(l.done)
		l.err = m.x.b.Listen(ctx, m.name, func(u store.Update) {
			select {
			case l.rings <- u:
			default:
			}
		})
	}()
	l.await("its start", func(store.Update) bool { return true })
	return l
}

// await waits for a ring that is zero or has the news, and checks those that are not zero.
func (l *listener) await(what string, hasNews func(store.Update) bool) {
	m := l.m
	for {
		select {
		case got := <-l.rings:
			if isZero(got) {
				return
			}
			m.x.expectStretch("Listen", got)
			m.x.expect(got.Epoch == m.epoch && got.Head <= m.head, "Listen gave %s, want epoch %d and a head up to %d", describe(got), m.epoch, m.head)
			if got.Head == m.head { // the model has no older state to compare with
				m.expectMarks("Listen", got, m.between(got.From, got.Through), 0, time.Time{}) // a ring may be of any age
			}
			if hasNews(got) {
				return
			}
		case <-l.done:
			m.x.expect(false, "Listen did not ring for %s, and returned %v", what, l.err)
		case <-m.x.ctx.Done():
			m.x.expect(false, "Listen did not ring for %s", what)
		}
	}
}

func (l *listener) stop() {
	l.cancel()
	l.m.x.returns("Listen, once its context was done,", func() { <-l.done })
}

func (m *model) reachesHead(got store.Update) bool { return got.Head == m.head }
