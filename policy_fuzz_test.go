package larder

import (
	"encoding/json"
	"testing"
)

func FuzzPolicyText(f *testing.F) {
	f.Add("Max_Age=1.5d, stale-if-error=\"90\", jitter=10%, private")
	f.Add(`{"max_age": 1e3, "refresh_ahead": 0.25, "no_store": false}`)
	f.Add("soft-timeout=1us,public")
	f.Add(" long")
	f.Fuzz(func(t *testing.T, text string) {
		var p, again Policy
		if p.UnmarshalText([]byte(text)) != nil && p.UnmarshalJSON([]byte(text)) != nil {
			if p != (Policy{}) {
				t.Fatalf("%q is refused, but left %v", text, p)
			}
			return
		}
		want, err := p.settled()
		if err != nil {
			t.Fatalf("%q is taken, but %v", text, err)
		}
		written, _ := json.Marshal(p)
		err = json.Unmarshal(written, &again)
		if got, _ := again.settled(); err != nil || got != want {
			t.Fatalf("%q is written as %s, and comes back as %v, %v", text, written, again, err)
		}
	})
}
