package conformance

import (
	"strings"
	"testing"
)

// apolloTranscript has METHOD for that of a query's hash.
const apolloTranscript = `METHOD hash: PersistedQueryNotFound
POST document: MISS
{"product":{"name":"Tea","__typename":"Product"}}
METHOD hash: HIT
{"product":{"name":"Tea","__typename":"Product"}}
METHOD hash: MISS
{"product":{"name":"Jam","__typename":"Product"}}
POST hash: PersistedQueryNotFound
POST document: BYPASS
{"rename":{"price":3,"__typename":"Product"}}
METHOD hash: MISS
{"product":{"name":"Chai","__typename":"Product"}}
METHOD hash: HIT
{"product":{"name":"Jam","__typename":"Product"}}
POST hash: BYPASS
{"rename":{"price":3,"__typename":"Product"}}
METHOD hash: MISS
{"product":{"name":"Mate","__typename":"Product"}}
METHOD hash: HIT
{"product":{"name":"Mate","__typename":"Product"}}
`

func TestApolloClientPersistsQueriesThatTheOriginCannot(t *testing.T) {
	for _, method := range []string{"POST", "GET"} {
		t.Run(method, func(t *testing.T) {
			each(t, []setup{yogaGateway, gqlgenGateway}, func(t *testing.T, s setup) {
				got := startScript(t, "apollo.mjs", s.start(t, "").cached.url, method).finish(t, "")
				if want := strings.ReplaceAll(apolloTranscript, "METHOD", method); got != want {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
			})
		})
	}
}
