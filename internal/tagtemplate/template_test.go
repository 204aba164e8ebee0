package tagtemplate_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/tagtemplate"
)

const document = `{
	"id": 9007199254740993, "price": 1.50e3, "on": false, "caf\u00e9": "a\"\u00e9", "nothing": null, "blank": "", "none": [],
	"repo": {"name": "a/b"}, "twice": 1, "twice": 2, "grid": [[1, 2], [], [[2, 3]]],
	"commits": [{"id": "x", "files": ["f", "g"]}, {"files": ["g", "h"], "id": "y"}, {"id": "z", "files": []}],
	"holes": [{"id": 1}, {}, null, {"id": 2}]
}`

var expansions = []struct{ template, texts, err string }{
	{"plain", "plain", ""},
	{"p:{id}:{price}:{on}", "p:9007199254740993:1.50e3:false", ""},
	{"{café}", `a"é`, ""},
	{"{repo.name}={repo.name}", "a/b=a/b", ""},
	{"{twice}", "2", ""},
	{"{commits[].files[]}", "f g h", ""},
	{"{commits.files}", "f g h", ""},
	{"{grid[][]}", "1 2 3", ""},
	{"{commits[].id}/{commits[].files[]}", "x/f x/g y/g y/h", ""},
	{"{commits[].id}{grid}", "x1 x2 x3 y1 y2 y3 z1 z2 z3", ""},
	{"{id}:{none[]}", "", ""},
	{"t:{absent}", "", "absent is missing"},
	{"t:{nothing.id}", "", "nothing.id is null"},
	{"t:{blank}", "", "blank is empty"},
	{"t:{absent?}{nothing.id?}{blank?}", "", ""},
	{"t:{repo?}", "", "repo is not a string"},
	{"t:{id.more}", "", "id.more is not a string"},
	{"{holes[].id}", "1 2", "holes[].id is missing"},
	{"{holes[].id?}", "1 2", ""},
}

func expand(t *testing.T, text, document string) ([]string, error) {
	t.Helper()
	template, err := tagtemplate.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return template.Expand([]byte(document), nil)
}

func TestExpand(t *testing.T) {
	for _, c := range expansions {
		texts, err := expand(t, c.template, document)
		if strings.Join(texts, " ") != c.texts || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s gives %q, %v; want %q, %q", c.template, texts, err, c.texts, c.err)
		}
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	for text, want := range map[string]string{
		" ": "empty", "a{b": "not closed", "a}": "has no {", "{}": "not a path", "{a..b}": "not a path", "{a[0]}": "not a path",
		"{ a }": "not a path", "{{a}}": "not a path", "{a?.b}": "not a path", "{a.#.b}": "not a path",
		"{a}{a.b}": "both a value and an object", "{a.b}{a}": "both a value and an object", strings.Repeat("a", 1025): "longer than",
	} {
		if _, err := tagtemplate.Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.20q: got %v; want %q", text, err, want)
		}
	}
}

func numbers(n int) string {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	text, _ := json.Marshal(list)
	return string(text)
}

func TestLimits(t *testing.T) {
	square := `{"a":` + numbers(100) + `,"b":` + numbers(100) + `}`
	for name, c := range map[string]struct {
		template, document string
		want               int // or 0 for too many
	}{
		"an array at the limit":  {"{a}", `{"a":` + numbers(10_000) + `}`, 10_000},
		"an array past it":       {"{a}", `{"a":` + numbers(10_001) + `}`, 0},
		"repeats do not count":   {"{a}", `{"a":[` + strings.Repeat("1,", 20_000) + `2]}`, 2},
		"a product at the limit": {"{a}-{b}", square, 10_000},
		"a product past it":      {"{a}-{b}", `{"a":` + numbers(5000) + `,"b":` + numbers(5000) + `}`, 0},
		"many products":          {"{s.a}-{s.b}", `{"s":[` + square + `,` + square + `]}`, 0},
		"a long value, repeated": {"{a}{b}", `{"a":` + numbers(5000) + `,"b":"` + strings.Repeat("x", 1000) + `"}`, 0},
		"deep arrays":            {"{a}", `{"a":` + strings.Repeat("[", 9000) + numbers(5000) + strings.Repeat("]", 9000) + `}`, 5000},
	} {
		texts, err := expand(t, c.template, c.document)
		if len(texts) != c.want || errors.Is(err, tagtemplate.ErrTooMany) != (c.want == 0) {
			t.Errorf("%s: got %d texts, %v; want %d", name, len(texts), err, c.want)
		}
	}
}

// lookUp is the model of a template that is one field.
func lookUp(value any, path []string) (texts []string) {
	switch value := value.(type) {
	case nil:
	case []any:
		for _, element := range value {
			texts = append(texts, lookUp(element, path)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return lookUp(value[path[0]], path[1:])
		}
	default:
		if text := fmt.Sprint(value); len(path) == 0 && text != "" {
			return []string{text}
		}
	}
	return texts
}

func FuzzTemplate(f *testing.F) {
	for _, c := range expansions {
		f.Add(c.template, document)
	}
	f.Add("{a}", `{"a":[1,`)
	f.Add("{a.b}", `{"a":{"b"]`)
	f.Fuzz(func(t *testing.T, text, document string) {
		template, err := tagtemplate.Parse(text)
		if err != nil {
			return
		}
		got, err := template.Expand([]byte(document), nil)
		if len(got) > tagtemplate.MaxTexts || slices.Contains(got, "") {
			t.Fatalf("got %d texts: %.200q", len(got), got)
		}
		if template.Fill("x") != "x" || text == "x" || !tagtemplate.IsObject([]byte(document)) || errors.Is(err, tagtemplate.ErrTooMany) {
			return
		}
		var value any
		decoder := json.NewDecoder(strings.NewReader(document))
		if decoder.UseNumber(); decoder.Decode(&value) != nil {
			t.Fatal("encoding/json refuses the document")
		}
		want := lookUp(value, strings.Split(strings.NewReplacer("{", "", "}", "", "[]", "", "?", "").Replace(text), "."))
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, slices.Compact(want)) {
			t.Fatalf("got %q; want %q", got, want)
		}
	})
}
