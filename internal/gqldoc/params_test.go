package gqldoc

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

var goodParams = map[string][4]string{
	`{}`:              {},
	`{"query":"{a}"}`: {`"{a}"`},
	` { "operationName" : "A" ,` + "\r\n\t" + `"query" : "" } `:              {`""`, `"A"`},
	`{"query":"a\"b\\","variables":{"a":["}\"",{}]},"extensions":{ }}`:       {`"a\"b\\"`, "", `{"a":["}\"",{}]}`, `{ }`},
	`{"query":null,"operationName":null,"variables":null,"extensions":null}`: {},
}

var badParams = []string{
	``, ` `, `null`, `[]`, `[{"query":"{a}"}]`, `"query"`, `{`, `{"query"`, `{"query":`, `{"query":"a`, `{"query":"a\"}`, `{"query":"a"`,
	`{"query":"a",}`, `{,}`, `{"query":}`, `{"query" "a"}`, `{"query":"a" "variables":{}}`, `{query:"a"}`, `{"query":nul}`, `{"query":nullx}`,
	`{"query":"a"}x`, `{"query":"a"}{}`, "\uFEFF" + `{"query":"a"}`, `{"query":"a"}` + "\x00", "{\v}",
	`{"query":"a","query":"b"}`, `{"query":null,"query":"b"}`, `{"query":"a","query":null}`,
	`{"Query":"a"}`, `{"\u0071uery":"a"}`, `{"variableſ":{}}`, `{"documentId":"a"}`,
	`{"query":1}`, `{"query":{}}`, `{"operationName":[]}`, `{"variables":"{}"}`, `{"variables":[]}`, `{"extensions":true}`,
}

var badObjects = []string{
	`{"a":1,"a":2}`, `{"a":1,"\u0061":2}`, `{"a":[{"b":1,"b":1}]}`, `{"a":"\ud800"}`, `{"a":"\udc00\ud800"}`, `{"\ud800":1}`,
	"{\"a\":\"\xff\"}", "{\"a\":\"\xed\xa0\x80\"}", "{\"a\":\"\n\"}", `{"a":"\x"}`, `{"a":01}`, `{"a":1.}`, `{"a":NaN}`, `{"a":[}]`, `{"a":1,}`,
	`{"a":1}x`, `{"a":1}{}`, `{"a":1`, "\uFEFF{}", `[]`, `1`, ` `,
}

func TestParseParams(t *testing.T) {
	for body, want := range goodParams {
		p, err := ParseParams([]byte(body))
		equal(t, body, err, nil)
		for i, got := range [][]byte{p.Query, p.OperationName, p.Variables, p.Extensions} {
			if string(got) != want[i] || (got == nil) != (want[i] == "") {
				t.Errorf("%s: parameter %d is %q, want %q", body, i, got, want[i])
			}
		}
	}
}

func TestParseParamsRefuses(t *testing.T) {
	bodies := append([]string{`{"variables":` + nest(`{"a":`, "1", "}", 1_000_000) + `}`}, badParams...)
	for _, object := range badObjects {
		bodies = append(bodies, `{"variables":`+object+`}`, `{"extensions":`+object+`}`)
	}
	for _, body := range bodies {
		if _, err := ParseParams([]byte(body)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%.60q: %v", body, err)
		}
	}
}

var canonicalForms = map[string]string{
	``: ``, `{}`: ``, ` { } `: ``, `null`: ``,
	` { "b" : [ 2, 1, {"y":null,"x":true} ], "a" : {} } `:                `{"a":{},"b":[2,1,{"x":true,"y":null}]}`,
	`{"\u0062":"\u00e9\/\u000a\ud83d\ude00<\u2028","a":""}`:              "{\"a\":\"\",\"b\":\"é/\\n😀<\u2028\"}",
	`{"a":[1,1.0,1e0,1E0,-0,0,9007199254740993,9007199254740992,1e999]}`: `{"a":[1,1.0,1e0,1E0,-0,0,9007199254740993,9007199254740992,1e999]}`,
	`{"a":1,"A":2}`: `{"A":2,"a":1}`,
}

