package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/store"
)

var plainChecks = []check{
	{"SetGetDelete", setGetDelete},
	{"Values", values},
	{"ValuesAreLeftAlone", valuesAreLeftAlone},
	{"ConcurrentSets", concurrentSets},
	{"CancelledContext", cancelledContext},
}

var entryChecks = []check{
	{"Traits", traits},
	{"AwkwardKeys", awkwardKeys},
	{"LargeValues", largeValues},
	{"TTL", ttl},
	{"FullBatches", fullBatches},
	{"WritesInOrder", writesInOrder},
	{"CancelledBatches", cancelledBatches},
}

func setGetDelete(x *trial) {
	key, other := x.key("key"), x.key("other")
	x.expectValue(key, nil, "at first")
	x.delete(key)
	x.set(other, []byte("other"), lasting)
	for _, value := range []string{"a long first value", "second"} {
		x.set(key, []byte(value), lasting)
		x.expectValue(key, []byte(value), "after Set")
	}
	x.delete(key)
	x.expectValue(key, nil, "after Delete")
	x.expectValue(other, []byte("other"), "after changes to another key")
}

func values(x *trial) {
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	for i, value := range [][]byte{{}, {0}, []byte("007"), []byte("null"), everyByte, noise(125_000)} {
		x.set(x.key(i), value, lasting)
		x.expectValue(x.key(i), value, "after Set")
	}
}

func valuesAreLeftAlone(x *trial) {
	var originals, given, kept [][]byte
	for range 8 {
		value := noise(1000)
		originals, given = append(originals, bytes.Clone(value)), append(given, value)
		x.set(x.name, value, lasting)
		kept = append(kept, x.get(x.plain[0], x.name))
	}
	x.expect(slices.EqualFunc(given, originals, same), "the store changed a value that Set was given")
	x.expect(slices.EqualFunc(kept, originals, same), "the store changed a value that Get had returned")
}

func concurrentSets(x *trial) {
	const size = 4096
	x.together(8, func(i int, _ store.Shared) {
		s := x.plain[i%2]
		for round := range 10 {
			value := bytes.Repeat([]byte{byte(i*10 + round)}, size)
			x.succeed("Set", s.Set(x.ctx, x.key(i), value, lasting))
			x.succeed("Set", s.Set(x.ctx, x.name, value, lasting))
			x.expect(same(x.get(s, x.key(i)), value), "Get did not return the value that was just set")
			got := x.get(s, x.name)
			x.expect(len(got) == size && bytes.Count(got, got[:1]) == size, "Get returned %s, which nobody set", show(got))
		}
	})
}

// A store that has its answer at hand may give it, but must not pass a failure off as one.
func cancelledContext(x *trial) {
	s, ctx, value := x.plain[0], x.cancelled(), []byte("value")
	x.set(x.name, value, lasting)
	x.returns("a call with a cancelled context", func() {
		got, found, err := s.Get(ctx, x.name)
		x.expect(err != nil || found && same(got, value), "a cancelled Get returned %s and no error", show(got))
		if s.Set(ctx, x.key("new"), value, lasting) == nil {
			x.expectValue(x.key("new"), value, "after a cancelled Set returned nil")
		}
		if s.Delete(ctx, x.name) == nil {
			x.expectValue(x.name, nil, "after a cancelled Delete returned nil")
		}
	})
	x.set(x.key("later"), value, lasting)
	x.expectValue(x.key("later"), value, "after cancelled calls")
}

func traits(x *trial) {
	a, b := x.a.Traits(), x.b.Traits()
	x.expect(a == b && a.Timeout > 0, "the handles have traits %+v and %+v, want the same, with a timeout", a, b)
}

