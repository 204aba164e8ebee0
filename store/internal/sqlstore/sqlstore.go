// Package sqlstore holds what the Postgres and SQLite stores have in common.
package sqlstore

import (
	"crypto/sha256"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// DefaultMaxMarks is how many marks a ledger keeps unless it is told otherwise.
const DefaultMaxMarks = 100_000

// OpenTimeout is how long opening a store waits to learn whether it can work.
const OpenTimeout = time.Second

// ErrClosed is the error of a call to a store that has been closed.
var ErrClosed = errors.New("the store is closed")

// ParseMaxMarks reads the max_marks option of a URL.
func ParseMaxMarks(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, errors.New("max_marks must be a positive number")
	}
	return int(n), nil
}

// Digest stands for a key or a name in a table. Those may have any length, and
// an index's keys may not.
func Digest(key string) []byte {
	sum := sha256.Sum256([]byte(key))
	return sum[:]
}

// NewEpoch returns a random epoch, as SQL's signed integer.
func NewEpoch() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// Position converts a position to SQL's signed integer. One that does not fit
// stays beyond every head.
func Position(position uint64) int64 { return int64(min(position, math.MaxInt64)) }

// Micros converts a lifetime to microseconds, rounding up so that it stays positive.
func Micros(d time.Duration) int64 { return (d - 1).Microseconds() + 1 }