func TestAppendCanonical(t *testing.T) {
	for object, want := range canonicalForms {
		got, err := AppendCanonical([]byte("key"), []byte(object))
		equal(t, object, err, nil)
		equal(t, object, string(got), "key"+want)
	}
	for _, object := range badObjects {
		if got, err := AppendCanonical([]byte("key"), []byte(object)); !errors.Is(err, ErrMalformed) || string(got) != "key" {
			t.Errorf("%q: %q, %v", object, got, err)
		}
	}
	for depth, want := range map[int]bool{maxJSONDepth: false, maxJSONDepth + 1: true, 1_000_000: true} {
		_, err := AppendCanonical(nil, []byte(nest(`{"a":`, "1", "}", depth)))
		if isLimit(err) != want || !want && err != nil {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

func TestRepeatsInLargeObjects(t *testing.T) {
	members := make([]string, 200)
	for i := range members {
		members[i] = fmt.Sprintf(`"%d":0`, i*37%len(members))
	}
	for _, again := range members {
		object := "{" + strings.Join(members, ",") + "," + again + "}"
		if _, err := AppendCanonical(nil, []byte(object)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s again: %v", again, err)
		}
	}
}

func TestEveryByteAtEveryPlaceInAString(t *testing.T) {
	for char := range 256 {
		for i := range 20 {
			object := []byte(`{"a":"` + strings.Repeat("x", 20) + `"}`)
			object[len(`{"a":"`)+i] = byte(char)
			if _, err := AppendCanonical(nil, object); (err == nil) != jsontext.Value(object).IsValid() {
				t.Errorf("%q: %v", object, err)
			}
		}
	}
}

func decodeExactly(t *testing.T, b []byte) any {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(b))
	dec.UseNumber()
	var v any
	if err := dec.Decode(&v); err != nil || !json.Valid(b) {
		t.Fatalf("%q is not JSON: %v", b, err)
	}
	return v
}

func FuzzParseParams(f *testing.F) {
	for body := range goodParams {
		f.Add([]byte(body))
	}
	for _, body := range badParams {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		p, err := ParseParams(body)
		if err != nil || p.Query != nil && !json.Valid(p.Query) || p.OperationName != nil && !json.Valid(p.OperationName) {
			return
		}
		var want struct{ Query, OperationName, Variables, Extensions json.RawMessage }
		if err := json.Unmarshal(body, &want); err != nil {
			t.Fatalf("accepted %q: %v", body, err)
		}
		got := [][]byte{p.Query, p.OperationName, p.Variables, p.Extensions}
		for i, raw := range [][]byte{want.Query, want.OperationName, want.Variables, want.Extensions} {
			if !bytes.Equal(got[i], raw) && (got[i] != nil || !isNull(raw)) {
				t.Errorf("%q: parameter %d is %q, want %q", body, i, got[i], raw)
			}
		}
	})
}

func FuzzAppendCanonical(f *testing.F) {
	for object := range canonicalForms {
		f.Add([]byte(object))
	}
	for _, object := range badObjects {
		f.Add([]byte(object))
	}
	f.Fuzz(func(t *testing.T, object []byte) {
		got, err := AppendCanonical(nil, object)
		// jsontext is as strict about names and Unicode, where encoding/json is not.
		kind := jsontext.Value(object).Kind()
		valid := len(object) == 0 || jsontext.Value(object).IsValid() && (kind == '{' || kind == 'n')
		if valid != (err == nil) && !isLimit(err) {
			t.Fatalf("%q: %v", object, err)
		}
		if end := skipStrict(object, skipSpace(object, 0), maxParamDepth); (end >= 0 && skipSpace(object, end) == len(object)) != jsontext.Value(object).IsValid() {
			t.Fatalf("%q is taken to end at %d", object, end)
		}
		if err != nil || len(object) == 0 {
			return
		}
		want := decodeExactly(t, object)
		if len(got) == 0 {
			if m, _ := want.(map[string]any); len(m) > 0 {
				t.Fatalf("%q came to nothing", object)
			}
			return
		}
		if !reflect.DeepEqual(decodeExactly(t, got), want) {
			t.Fatalf("%q became %q", object, got)
		}
		respelt, _ := json.MarshalIndent(want, "", " ")
		if again, err := AppendCanonical(nil, respelt); err != nil || !bytes.Equal(again, got) {
			t.Fatalf("%q became %q, but %q became %q: %v", object, got, respelt, again, err)
		}
	})
}

const usualVariables = `{"handle":"caf\u00e9","first":20,"country":"GB","filters":[{"price":{"min":1.5,"max":90}},{"available":true}]}`

func requestOf(queryBytes int) []byte {
	const line = `  variants(first: $first) { nodes { id title price } }\n`
	return fmt.Appendf(nil, `{"operationName":"P","variables":%s,"query":"%s"}`, usualVariables, strings.Repeat(line, queryBytes/len(line)))
}

func BenchmarkParseParams(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			body := requestOf(size)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ParseParams(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkAppendCanonical(b *testing.B) {
	object, dst := []byte(usualVariables), make([]byte, 0, 512)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := AppendCanonical(dst, object); err != nil {
			b.Fatal(err)
		}
	}
}
