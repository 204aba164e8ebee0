package redisstore

import "strings"

// A cluster hashes the part of a key between braces. With the user's own braces escaped,
// that is the whole of the user's key, and nothing in it can pass for a suffix.
// The part is never empty, which would make the cluster hash the suffix too.
const (
	entryPrefix  = "larder:{k:"
	lockSuffix   = ":lock"
	ledgerPrefix = "larder:{n:"
	ledgerSuffix = ":ledger"
)

func ledgerKey(name string) string {
	var b strings.Builder
	return writeKey(&b, ledgerPrefix, name, ledgerSuffix)
}

// entryKeys returns the key of each item's entry, followed by the suffix.
func entryKeys[T any](items []T, key func(T) string, suffix string) []string {
	return appendEntryKeys(make([]string, 0, len(items)), items, key, suffix)
}

// entryAndLockKeys returns the key of each item's entry, and then of each one's lock.
func entryAndLockKeys[T any](items []T, key func(T) string) []string {
	n := len(items)
	keys := appendEntryKeys(make([]string, n, 2*n), items, key, lockSuffix)
	for i, lock := range keys[n:] {
		keys[i] = lock[:len(lock)-len(lockSuffix)]
	}
	return keys
}

// appendEntryKeys cuts all its keys from one allocation, unless some need escapes.
func appendEntryKeys[T any](keys []string, items []T, key func(T) string, suffix string) []string {
	size := 0
	for _, item := range items {
		size += len(entryPrefix) + len(key(item)) + len("}") + len(suffix)
	}
	var b strings.Builder
	b.Grow(size)
	for _, item := range items {
		keys = append(keys, writeKey(&b, entryPrefix, key(item), suffix))
	}
	return keys
}

// writeKey adds a key to b and returns it. It is printable ASCII, so JSON can carry it.
func writeKey(b *strings.Builder, prefix, name, suffix string) string {
	const digits = "0123456789ABCDEF"
	start, plain := b.Len(), 0
	b.WriteString(prefix)
	for i := range len(name) {
		if c := name[i]; c <= ' ' || c > '~' || c == '%' || c == '{' || c == '}' {
			b.WriteString(name[plain:i])
			b.Write([]byte{'%', digits[c>>4], digits[c&15]})
			plain = i + 1
		}
	}
	b.WriteString(name[plain:])
	b.WriteByte('}')
	b.WriteString(suffix)
	return b.String()[start:]
}
