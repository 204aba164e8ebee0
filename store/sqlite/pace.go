package sqlite

import (
	"context"
	"time"
)

// SQLite's write lock has no queue. A process that wrote without a break would keep the others
// from renewing their leases, so after each burst it pauses for long enough that they retry.
const (
	burst = 20 * time.Millisecond
	pause = 2 * retryWithin
)

// pace is when the current run of entry writes began, and when the last of them ended.
type pace struct{ began, ended time.Time }

// writeInTurn is write for entries and locks, which give way to the ledger.
func (s *Store) writeInTurn(ctx context.Context, work func(*session)) error {
	p, err := take(ctx, s.entryTurn)
	if err != nil {
		return s.failed(err)
	}
	defer func() { s.entryTurn <- p }()

	if idle := time.Since(p.ended); idle >= pause || p.ended.Sub(p.began) >= burst {
		if err := sleep(ctx, pause-idle); err != nil {
			return s.failed(err)
		}
		p.began = time.Now()
	}
	err = s.write(ctx, lazy, work)
	p.ended = time.Now()
	return err
}
