package pace

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"
)

// Whatever the store holds, a node goes on with a record that it can write back, and that the store will keep.
func FuzzRecord(f *testing.F) {
	const at = 1_800_000_000 * time.Second
	r := newRecord()
	r.Nodes["a"] = &usage{Seen: at, Active: true, Flying: map[string]int{"core": 1}, Spent: []slot{{at + time.Second, 2}}}
	r.Quotas["core"], r.Holds["core"] = &quota{At: at, ResetAt: at + time.Hour}, &hold{Until: at + time.Minute}
	seed, _ := json.Marshal(r)
	f.Add(seed)
	f.Add([]byte(`{"v":1,"nodes":{"a":null},"quotas":{"b":null},"holds":{"c":null,"d":{"until":9223372036854775807}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := parseRecord(data)
		r.tidy(at, nil)
		written, err := json.Marshal(r)
		if err != nil || r.lifetime(at) < remembered {
			t.Fatalf("%s is kept for %v: %v", data, r.lifetime(at), err)
		}
		again := parseRecord(written)
		again.tidy(at, nil)
		if rewritten, _ := json.Marshal(again); !bytes.Equal(rewritten, written) {
			t.Fatalf("%s is written as %s, and then as %s", data, written, rewritten)
		}
	})
}
