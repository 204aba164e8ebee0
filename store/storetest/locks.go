package storetest

import (
	"fmt"
	"strconv"
	"time"

	"github.com/larder-cache/larder/store"
)

// Owners of locks and names of leases. Two are as long as can be and differ only
// in case, and one looks like a number.
const (
	alice = "0123456789abcdefghijklmnopqrstuv"
	bob   = "0123456789abcdefghijklmnopqrstuV"
	carol = "007"
)

var lockChecks = []check{
	{"LockExcludes", lockExcludes},
	{"LockOver", lockOver},
	{"LockRivalsInOneBatch", lockRivalsInOneBatch},
	{"LockContention", lockContention},
	{"LockSeesReleasingWrites", lockSeesReleasingWrites},
	{"LockExpires", lockExpires},
	{"LockIsRenewed", lockIsRenewed},
	{"RenewTakesNone", renewTakesNone},
	{"WriteReleases", writeReleases},
	{"WriteWithoutOwner", writeWithoutOwner},
}

func lockExcludes(x *trial) {
	value := []byte("value")
	x.relyOn(store.LockPeriod)
	x.expectHolder(store.Lock{Key: x.name, Owner: alice}, alice, "of a free key")
	x.expectValue(x.name, nil, "of a key that is only locked")
	x.expectHolder(store.Lock{Key: x.name, Owner: bob}, alice, "of a held key")
	x.expectHolder(store.Lock{Key: x.name, Owner: alice}, alice, "by its holder")
	x.expectHolder(store.Lock{Key: x.key("other"), Owner: bob}, bob, "of another key")
	x.set(x.name, value, lasting)
	got := x.lock(x.a, store.Lock{Key: x.name, Owner: bob})[0].Value
	x.expect(same(got, value), "a Lock that was refused returned %s, want %s", show(got), show(value))
}

func lockOver(x *trial) {
	value := []byte("value")
	x.set(x.name, value, lasting)
	x.relyOn(store.LockPeriod)
	x.expectHolder(store.Lock{Key: x.name, Owner: alice, Over: carol}, alice, "of a free key, over somebody")
	x.expectHolder(store.Lock{Key: x.name, Owner: bob, Over: carol}, alice, "over one who does not hold it")
	x.expectHolder(store.Lock{Key: x.name, Owner: bob, Over: alice}, bob, "over its holder")
	for _, w := range []store.Write{{Value: []byte("older"), TTL: lasting}, {Delete: true}, {}} {
		w.Key, w.Owner = x.name, alice
		x.write(x.a, w)
		x.expectValue(x.name, value, "after a Write by a former owner")
		x.expectHolder(store.Lock{Key: x.name, Owner: carol}, bob, "after a Write by a former owner")
	}
}

func lockRivalsInOneBatch(x *trial) {
	x.relyOn(store.LockPeriod)
	got := x.lock(x.a, store.Lock{Key: x.name, Owner: alice}, store.Lock{Key: x.name, Owner: bob})
	winner := got[0].Holder
	x.expect(winner == got[1].Holder && (winner == alice || winner == bob), "rivals in one batch were told %q", got)
	x.expectHolder(store.Lock{Key: x.name, Owner: carol}, winner, "after rivals in one batch")
}

// The rivals ask in different orders, which deadlocks a store that locks rows as they come.
func lockContention(x *trial) {
	const rivals, keys = 8, 16
	var told [keys][rivals]string
	x.relyOn(store.LockPeriod)
	x.together(rivals, func(i int, s store.Shared) {
		var locks []store.Lock
		for k := range keys {
			locks = append(locks, store.Lock{Key: x.key(k ^ (2*i + 1)), Owner: strconv.Itoa(i)})
		}
		for k, got := range x.lock(s, locks...) {
			told[k^(2*i+1)][i] = got.Holder
		}
	})
	for _, holders := range told {
		for _, holder := range holders {
			x.expect(holder != "" && holder == holders[0], "the rivals for one key were told of holders %q", holders)
		}
	}
}

// Each holder adds one to a counter, so a value read from before a release loses a count.
func lockSeesReleasingWrites(x *trial) {
	const workers, rounds = 4, 5
	var slowest [workers]time.Duration
	x.together(workers, func(i int, s store.Shared) {
		for round := 0; round < rounds; {
			owner, began := fmt.Sprint("w", i, "r", round), time.Now()
			got := x.lock(s, store.Lock{Key: x.name, Owner: owner})[0]
			if got.Holder != owner {
				time.Sleep(time.Millisecond)
				continue
			}
			x.write(s, store.Write{Key: x.name, Owner: owner, Value: fmt.Appendf(nil, "%s+", got.Value), TTL: lasting})
			slowest[i] = max(slowest[i], time.Since(began))
			round++
		}
	})
	for _, held := range slowest {
		if held > store.LockPeriod-slack {
			x.relyOn(0) // that lock may have run out
		}
	}
	count := len(x.get(x.a, x.name))
	x.expect(count == workers*rounds, "%d holders in turn counted to %d", workers*rounds, count)
}

