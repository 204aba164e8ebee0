package larder

import (
	"time"
	"unsafe"

	"github.com/larder-cache/larder/internal/deep"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/envelope"
)

// A record is the value of a query's entry. It holds the entry itself, just
// behind what a hit reads, so that the two share cache lines.
type record[V any] struct {
	validator string
	// period is the MaxAge before jitter, from which an adaptive policy goes on.
	period time.Duration

	// Result is that of a hit, but for its Age. Its Err is nil or a not-found.
	Result[V]
	entry engine.Entry
}

// recordOf returns the record that holds an entry of a query's. Going by
// entry.Value would make a hit wait for two cache misses in turn.
func recordOf[V any](entry *engine.Entry) *record[V] {
	return (*record[V])(unsafe.Add(unsafe.Pointer(entry), -int(unsafe.Offsetof((*record[V])(nil).entry))))
}

// recordBytes covers a record without its value and its entry.
const recordBytes = 104

// minKeep is the least time for which a stale value is kept for its next load to look at.
const minKeep = time.Hour

// content makes a record that has just been loaded ready for the engine.
func (r *record[V]) content(policy *Policy, conditional bool) engine.Content {
	r.LoadedAt = time.Now().Round(0)
	if policy.NoStore || (r.Err != nil && policy.NotFoundMaxAge == 0) {
		return engine.Content{Value: r, Into: &r.entry} // never kept, so not worth measuring
	}
	content := r.wrapped()
	switch {
	case r.Err != nil:
		content.MaxAge = policy.jittered(policy.NotFoundMaxAge)
	default:
		content.Lifetime = policy.lifetime(r.period)
		if conditional || policy.AdaptiveMaxAge > 0 {
			content.Keep = max(minKeep, r.period)
		}
	}
	return content
}

func (r *record[V]) wrapped() engine.Content {
	r.Status = Hit
	size := recordBytes + deep.Size(&r.Value) + int64(len(r.validator))
	if r.Err != nil {
		size += deep.Size(&r.Err)
	}
	return engine.Content{Value: r, Into: &r.entry, LoadTime: r.LoadTime, Size: size}
}

func (q *Query[K, V]) pack(value any, into *envelope.Envelope) (err error) {
	r := value.(*record[V])
	into.Validator, into.Period, into.NotFound = r.validator, r.period, r.Err != nil
	switch own, isDefault := q.options.Codec.(jsonCodec); {
	case into.NotFound:
	case isDefault:
		into.Payload, err = own.marshalInto(into.Payload, &r.Value)
	default:
		into.Payload, err = q.options.Codec.Marshal(&r.Value)
	}
	return err
}

func (q *Query[K, V]) unpack(from *envelope.Envelope) (engine.Content, error) {
	r := &record[V]{validator: from.Validator, period: from.Period, LoadedAt: from.Born, LoadTime: from.LoadTime}
	if from.NotFound {
		r.Err = ErrNotFound
	} else if err := q.options.Codec.Unmarshal(from.Payload, &r.Value); err != nil {
		return engine.Content{}, err
	}
	return r.wrapped(), nil
}
