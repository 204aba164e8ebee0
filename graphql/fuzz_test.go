package graphql

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

// A GET's parameters are those that net/url finds, and the origin is sent them in a POST.
func FuzzParams(f *testing.F) {
	persisted := `"persistedQuery":{"version":1,"sha256Hash":"` + strings.Repeat("a", hashLength) + `"}`
	f.Add(`query=%7Ba+b%7D&variables={"b":1,"a":[]}&operationName=A&store=de`, "null")
	f.Add("query={a}&query={b}&%71uery=%7", "")
	f.Add("query={a}", `{"a":1,`+persisted+`,"z":2}`)
	f.Add("query={a}", `{"a":{`+persisted+`}}`)
	decode := func(text string) (object map[string]any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); decoder.Decode(&object) != nil || len(object) == 0 {
			return nil
		}
		return object
	}
	f.Fuzz(func(t *testing.T, query, extensions string) {
		query += "&extensions=" + url.QueryEscape(extensions)
		var p, posted params
		values, malformed := url.ParseQuery(query)
		if p.read(http.MethodGet, query, nil) != nil || malformed != nil {
			return
		}
		value := func(name string) string { return strings.Join(values[name], "") } // an empty one counts as absent
		want := decode(value("extensions"))
		if persisted, _ := want["persistedQuery"].(map[string]any); (persisted != nil) != (p.hash != nil) {
			t.Fatalf("%q has the hash %q", query, p.hash)
		} else if persisted != nil {
			if delete(want, "persistedQuery"); len(want) == 0 {
				want = nil
			}
		}
		if (p.document != nil && string(p.document) != value("query")) || string(p.name) != value("operationName") ||
			!reflect.DeepEqual(decode(string(p.canonical)), decode(value("variables"))) || !reflect.DeepEqual(decode(string(p.extensions)), want) {
			t.Fatalf("%q is read as %q, %q, %q and %q", query, p.document, p.name, p.canonical, p.extensions)
		}
		document, err := p.text(p.document)
		if err != nil || document == "" {
			return
		}
		body := appendRequest(nil, document, "", p.variables, p.extensions)
		if err := posted.read(http.MethodPost, "", body); err == nil && (!bytes.Equal(posted.canonical, p.canonical) || !bytes.Equal(posted.extensions, p.extensions)) {
			t.Fatalf("%q is sent as %s", query, body)
		}
	})
}
