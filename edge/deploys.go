package edge

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file purges the responses of a deploy when another one starts, and again when
// its own last node has gone: in a rolling deploy it goes on filling the CDN until then.

const (
	// A deploy is alive while some node keeps a key of its own in the store.
	aliveEvery = 3 * tick
	aliveFor   = 10 * tick
	// missedTicks gives its nodes the time to write that key again after the store has lost it.
	missedTicks = 5
)

type roster struct {
	// known is the record's list, and retired are those to be marked in the next round.
	known, retired []ledger.Tag
	missed         map[ledger.Tag]int
	announcedAt    time.Time
}

func (p *purger) serves(deploy ledger.Tag) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deploys = append(p.deploys, deploy)
}

// withdraw undoes one call of serves, and reports whether another is in force.
func (p *purger) withdraw(deploy ledger.Tag) (served bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.deploys, deploy)
	p.deploys = slices.Delete(p.deploys, i, i+1)
	return slices.Contains(p.deploys, deploy)
}

func (p *purger) ownDeploys() []ledger.Tag {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.deploys)))
}

func (s *fleetSource) aliveKey(deploy ledger.Tag) string {
	return fmt.Sprintf("%s:alive:%x", s.key, deploy)
}

// newcomerKey holds the deploys of a node that the record lacks. If two write it at once, the other writes it again.
func (s *fleetSource) newcomerKey() string { return s.key + ":new" }

func (r *roster) lacks(deploys []ledger.Tag) bool {
	return slices.ContainsFunc(deploys, func(d ledger.Tag) bool { return !slices.Contains(r.known, d) })
}

func (s *fleetSource) announceDeploys(ctx context.Context) {
	own := s.ownDeploys()
	newcomer := s.roster.lacks(own)
	if len(own) == 0 || (!newcomer && time.Since(s.roster.announcedAt) < aliveEvery) {
		return
	}
	var writes []store.Write
	for _, deploy := range own {
		writes = append(writes, store.Write{Key: s.aliveKey(deploy), Value: []byte{1}, TTL: aliveFor})
	}
	if newcomer && !s.counts.Purging {
		list, _ := json.Marshal(own) // numbers
		writes = append(writes, store.Write{Key: s.newcomerKey(), Value: list, TTL: aliveFor})
	}
	s.roster.announcedAt = time.Now()
	_ = s.store.Write(ctx, writes) // a store that is full must not stop the purges; a deploy that seems gone is only purged
}

func (s *fleetSource) retireDeploys(ctx context.Context) error {
	r, own := &s.roster, s.ownDeploys()
	names := []string{s.newcomerKey()}
	checked := r.known[:min(len(r.known), store.MaxBatch-1)]
	for _, deploy := range checked {
		names = append(names, s.aliveKey(deploy))
	}
	values, err := s.store.GetMany(ctx, names)
	if err != nil {
		return err
	}
	missed := map[ledger.Tag]int{}
	for i, deploy := range checked {
		if values[1+i] == nil && !slices.Contains(own, deploy) {
			missed[deploy] = r.missed[deploy] + 1
		}
	}
	r.missed = missed
	r.known = slices.DeleteFunc(slices.Clone(r.known), func(deploy ledger.Tag) bool {
		if missed[deploy] < missedTicks {
			return false
		}
		r.retire(deploy)
		return true
	})

	var theirs []ledger.Tag
	_ = json.Unmarshal(values[0], &theirs) // mostly there is none
	r.admit(own)
	r.admit(theirs)
	return nil
}

// admit takes in one node's deploys. If any is new, all others are purged.
func (r *roster) admit(deploys []ledger.Tag) {
	if !r.lacks(deploys) {
		return
	}
	others := slices.DeleteFunc(r.known, func(d ledger.Tag) bool { return slices.Contains(deploys, d) })
	for _, deploy := range others {
		r.retire(deploy)
	}
	r.known = slices.Concat(others, deploys)
}

func (r *roster) retire(deploy ledger.Tag) {
	if !slices.Contains(r.retired, deploy) {
		r.retired = append(r.retired, deploy)
	}
}
