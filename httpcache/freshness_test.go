package httpcache_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func lines(header ...string) []string { return header }

func TestFreshnessLifetime(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		header []string
		fresh  time.Duration
	}{
		{lines("Cache-Control: max-age=60"), 60 * s},
		{lines("Cache-Control: MAX-AGE=60"), 60 * s},
		{lines("Cache-Control: max-age=0060"), 60 * s},
		{lines(`Cache-Control: max-age="60"`), 60 * s},
		{lines("Cache-Control: max-age=60, max-age=5"), 60 * s},
		{lines("Cache-Control: foo", "Cache-Control: max-age=60"), 60 * s},
		{lines(`Cache-Control: foo="max-age=5, private", max-age=60`), 60 * s},
		{lines("Cache-Control: max-age=5, s-maxage=60"), 60 * s},
		{lines("Cache-Control: s-maxage=5, max-age=60"), 5 * s},
		{lines("Cache-Control: max-age=60, no-store, must-understand"), 60 * s},
		{lines(minute, "Pragma: no-cache"), 60 * s},
		{lines(minute, "Expires: "+date(-time.Hour)), 60 * s},

		{lines("Expires: " + date(60*s)), 60 * s},
		{lines("Expires: " + strings.ToLower(date(60*s))), 60 * s},
		{lines("Expires: Saturday, 01-Jan-00 00:01:00 GMT"), 60 * s},
		{lines("Expires: Sat Jan  1 00:01:00 2000"), 60 * s},
		{lines("Expires: "+date(60*s), "Date: nonsense"), 60 * s},
		{lines("Expires: "+date(time.Hour+60*s), "Date: "+date(time.Hour)), 60 * s},

		{lines(minute, "Age: 20"), 40 * s},
		{lines(minute, "Age: 20, 50"), 40 * s},
		{lines(minute, "Age: 20", "Age: 50"), 40 * s},
		{lines(minute, "Age: -20"), 60 * s},
		{lines(minute, "Age: 1.5"), 60 * s},
		{lines(minute, "Date: "+date(-21*s)), 40 * s},

		{lines("Last-Modified: " + date(-600*s)), 60 * s},
		{lines("Last-Modified: " + date(-1000*time.Hour)), time.Hour},

		{lines("CDN-Cache-Control: max-age=60"), 60 * s},
		{lines("CDN-Cache-Control: max-age=60", "Cache-Control: no-store"), 60 * s},
		{lines("CDN-Cache-Control: max-age=5", minute, "Expires: "+date(time.Hour)), 5 * s},
		{lines("CDN-Cache-Control: max-age=60, no-store=?0, foo=(a b)"), 60 * s},
		{lines(`CDN-Cache-Control: max-age="5"`, minute), 60 * s},
		{lines("CDN-Cache-Control: max-age=5, &&", minute), 60 * s},
		{lines("CDN-Cache-Control:", minute), 60 * s},
	} {
		usual.sub(t, strings.Join(test.header, "; "), func(r *rig) {
			r.store("/", "v1", test.header...)
			r.answer(200, "v2", minute)
			advance(test.fresh - time.Millisecond)
			r.get("/").is("HIT", 200, "v1")
			advance(time.Millisecond)
			r.get("/").is("MISS", 200, "v2")
		})
	}
}

