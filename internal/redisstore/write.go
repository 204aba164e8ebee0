package redisstore

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/larder-cache/larder/internal/single"
	"github.com/larder-cache/larder/store"
)

func keyOfWrite(w store.Write) string { return w.Key }

// Set implements [store.Store].
func (s *Store) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return single.Set(ctx, s, key, value, ttl)
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	return single.Delete(ctx, s, key)
}

// Write implements [store.Shared]. A key whose new value finds no room loses its old one,
// which the next holder of its lock would take for the result of this write.
func (s *Store) Write(ctx context.Context, writes []store.Write) error {
	var first error
	for len(writes) > 0 {
		n := s.fitting(writes)
		part := writes[:max(n, 1)]
		writes = writes[len(part):]
		if n == 0 {
			first = cmp.Or(first, fmt.Errorf("a value of %d bytes does not fit in a request", len(part[0].Value)))
			part = withoutValues(part)
		}
		refusal, err := s.write(ctx, part)
		if err != nil {
			return s.named(err)
		}
		first = cmp.Or(first, refusal)
	}
	return s.named(first)
}

// fitting counts the writes, from the first, that one request can carry.
func (s *Store) fitting(writes []store.Write) int {
	const (
		perKeyByte = 2 * 6 // in two keys, and escaped at worst
		perWrite   = 200   // the keys' fixed parts, the owner, the lifetime and punctuation
	)
	room := s.config.MaxRequest
	for i, w := range writes {
		size := len(w.Value)
		if s.config.Text {
			size = base64.StdEncoding.EncodedLen(size)
		}
		if room -= size + perKeyByte*len(w.Key) + perWrite; room < 0 {
			return i
		}
	}
	return len(writes)
}

// write makes writes that fit in a request. If the server refuses values, as a full one
// does, it still releases their locks, and returns that refusal apart from other errors.
func (s *Store) write(ctx context.Context, writes []store.Write) (refusal, err error) {
	conn, err := s.transport.Conn(Values)
	if err != nil {
		return nil, err
	}
	b := divide(conn, writes, keyOfWrite)
	replies, err := b.run(ctx, conn, s.writeCommand)
	var refused []store.Write
	for g, reply := range replies {
		if _, ok := errors.AsType[ServerError](reply.Err); ok && slices.ContainsFunc(b.groups[g], hasValue) {
			refusal, refused = reply.Err, append(refused, b.groups[g]...)
		} else {
			err = cmp.Or(err, reply.Err)
		}
	}
	if refused != nil {
		_, failure := s.write(ctx, withoutValues(refused))
		err = cmp.Or(err, failure)
	}
	return refusal, err
}

func hasValue(w store.Write) bool { return w.Value != nil }

// withoutValues turns each write of a value into a deletion.
func withoutValues(writes []store.Write) []store.Write {
	writes = slices.Clone(writes)
	for i, w := range writes {
		if hasValue(w) {
			writes[i] = store.Write{Key: w.Key, Owner: w.Owner, Delete: true}
		}
	}
	return writes
}

func (s *Store) writeCommand(writes []store.Write) Command {
	if w := writes[0]; len(writes) == 1 && w.Owner == "" && hasValue(w) {
		// With no lock to check, the server need not copy the value through Lua.
		return Command{
			Head: []string{"SET"},
			Keys: entryKeys(writes, keyOfWrite, ""),
			Args: []string{s.encode(w.Value), "PX", milliseconds(w.TTL)},
		}
	}
	script := s.scripts.release
	args := make([]string, 0, 3*len(writes))
	for _, w := range writes {
		switch {
		case hasValue(w):
			script = s.scripts.write
			args = append(args, w.Owner, milliseconds(w.TTL), s.encode(w.Value))
		case w.Delete:
			args = append(args, w.Owner, "delete", "")
		default:
			args = append(args, w.Owner, "keep", "")
		}
	}
	return script.call(entryAndLockKeys(writes, keyOfWrite), args)
}

func (s *Store) encode(value []byte) string {
	if s.config.Text {
		return base64.StdEncoding.EncodeToString(value)
	}
	// The contract lets a store keep a value, so nobody changes it any more.
	return unsafe.String(unsafe.SliceData(value), len(value))
}

// milliseconds rounds up, and is never zero, which the server would refuse.
func milliseconds(ttl time.Duration) string {
	return strconv.FormatInt((max(ttl, 1)-1).Milliseconds()+1, 10)
}
