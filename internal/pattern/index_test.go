package pattern_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/larder-cache/larder/internal/pattern"
)

func TestIndexAgreesWithTryingEach(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	path := func(parts ...string) (text string) {
		for range random.IntN(3) {
			text += "/" + pick(parts...)
		}
		return text
	}
	agree := func(what string, want, got int, found bool) {
		t.Helper()
		if found != (want >= 0) || (found && got != want) {
			t.Fatalf("%s: got %d, %t; want %d", what, got, found, want)
		}
	}
	for range 200 {
		var index pattern.Index
		var patterns []*pattern.Pattern
		for range 12 {
			text := pick("", "", "GET ", "POST ") + pick("", "", "shop.test", "SHOP.test", "b.test") + path("a", "b", "x", "%61", "{x}", "{y}") + pick("/", "/a", "/{z}", "/{$}", "/{z...}")
			p, _ := pattern.Parse(text) // nil if it has a name twice
			if p != nil {
				got, found := index.Covering(p)
				agree(text, slices.IndexFunc(patterns, func(e *pattern.Pattern) bool { return e != nil && e.Covers(p) }), got, found)
			}
			index.Add(p)
			patterns = append(patterns, p)
		}
		for range 50 {
			method, host := pick("GET", "HEAD", "POST"), pick("shop.test", "Shop.Test", "ſhop.test", "b.test", "c.test", "")
			target := path("a", "b", "%61", "a%2Fb", "") + pick("", "/", "/a", "/c", "*")
			var all []int
			for i, p := range patterns {
				if p != nil && p.MatchPath(target) {
					all = append(all, i)
				}
			}
			if got := index.MatchPath(target); !slices.Equal(got, all) {
				t.Fatalf("%s matches %v, not %v", target, got, all)
			}
			got, found := index.Match(method, host, target)
			agree(method+" "+host+target, slices.IndexFunc(patterns, func(p *pattern.Pattern) bool { return p != nil && p.Match(method, host, target) }), got, found)
		}
	}
}