func lockExpires(x *trial) {
	taken, renewed, written := x.key("taken"), x.key("renewed"), x.key("written")
	x.relyOn(store.LockPeriod)
	x.lock(x.a, store.Lock{Key: taken, Owner: alice}, store.Lock{Key: renewed, Owner: alice}, store.Lock{Key: written, Owner: alice})
	time.Sleep(store.LockPeriod * 6 / 10)
	// Neither of these may lengthen the lock.
	x.expectHolder(store.Lock{Key: taken, Owner: bob}, alice, "within LockPeriod")
	x.succeed("Renew", x.b.Renew(x.ctx, []store.Lock{{Key: taken, Owner: bob}}))
	x.outlast(store.LockPeriod * 4 / 10)

	x.expectHolder(store.Lock{Key: taken, Owner: bob}, bob, "after LockPeriod")
	x.succeed("Renew", x.a.Renew(x.ctx, []store.Lock{{Key: renewed, Owner: alice}}))
	x.expectHolder(store.Lock{Key: renewed, Owner: bob}, bob, "after a Renew that came too late")
	x.write(x.a, store.Write{Key: written, Owner: alice, Value: []byte("late"), TTL: lasting})
	x.expectValue(written, nil, "after a Write whose lock had run out")
}

func lockIsRenewed(x *trial) {
	renewed, retaken := store.Lock{Key: x.key("renewed"), Owner: alice}, store.Lock{Key: x.key("retaken"), Owner: alice}
	x.relyOn(store.LockPeriod)
	x.lock(x.a, renewed, retaken)
	x.renewHalfway(store.LockPeriod, func() {
		x.succeed("Renew", x.a.Renew(x.ctx, []store.Lock{renewed}))
		x.lock(x.a, retaken)
	}, func() {
		x.expectHolder(store.Lock{Key: renewed.Key, Owner: bob}, alice, "within LockPeriod of a Renew")
		x.expectHolder(store.Lock{Key: retaken.Key, Owner: bob}, alice, "within LockPeriod of its holder's second Lock")
	})
	x.expectHolder(store.Lock{Key: renewed.Key, Owner: bob}, bob, "a LockPeriod after a Renew")
}

// renewHalfway renews something that has just been taken for a period, calls held
// when only the renewal can be keeping it, and returns when that too has run out.
func (x *trial) renewHalfway(period time.Duration, renew, held func()) {
	time.Sleep(period / 2)
	firstEnd := x.validUntil
	x.relyOn(period)
	renew()
	renewed := time.Now()
	if renewed.After(firstEnd) {
		x.relyOn(0)
	}
	time.Sleep(period/2 + slack)
	held()
	x.outlast(period - time.Since(renewed))
}

func renewTakesNone(x *trial) {
	free, held := x.key("free"), x.key("held")
	x.relyOn(store.LockPeriod)
	x.lock(x.a, store.Lock{Key: held, Owner: alice})
	x.succeed("Renew", x.b.Renew(x.ctx, []store.Lock{{Key: free, Owner: bob}, {Key: held, Owner: bob, Over: alice}}))
	x.expectHolder(store.Lock{Key: free, Owner: carol}, carol, "after a Renew of a free key")
	x.expectHolder(store.Lock{Key: held, Owner: carol}, alice, "after a Renew by another")
}

func writeReleases(x *trial) {
	old, fresh := []byte("old"), []byte("fresh")
	for name, c := range map[string]struct {
		write store.Write
		want  []byte
	}{
		"a value":  {store.Write{Value: fresh, TTL: lasting}, fresh},
		"Delete":   {store.Write{Delete: true}, nil},
		"no value": {store.Write{}, old},
	} {
		key := x.key(name)
		c.write.Key, c.write.Owner = key, alice
		x.set(key, old, lasting)
		x.write(x.a, c.write)
		x.expectValue(key, old, "after a Write with "+name+" by one who never held the lock")
		x.relyOn(store.LockPeriod)
		x.lock(x.a, store.Lock{Key: key, Owner: alice})
		x.write(x.a, c.write)
		got := x.lock(x.b, store.Lock{Key: key, Owner: bob})[0]
		x.expect(got.Holder == bob && same(got.Value, c.want),
			"Lock after a Write with %s: holder %q and %s, want %q and %s", name, got.Holder, show(got.Value), bob, show(c.want))
	}
}

func writeWithoutOwner(x *trial) {
	value := []byte("value")
	x.relyOn(store.LockPeriod)
	x.lock(x.a, store.Lock{Key: x.name, Owner: alice})
	x.write(x.b, put(x.name, value))
	x.expectValue(x.name, value, "after a Write without an owner to a locked key")
	x.write(x.b, store.Write{Key: x.name, Delete: true})
	x.expectValue(x.name, nil, "after a Write without an owner deleted a locked key")
	x.expectHolder(store.Lock{Key: x.name, Owner: bob}, alice, "after writes without an owner")
}

func (x *trial) lock(s store.Shared, locks ...store.Lock) []store.Locked {
	answers, err := s.Lock(x.ctx, locks)
	x.succeed("Lock", err)
	x.expect(len(answers) == len(locks), "Lock returned %d answers for %d locks", len(answers), len(locks))
	return answers
}

// expectHolder asks for a lock, through one handle for alice and the other for her rivals.
func (x *trial) expectHolder(l store.Lock, want, when string) {
	s := x.b
	if l.Owner == alice {
		s = x.a
	}
	got := x.lock(s, l)[0].Holder
	x.expect(got == want, "Lock %s: %q asked and %q holds it, want %q", when, l.Owner, got, want)
}
