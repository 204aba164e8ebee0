package conformance

import (
	"flag"
	"strconv"
	"testing"
)

var (
	seed   = flag.Int("seed", 1, "fixes the differential test's operations")
	rounds = flag.Int("rounds", 24, "how many mutations the differential test makes in each of its nine trials")
)

// counts are explained in differential/trial.mjs.
type counts struct{ Answers, Hits, Invalid, Failed, Mutations, ByEntity, WithoutID, ByRule, Spared int }

func TestEveryAnswerEqualsTheOrigins(t *testing.T) {
	t.Parallel()
	for _, schema := range []string{"github", "storefront", "shop"} {
		for _, source := range []string{"introspected", "file", "none"} {
			t.Run(schema+"/"+source, func(t *testing.T) {
				t.Parallel()
				trial := startScript(t, "differential/main.mjs", schema, source, strconv.Itoa(*seed), strconv.Itoa(*rounds))
				got := decode[counts](t, trial.finish(t, startGateway(t, trial.line(t))))
				t.Logf("MEASURED %s, schema %s: %+v", schema, source, got)
				for _, floor := range []struct {
					what       string
					got, least int
				}{
					{"hits", got.Hits, 4 * *rounds},
					{"hits straight after a mutation", got.Spared, *rounds},
					{"answers invalidated by entity", got.ByEntity, *rounds / 3},
					{"of those that select no id", got.WithoutID, *rounds / 8},
					{"answers invalidated by a rule", got.ByRule, *rounds / 24},
					{"invalid requests", got.Invalid, *rounds / 12},
					{"answers with failed resolvers", got.Failed, *rounds / 24},
				} {
					if floor.got < floor.least {
						t.Errorf("%s: %d, but it takes %d to show anything", floor.what, floor.got, floor.least)
					}
				}
			})
		}
	}
}