func awkwardKeys(x *trial) {
	keys := x.awkward()
	var locks []store.Lock
	var deletes []store.Write
	for i, key := range keys {
		x.set(key, fmt.Append(nil, i), lasting)
		locks = append(locks, store.Lock{Key: key, Owner: fmt.Sprint("owner", i)})
		deletes = append(deletes, store.Write{Key: key, Owner: locks[i].Owner, Delete: true})
	}
	for i, key := range keys {
		x.expectValue(key, fmt.Append(nil, i), fmt.Sprintf("of key %.60q", key))
	}
	x.relyOn(store.LockPeriod)
	for i, got := range x.lock(x.b, locks...) {
		x.expect(got.Holder == locks[i].Owner && same(got.Value, fmt.Append(nil, i)),
			"Lock of key %.60q returned holder %q and %s", keys[i], got.Holder, show(got.Value))
	}
	x.write(x.a, deletes...)
	for i, got := range x.getMany(x.b, keys...) {
		x.expect(got == nil, "key %.60q has %s after its owner deleted it", keys[i], show(got))
	}
}

func largeValues(x *trial) {
	medium, large := noise(125_000), noise(3<<20)
	x.write(x.a, put(x.key("medium"), medium), put(x.key("large"), large))
	x.expectValue(x.key("medium"), medium, "after Write")
	x.expectValue(x.key("large"), large, "after Write")
	got := x.lock(x.b, store.Lock{Key: x.key("large"), Owner: alice})[0].Value
	x.expect(same(got, large), "Lock returned %s, want %s", show(got), show(large))
	x.delete(x.key("large"))
}

func ttl(x *trial) {
	const brief = 200 * time.Millisecond
	value := []byte("value")
	x.set(x.key("shortened"), value, lasting)
	x.set(x.key("shortened"), value, brief)
	x.set(x.key("lengthened"), value, brief)
	x.set(x.key("lengthened"), value, lasting)
	x.set(x.key("instant"), value, time.Nanosecond)
	x.set(x.key("century"), value, 100*365*24*time.Hour)

	// A busy machine may never read within 200 ms, so a longer TTL shows that none is rounded down.
	const longer = 1900 * time.Millisecond
	x.write(x.a,
		store.Write{Key: x.key("written"), Value: value, TTL: brief},
		store.Write{Key: x.key("written instant"), Value: value, TTL: time.Nanosecond})
	x.outlast(brief)
	for _, key := range []string{"shortened", "instant", "written", "written instant"} {
		x.expectValue(x.key(key), nil, "after the TTL of "+key)
		got := x.lock(x.b, store.Lock{Key: x.key(key), Owner: alice})[0].Value
		x.expect(got == nil, "Lock returned %s after the TTL of %s", show(got), key)
	}
	x.expectValue(x.key("lengthened"), value, "after a TTL that was replaced")
	x.expectValue(x.key("century"), value, "with a TTL of a century")

	x.relyOn(longer)
	x.set(x.key("longer"), value, longer)
	time.Sleep(1100 * time.Millisecond)
	x.expectValue(x.key("longer"), value, "before its TTL")
}

func fullBatches(x *trial) {
	const distinct = 100
	var keys []string
	var writes []store.Write
	var locks []store.Lock
	want := map[string][]byte{}
	for i := range store.MaxBatch {
		key := x.key(i % distinct)
		w := put(key, fmt.Append(nil, i))
		if i%7 == 0 {
			w = store.Write{Key: key, Delete: true}
		}
		keys, writes, want[key] = append(keys, key), append(writes, w), w.Value
		locks = append(locks, store.Lock{Key: key, Owner: fmt.Sprint("owner", i%distinct)})
	}
	x.write(x.a, writes...)
	for i, got := range x.getMany(x.b, keys...) {
		x.expect(same(got, want[keys[i]]), "item %d of GetMany is %s, want %s", i, show(got), show(want[keys[i]]))
	}
	x.relyOn(store.LockPeriod)
	for i, got := range x.lock(x.b, locks...) {
		x.expect(got.Holder == locks[i].Owner && same(got.Value, want[keys[i]]),
			"item %d of Lock has holder %q and %s, want %q and %s", i, got.Holder, show(got.Value), locks[i].Owner, show(want[keys[i]]))
	}
	x.succeed("Renew", x.a.Renew(x.ctx, locks))

	// The first write to each key releases its lock, so the others do nothing.
	for i, l := range locks {
		writes[i] = store.Write{Key: l.Key, Owner: l.Owner, Value: fmt.Append(nil, "owned", i), TTL: lasting}
	}
	x.write(x.a, writes...)
	for i, got := range x.getMany(x.b, keys...) {
		first := writes[i%distinct].Value
		x.expect(same(got, first), "after its owner's writes, item %d of GetMany is %s, want %s", i, show(got), show(first))
	}
}

