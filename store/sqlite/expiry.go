package sqlite

import "github.com/larder-cache/larder/store"

func lockEnd(t *session) int64  { return t.now + store.LockPeriod.Microseconds() }
func leaseEnd(t *session) int64 { return t.now + store.LeasePeriod.Microseconds() }

// A lock or a lease that ends more than its period from now was written by another clock: the file came
// from another machine, or this one's clock was set back. Its holder may be alive, so it is cut short, not dropped.

func expireLocks(t *session) {
	t.exec("DELETE FROM locks WHERE expires <= ?", t.now)
	t.exec("UPDATE locks SET expires = ?1 WHERE expires > ?1", lockEnd(t))
}

func expireLeases(t *session) {
	t.exec("DELETE FROM leases WHERE expires <= ?", t.now)
	t.exec("UPDATE leases SET expires = ?1 WHERE expires > ?1", leaseEnd(t))
}

func expireBoth(t *session) {
	expireLocks(t)
	expireLeases(t)
}
