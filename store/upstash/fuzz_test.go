package upstash

import (
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzParseResult(f *testing.F) {
	for _, result := range []string{`"a"`, `["", null, "\u00e9"]`, `[]`, `[1]`, `null`} {
		f.Add(result)
	}
	f.Fuzz(func(t *testing.T, result string) {
		if !json.Valid([]byte(result)) {
			return
		}
		want := []*string{nil}
		readable := (json.Unmarshal([]byte(result), &want[0]) == nil && want[0] != nil) || (json.Unmarshal([]byte(result), &want) == nil && want != nil)
		values, err := parseResult([]byte(`{"result":` + result + `}`))
		got := make([]*string, len(values))
		for i, value := range values {
			if value != nil { // a missing key and an empty value differ
				got[i] = new(string(value))
			}
		}
		if readable != (err == nil) || (readable && !reflect.DeepEqual(got, want)) {
			t.Fatalf("%s is read as %q, %v", result, values, err)
		}
	})
}
