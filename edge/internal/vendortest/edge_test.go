package vendortest

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/internal/grant"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/internal/testcdn"
)

// A site is a cache whose purger calls a stand-in.
type site struct {
	*testcdn.Server
	t      *testing.T
	cdn    edge.CDN
	cache  *larder.Cache
	edge   *edge.Edge
	nextID int
	// owed has each item that was invalidated, and how many purges had been accepted before that.
	owed map[string]int
}

func (v vendor) site(t *testing.T) *site {
	s := &site{t: t, owed: map[string]int{}}
	s.cdn, s.Server = v.start(t)
	var err error
	s.cache, err = larder.New(larder.Config{Memory: 64 << 20, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { _ = s.cache.Close() })
	s.edge, err = edge.New(s.cache, s.cdn)
	must(t, err)
	s.flush() // it starts with everything
	return s
}

// item returns what the CDN is sent for a tag.
func (s *site) item(tag ledger.Tag, path string) string {
	if s.cdn.Paths != nil {
		return path
	}
	return string(grant.Of(s.edge).AppendTag(nil, tag))
}

// invalidate takes n new tags, one call each.
func (s *site) invalidate(n int) {
	synctest.Wait()
	before := len(s.Purges())
	for range n {
		s.nextID++
		id := strconv.Itoa(s.nextID)
		must(s.t, s.cache.Invalidate(s.t.Context(), "product:"+id))
		s.owed[s.item(ledger.Hash("product:"+id), "/products/"+id+"/*")] = before
	}
}

func (s *site) flush() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*time.Minute)
	defer cancel()
	must(s.t, s.edge.Flush(ctx))
}

// settle checks that no tag is lost, and that nothing was refused by the time of the last repeat.
func (s *site) settle() {
	s.t.Helper()
	s.flush()
	last := map[string]int{}
	for i, purge := range s.Purges() {
		for _, item := range purge.Items {
			if !purge.Soft {
				last[item] = i + 1
			}
		}
	}
	everything := last[s.item(ledger.Everything, "/*")]
	for item, before := range s.owed {
		if max(last[item], everything) <= before {
			s.t.Fatalf("%s was never purged", item)
		}
	}
	time.Sleep(10 * time.Minute)
	if got := s.Refusals(); got.Limited > 0 || got.Invalid > 0 {
		s.t.Errorf("the CDN refused %+v", got)
	}
}

func (s *site) stats() larder.EdgeStats { return s.cache.Stats().Edges[0] }

func TestFewInvalidationsArePurgedOneByOne(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		s := v.site(t)
		s.invalidate(10)
		if s.settle(); s.stats().Collapses > 0 {
			t.Errorf("got %+v", s.stats())
		}
	})
}

func TestBurstStaysInsideTheLimits(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		s := v.site(t)
		for _, n := range []int{3000, 200, 1000} {
			s.invalidate(n)
			time.Sleep(5 * time.Second)
		}
		s.settle()
	})
}

func TestTrickleStaysInsideTheLimitsAndTheBill(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		s, start := v.site(t), time.Now()
		for range 600 { // long enough to spend every burst but Fastly's
			s.invalidate(1)
			time.Sleep(700 * time.Millisecond)
		}
		s.settle()
		billed := 0
		for _, purge := range s.Purges() {
			billed += len(purge.Items)
		}
		if most := 300 + int(time.Since(start).Minutes()); v.isCloudFront() && billed > most {
			t.Errorf("%d items were billed, want at most %d", billed, most)
		}
	})
}

func TestMinuteOfFailuresLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		s := v.site(t)
		for _, status := range []int{500, 502, 503, 429} {
			s.Fail(status)
			for range 10 {
				s.invalidate(1)
				time.Sleep(2 * time.Second)
			}
		}
		if stats := s.stats(); stats.Error == "" || stats.Pending == 0 || stats.Failures != int64(s.Refusals().Failed) {
			t.Errorf("got %+v after %+v", stats, s.Refusals())
		}
		s.Fail(0)
		s.settle()
	})
}
