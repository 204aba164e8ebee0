package httpcache_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestVaryMatching(t *testing.T) {
	for _, test := range []struct {
		vary          string
		first, second []string
		want          string
	}{
		{"Foo", lines("Foo: 1"), lines("Foo: 1", "Other: 2"), "HIT"},
		{"foo", lines("Foo: 1"), lines("Foo: 2"), "MISS"},
		{"Foo", nil, nil, "HIT"},
		{"Foo", nil, lines("Foo: 1"), "MISS"},
		{"Foo", lines("Foo: 1"), nil, "MISS"},
		{"Foo", lines("Foo:"), nil, "MISS"},
		{"Foo", lines("Foo: a"), lines("Foo: A"), "MISS"},
		{"Foo", lines("Foo: 1,2"), lines("Foo: 1 ,  2"), "HIT"},
		{"Foo", lines("Foo: 1, 2"), lines("Foo: 1", "Foo: 2"), "HIT"},
		{"Foo", lines("Foo: 1, 2"), lines("Foo: 2, 1"), "MISS"},
		{"Foo", lines("Foo: 1"), lines("Foo: 1,"), "MISS"},
		{"Foo", lines(`Foo: "1,2"`), lines(`Foo: "1, 2"`), "MISS"},
		{"Foo, Bar", lines("Foo: 1", "Bar: 2"), lines("Bar: 2", "Foo: 1"), "HIT"},
		{"Foo, Bar", lines("Foo: 1", "Bar: 2"), lines("Foo: 2", "Bar: 1"), "MISS"},
		{"Foo, Bar", lines("Foo: 1"), lines("Bar: 1"), "MISS"},
		{"Accept-Language", lines("Accept-Language: en-US, de"), lines("Accept-Language: EN-us,De"), "HIT"},
		{"Cookie", lines("Cookie: a=1,2"), lines("Cookie: a=1, 2"), "MISS"},
		{"Accept-Encoding", lines("Accept-Encoding: gzip"), nil, "HIT"},
	} {
		usual.sub(t, fmt.Sprint(test.vary, test.first, test.second), func(r *rig) {
			r.answer(200, "body", minute, "Vary: "+test.vary)
			r.get("/", test.first...).is("MISS", 200, "body")
			r.get("/", test.second...).is(test.want, 200, "body").has("Vary: " + test.vary)
			r.get("/", test.first...).is("HIT", 200, "body")
		})
	}
}

func echoLanguage(w http.ResponseWriter, q *http.Request) {
	respond(w, 200, q.Header.Get("Accept-Language"), minute, "Vary: Accept-Language")
}

func TestWaitersGetTheirOwnVariantFromOneLoadEach(t *testing.T) {
	for _, delay := range []time.Duration{0, streamDelay} {
		usual.sub(t, fmt.Sprint("body after ", delay), func(r *rig) {
			english, german := r.getMany(3, "/", "Accept-Language: en"), r.getMany(3, "/", "Accept-Language: de")
			r.asked(1)
			o := r.turn().head(200, minute, "Vary: Accept-Language")
			advance(delay)
			o.write("en").end()
			r.turn().answer(200, "de", minute, "Vary: Accept-Language")
			for i := range 3 {
				english[i].is("MISS", 200, "en")
				german[i].is("MISS", 200, "de")
			}
			r.asked(2)
		})
	}
}

func TestOriginChangesWhatItVariesOn(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.store("/", "for all", "Cache-Control: max-age=1")
		advance(time.Second)

		r.serve(echoLanguage)
		r.get("/", "Accept-Language: en").is("MISS", 200, "en")
		r.get("/", "Accept-Language: de").is("MISS", 200, "de")
		r.get("/", "Accept-Language: en").is("HIT", 200, "en")

		r.answer(200, "by accept", minute, "Vary: Accept")
		r.get("/", "Accept-Language: fr", "Accept: en").is("MISS", 200, "by accept")
		r.get("/", "Accept-Language: it", "Accept: en").is("HIT", 200, "by accept")

		r.answer(200, "for all again", minute)
		r.get("/", "Accept: other").is("MISS", 200, "for all again")
		r.get("/", "Accept: en").is("HIT", 200, "for all again")
	})
}

func TestAllVariantsAreInvalidatedTogether(t *testing.T) {
	usual.run(t, func(r *rig) {
		r.serve(echoLanguage)
		both := func(label string) {
			r.Helper()
			r.get("/", "Accept-Language: en").is(label, 200, "en")
			r.get("/", "Accept-Language: de").is(label, 200, "de")
		}
		both("MISS")
		both("HIT")
		r.invalidate(r.urlTag("/"))
		both("MISS")
		r.do("PUT", "/")
		both("MISS")
	})
}
