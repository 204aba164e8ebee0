package conformance

import "testing"

func TestAuditsThatPassDirectlyPassThroughLarder(t *testing.T) {
	type result struct {
		Name, Failure string
		Hit           bool
	}
	each(t, everySetup, func(t *testing.T, s setup) {
		// Most audits ask only for __typename, which has no root field that a rule could name.
		r := s.start(t, "public, max-age=3600")
		runs := decode[[3][]result](t, startScript(t, "audit.mjs", r.direct.url, r.cached.url, r.cached.url).finish(t, ""))
		var passed, hits [3]int
		for run, results := range runs {
			for i, got := range results {
				if got.Failure == "" {
					passed[run]++
				} else if runs[0][i].Failure == "" {
					t.Errorf("run %d through Larder: %s: %s", run, got.Name, got.Failure)
				}
				if got.Hit {
					hits[run]++
				}
			}
		}
		t.Logf("MEASURED %s: of %d audits, %d pass directly, and %d and %d through Larder, with %d and %d hits",
			s.name, len(runs[0]), passed[0], passed[1], passed[2], hits[1], hits[2])
		if passed[0] < 40 || hits[2] < 20 || hits[2] <= hits[1] {
			t.Error("too few audits pass directly, or meet hits, to show anything")
		}
	})
}