func TestResponsesThatAreNotStored(t *testing.T) {
	modified := "Last-Modified: " + date(-time.Hour)
	for _, test := range []struct {
		status int
		header []string
		detail string
	}{
		{200, nil, "no-freshness"},
		{200, lines("Cache-Control: public"), "no-freshness"},
		{200, lines("Cache-Control: max-age=0"), "no-freshness"},
		{200, lines("Cache-Control: max-age=-60"), "no-freshness"},
		{200, lines("Cache-Control: max-age=60s"), "no-freshness"},
		{200, lines("Cache-Control: max-age"), "no-freshness"},
		{200, lines("Cache-Control: max-age=60, no-cache"), "no-freshness"},
		{200, lines("Expires: 0"), "no-freshness"},
		{200, lines("Expires: " + date(-time.Second)), "no-freshness"},
		{200, lines("Expires: Sat, 01 Jan 2000 02:00:00 CET"), "no-freshness"},
		{200, lines("Expires: "+date(time.Hour), "Expires: "+date(time.Hour)), "no-freshness"},
		{200, lines("CDN-Cache-Control: foo", minute, "Expires: "+date(time.Hour)), "no-freshness"},
		{200, lines("Cache-Control: max-age=60, No-Store"), "no-store"},
		{200, lines("CDN-Cache-Control: no-store", minute), "no-store"},
		{200, lines("Cache-Control: max-age=60, private"), "private"},
		{200, lines(`Cache-Control: max-age=60, private="X-User"`), "private"},
		{200, lines("Cache-Control: public, max-age=60; private"), "private"},
		{200, lines("CDN-Cache-Control: private", shared), "private"},
		{200, lines(shared, "Set-Cookie: a=b"), "set-cookie"},
		{200, lines(minute, "Vary: *"), "vary-star"},
		{200, lines(minute, "Vary: Accept", "Vary: Origin, *"), "vary-star"},
		{200, lines(minute, "Vary: Accept Origin"), "vary-star"},
		{200, lines(minute, "Vary: Accept:Origin"), "vary-star"},
		{200, lines(minute, "Content-Type: Text/Event-Stream; charset=utf-8"), "stream"},
		{200, lines(minute, "Content-Type: multipart/x-mixed-replace"), "stream"},
		{200, lines(minute, "Trailer: X-Checksum"), "stream"},
		{201, lines(modified), "status"},
		{302, lines(modified), "status"},
		{403, lines(modified), "status"},
		{500, lines(modified), "status"},
		{412, lines(minute), "status"},
		{429, lines(minute), "status"},
		{599, lines("Cache-Control: max-age=60, must-understand"), "status"},
	} {
		usual.sub(t, fmt.Sprint(test.status, test.header), func(r *rig) {
			r.answer(test.status, "body", test.header...)
			for range 2 {
				r.get("/").is("BYPASS", test.status, "body").has("Cache-Status: larder; fwd=uri-miss; detail=" + test.detail)
			}
			r.asked(2)
			if n := r.cache.Stats().Entries; n != 0 {
				r.Errorf("%d entries are stored", n)
			}
		})
	}
}

func TestResponsesThatAreStaleOnArrival(t *testing.T) {
	for _, header := range [][]string{
		{minute, "Age: 60"},
		{minute, "Age: 99999999999999999999"},
		{minute, "Date: Mon, 01 Jan 0001 00:00:00 GMT"},
		{`Cache-Control: max-age=60, no-cache="X-User"`, `Etag: "a"`},
		{"Last-Modified: " + date(time.Hour)},
		{"Last-Modified: " + date(-time.Hour), "Pragma: no-cache"},
	} {
		usual.sub(t, fmt.Sprint(header), func(r *rig) {
			r.store("/", "v1", header...)
			r.answer(200, "v2", minute)
			r.get("/").is("MISS", 200, "v2")
		})
	}
}

func TestStatusesThatAreStored(t *testing.T) {
	for header, statuses := range map[string][]int{
		"Last-Modified: " + date(-time.Hour): {200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501},
		minute:                               {201, 299, 302, 307, 400, 403, 500, 502, 599},
	} {
		for _, status := range statuses {
			usual.sub(t, fmt.Sprint(status), func(r *rig) {
				r.answer(status, "", header)
				r.get("/").is("MISS", status, "")
				r.get("/").is("HIT", status, "")
			})
		}
	}
}

func TestEnormousLifetimesDoNotOverflow(t *testing.T) {
	const huge = "99999999999999999999"
	for _, header := range []string{
		"Cache-Control: max-age=" + huge + ", stale-while-revalidate=" + huge + ", stale-if-error=" + huge,
		"CDN-Cache-Control: max-age=999999999999999",
		"Expires: Fri, 31 Dec 9999 23:59:59 GMT",
	} {
		usual.sub(t, header, func(r *rig) {
			r.store("/", "v1", header, "Vary: Accept")
			advance(time.Minute)
			r.get("/").is("HIT", 200, "v1").says("ttl=2147483588")
		})
	}
}

func TestAgeCountsUpstreamTransitAndResidence(t *testing.T) {
	usual.run(t, func(r *rig) {
		first := r.get("/")
		advance(3 * time.Second)
		r.turn().answer(200, "v1", minute, "Age: 10")
		first.is("MISS", 200, "v1").has("Age: 13", "Date: "+date(3*time.Second))
		advance(7500 * time.Millisecond)
		r.get("/").is("HIT", 200, "v1").has("Age: 20", "Date: "+date(3*time.Second), "Cache-Status: larder; hit; ttl=40")
	})
}

func TestRoundedDateDoesNotShortenALifetime(t *testing.T) {
	usual.run(t, func(r *rig) {
		advance(900 * time.Millisecond)
		r.store("/", "v1", "Cache-Control: max-age=1", "Date: "+date(0))
		advance(900 * time.Millisecond)
		r.get("/").is("HIT", 200, "v1")
	})
}
