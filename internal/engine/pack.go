package engine

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/protect"
)

// This file turns entries into a store's bytes and back.

// A Codec puts values into envelopes and takes them out.
type Codec struct {
	// Pack may use the spare capacity of the envelope's empty payload.
	Pack   func(value any, into *envelope.Envelope) error
	Unpack func(from *envelope.Envelope) (Content, error)

	// PackError describes a load's failure for the other nodes that wait for it, unless it is not theirs to share.
	PackError func(error) (text string, ok bool)
	// UnpackError returns nil for a text that it cannot read.
	UnpackError func(text string) error
}

// payloadRooms hold small payloads until they are copied into their envelopes.
var payloadRooms = sync.Pool{New: func() any { return new([4 << 10]byte) }}

// pack encodes an entry that is valid up to a stamp, without its first tags, which its key implies.
func (e *Engine) pack(entry *Entry, storeKey string, codec *Codec, implied int, epoch, stamp uint64) (data []byte, id uint32, err error) {
	room := payloadRooms.Get().(*[4 << 10]byte)
	defer payloadRooms.Put(room)
	packed := envelope.Envelope{
		ID: rand.Uint32() | 1, Epoch: epoch, Stamp: stamp, Expired: entry.expired.Load(),
		Born: time.Now().Add(-entry.Age(e.Now())), LoadTime: entry.LoadTime, Tags: entry.Tags[implied:],
		MaxAge: max(0, entry.TTL(entry.born)), StaleWhileRevalidate: entry.StaleWhileRevalidate, StaleIfError: entry.StaleIfError,
		Keep: entry.Keep, RefreshAhead: entry.RefreshAhead, Payload: room[:0],
	}
	if err = protect.Call(func() error { return codec.Pack(entry.Value, &packed) }); err == nil {
		data, err = e.format.Encode(storeKey, &packed)
	}
	if err != nil {
		entry.key.Space.storeErrors.Add(1)
		e.complain(entry.key.Space, complainEncode, slog.Any("error", err))
		return nil, 0, fmt.Errorf("larder: the value is in memory, but cannot be put in the store: %w", err)
	}
	return data, packed.ID, nil
}

// usefulFor returns an entry's TTL in a store.
func (e *Entry) usefulFor(now Instant) time.Duration {
	return max(time.Millisecond, later(e.TTL(now), max(e.StaleWhileRevalidate, e.StaleIfError, e.Keep)))
}

// unpack returns the entry in an envelope, without a stamp, or nil if it is damaged. tags are those that the key implies.
func (e *Engine) unpack(key Key, tags []string, codec *Codec, stored *envelope.Envelope) *Entry {
	var content Content
	err := e.format.Expand(stored)
	if err == nil {
		err = protect.Call(func() (err error) {
			content, err = codec.Unpack(stored)
			return err
		})
	}
	if err != nil {
		e.damaged(key, err)
		return nil
	}
	content.Age = max(0, time.Since(stored.Born))
	content.Lifetime = Lifetime{stored.MaxAge, stored.StaleWhileRevalidate, stored.StaleIfError, stored.Keep, stored.RefreshAhead}
	switch {
	case content.Signpost:
		tags = nil
	case len(stored.Tags) > 0:
		tags = slices.Concat(tags, stored.Tags)
	}
	entry := e.newEntry(key, content, tags, nil)
	entry.storedAs.Store(stored.ID)
	entry.expired.Store(stored.Expired)
	entry.read.Store(true)
	// Not a load's number: the entry that a load goes on to make must be told from this one.
	entry.sequence, entry.copied = e.sequence.Add(1), true
	return entry
}

// instantOf returns a time of another machine's on this one's clock, but none in the future.
func (e *Engine) instantOf(t time.Time) Instant { return e.Now() - max(0, time.Since(t)) }

func (e *Engine) damaged(key Key, err error) {
	if key.Space.storeErrors.Add(1); key.Space.scratch {
		return
	}
	e.complain(key.Space, complainDamaged, slog.String("key", key.inStore()), slog.Any("error", err))
}

// backlogShare divides the budget to give the most that the writes of finished loads may hold.
const backlogShare = 4

// reserveWrite refuses a write that nobody waits for if too many are under way. One that replaces a value is never dropped.
func (e *Engine) reserveWrite(key Key, size int64, awaited bool) bool {
	if before := e.backlog.Add(size) - size; before > e.memory.budget/backlogShare && !awaited {
		e.backlog.Add(-size)
		key.Space.storeErrors.Add(1)
		e.complain(key.Space, complainBacklog)
		return false
	}
	e.memory.inFlight.Add(size)
	return true
}

func (e *Engine) releaseWrite(size int64) {
	if size > 0 {
		e.backlog.Add(-size)
		e.Release(size)
	}
}
