package edge

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// This file decides which node purges a CDN, and keeps what the next one needs. docs/formats.md has the format.

const recordLifetime = 400 * 24 * time.Hour

// A record says how far a CDN has been purged. An older one costs purges and is
// never wrong, so a node that has lost the lock without knowing may still write it.
type record struct {
	// Every mark of the Epoch up to Sent has been purged once, and up to Done for the last time.
	Epoch      uint64
	Sent, Done position
	// Checkpoints lie after Done, in order. With them the next holder makes only the repeats of what has been sent.
	Checkpoints []checkpoint `json:",omitempty"`
	// Deploys are those whose responses the CDN may hold.
	Deploys []ledger.Tag
	Stats   engine.EdgeStats
}

// By the time At, every mark up to Sent had been purged once. The clock is another
// machine's, so one that is behind makes a repeat early by as much.
type checkpoint struct {
	Sent position
	At   time.Time
}

// checkpointEvery bounds their number. The last is moved forward until it is that far from the one before.
const checkpointEvery = 2 * time.Second

func (s *fleetSource) checkpoint(r *record) {
	kept := slices.DeleteFunc(s.checkpoints, func(c checkpoint) bool { return c.Sent <= r.Done })
	if n := len(kept); r.Sent > r.Done && (n == 0 || r.Sent > kept[n-1].Sent) {
		if n >= 2 && kept[n-1].At.Sub(kept[n-2].At) < max(checkpointEvery, s.engine.LoadTimeout()/32) {
			kept = kept[:n-1]
		}
		kept = append(kept, checkpoint{r.Sent, time.Now()})
	}
	s.checkpoints, r.Checkpoints = kept, kept
}

// sentAt returns when a position is known to have been purged once, or the zero time.
func (s *fleetSource) sentAt(at position) time.Time {
	for _, c := range s.checkpoints {
		if at <= c.Sent {
			if now := time.Now(); c.At.After(now) {
				return now
			}
			return c.At
		}
	}
	return time.Time{}
}

// storeKey changes with whatever decides which responses a purge reaches.
func (p *purger) storeKey() string {
	return p.engine.Name + ":edge:v1:" + keys.Hash(fmt.Sprintf("%q %q %q", p.Name, p.Headers.Tags, p.Paths))[:12]
}

// contend takes or renews the lock, or reads what its holder has stored.
func (s *fleetSource) contend(ctx context.Context) error {
	answers, err := s.store.Lock(ctx, []store.Lock{{Key: s.key, Owner: s.owner}})
	if err != nil {
		return err
	}
	var r record
	if s.stored = answers[0].Value; json.Unmarshal(s.stored, &r) != nil {
		r = record{Sent: lost, Done: lost}
	} else {
		s.recorded = true
	}
	held := answers[0].Holder == s.owner
	if held && s.counts.Purging {
		return nil
	}
	s.stopListening()
	if s.stopListening = func() {}; held {
		s.stopListening = s.listen()
		s.engine.Log.Info("larder: this node now purges the CDN", "cdn", s.Name)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed()
	s.queue.clear()
	s.epoch, s.through, s.read, s.waves = r.Epoch, r.Done, r.Done, nil
	if s.checkpoints = slices.Clone(r.Checkpoints); held && r.Done == lost && len(r.Checkpoints) > 0 {
		// Everything had been purged once, so the marks until then need not be read.
		s.through, s.read = r.Checkpoints[0].Sent, r.Checkpoints[0].Sent
		s.queue.recall(target{name: s.everything}, lost, s.sentAt(s.read))
	}
	s.theirs, s.counts, s.roster.known, s.roster.retired = r, r.Stats, r.Deploys, nil
	s.counts.Name, s.counts.Purging, s.counts.Error = s.Name, held, ""
	return nil
}

func (s *fleetSource) keepRecords(ctx context.Context) error {
	if s.announceDeploys(ctx); !s.counts.Purging {
		return nil
	}
	if err := s.retireDeploys(ctx); err != nil {
		return err
	}
	// Before the record forgets them, since from then on only the ledger says that they are to be purged.
	if len(s.roster.retired) > 0 {
		if _, err := s.sync(ctx); err != nil {
			return err
		}
	}
	return s.save(ctx, "")
}

// save writes the record if it has changed. Given the lock's owner, it also releases the lock.
func (s *fleetSource) save(ctx context.Context, owner string) error {
	s.mu.Lock()
	r := s.state()
	s.mu.Unlock()
	s.checkpoint(&r)
	r.Deploys = slices.Concat(s.roster.known, s.roster.retired)
	value, err := json.Marshal(r)
	if err != nil || (owner == "" && bytes.Equal(value, s.stored)) {
		return err
	}
	return s.store.Write(ctx, []store.Write{{Key: s.key, Owner: owner, Value: value, TTL: recordLifetime}})
}

func (s *fleetSource) leave() {
	if s.stopListening(); s.counts.Purging && s.storeError == "" {
		// If it fails, the lock runs out and the next holder starts from an older record.
		_ = withPatience(context.Background(), func(ctx context.Context) error { return s.save(ctx, s.owner) })
	}
}