func writesInOrder(x *trial) {
	first, second := []byte("first"), []byte("second")
	x.write(x.a,
		put(x.key(0), first), put(x.key(1), first), store.Write{Key: x.key(2), Delete: true}, put(x.key(3), first),
		put(x.key(0), second), store.Write{Key: x.key(1), Delete: true}, put(x.key(2), second), store.Write{Key: x.key(3)},
		put(x.key(4), []byte{}))
	for i, want := range [][]byte{second, nil, second, first, {}} {
		x.expectValue(x.key(i), want, fmt.Sprint("of key ", i, " after the batch"))
	}
}

func cancelledBatches(x *trial) {
	ctx, value := x.cancelled(), []byte("value")
	x.set(x.name, value, lasting)
	x.returns("a batch with a cancelled context", func() {
		got, err := x.a.GetMany(ctx, []string{x.name})
		x.expect(err != nil || len(got) == 1 && same(got[0], value), "a cancelled GetMany returned %q and no error", got)
		locks := []store.Lock{{Key: x.name, Owner: alice}}
		locked, err := x.a.Lock(ctx, locks)
		x.expect(err != nil || len(locked) == 1 && locked[0].Holder == alice, "a cancelled Lock returned %q and no error", locked)
		_ = x.a.Renew(ctx, locks) // either answer is right
		if x.a.Write(ctx, []store.Write{put(x.key("new"), value)}) == nil {
			x.expectValue(x.key("new"), value, "after a cancelled Write returned nil")
		}
	})
}

func put(key string, value []byte) store.Write {
	return store.Write{Key: key, Value: value, TTL: lasting}
}

func (x *trial) set(key string, value []byte, ttl time.Duration) {
	x.succeed("Set", x.plain[0].Set(x.ctx, key, value, ttl))
}

func (x *trial) delete(key string) { x.succeed("Delete", x.plain[1].Delete(x.ctx, key)) }

func (x *trial) write(s store.Shared, writes ...store.Write) {
	x.succeed("Write", s.Write(x.ctx, writes))
}

// get returns nil only for a key that has no value.
func (x *trial) get(s store.Store, key string) []byte {
	value, found, err := s.Get(x.ctx, key)
	x.succeed("Get", err)
	if !found {
		return nil
	}
	if value == nil {
		return []byte{}
	}
	return value
}

func (x *trial) getMany(s store.Shared, keys ...string) [][]byte {
	values, err := s.GetMany(x.ctx, keys)
	x.succeed("GetMany", err)
	x.expect(len(values) == len(keys), "GetMany returned %d values for %d keys", len(values), len(keys))
	return values
}

// expectValue reads a key through both handles, and in both ways.
func (x *trial) expectValue(key string, want []byte, when string) {
	got := x.get(x.plain[1], key)
	x.expect(same(got, want), "Get %s: %s, want %s", when, show(got), show(want))
	if x.a != nil {
		got = x.getMany(x.a, key)[0]
	} else {
		got = x.get(x.plain[0], key)
	}
	x.expect(same(got, want), "a read through the other handle %s: %s, want %s", when, show(got), show(want))
}

func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func show(value []byte) string {
	if value == nil {
		return "no value"
	}
	return fmt.Sprintf("%.24q (%d bytes)", value, len(value))
}

// checkUsage can ask little, since other checks write at the same time and any figure may be unknown.
func checkUsage(x *trial) {
	usage, err := x.a.(store.Measurer).Usage(x.ctx)
	x.succeed("Usage", err)
	x.expect(usage.Entries >= 0 && usage.Bytes >= 0 && usage.MaxBytes >= 0, "Usage returned %+v", usage)
}
