package edge

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
)

// A localSource follows the process's own ledger, when there is no shared one.
type localSource struct {
	*purger
	tail *ledger.Tail
}

func newLocalSource(p *purger) *localSource {
	p.counts.Purging = true
	return &localSource{p, p.engine.Tail(p.maxItems)}
}

func (s *localSource) follow(ctx context.Context) {
	// The last process may have left purges unsent. Its responses ended with it, so none is on its way.
	s.bring(ctx, wave{marks: ledger.Set{ledger.Everything: ledger.Hard}, from: lost, once: true})
	for ctx.Err() == nil {
		marks, through := s.tail.Take()
		s.bring(ctx, wave{marks: marks, from: s.through, through: position(through)})
		sleep(ctx, forever, s.tail.Ring)
	}
}

func (s *localSource) bring(ctx context.Context, w wave) {
	w.seenAt = time.Now()
	s.mu.Lock()
	s.waves = append(s.waves, w)
	s.mu.Unlock()
	s.admit(ctx)
}

func (s *localSource) head(context.Context) (uint64, position, error) {
	return 0, position(s.engine.Position()), nil
}

func (s *localSource) leave() {}
