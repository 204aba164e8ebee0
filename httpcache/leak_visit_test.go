package httpcache_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// This file plays the bursts of a leakPlan against its site.

var leakMarker = regexp.MustCompile(`secret-[a-z]{3}`)

type leakVisitor struct{ marker, credential string }

// leakVisitors has two users of each kind, since it is those whom a wrong key would confuse. The rest are guests.
var leakVisitors = []leakVisitor{
	{"secret-ann", "Cookie: session="}, {"secret-bob", "Cookie: session="},
	{"secret-cat", "Authorization: Bearer "}, {"secret-dan", "Authorization: Bearer "},
	{"secret-eve", "X-Member: "}, {"secret-fay", "X-Member: "},
	{"secret-gus", "X-Sso: "}, {"secret-hal", "X-Sso: "},
	{}, {}, {},
}

type leakAnswer struct {
	status int
	header http.Header
	body   string
	// whole is set if there was a body to send, and all of it was sent.
	whole, fromCDN bool
	// fault is a panic or a coding error that no handler caused.
	fault any
}

// A leakExchange is a visit and its answer.
type leakExchange struct {
	leakVisit
	page, id int
	leakAnswer
}

func (x *leakExchange) path() string { return fmt.Sprintf("/p%d/%d", x.page, x.id) }

func (s *leakSite) play() (history []*leakExchange) {
	var running sync.WaitGroup
	var etags sync.Map
	cdn := &leakCDN{copies: map[string]leakCopy{}}
	for _, burst := range s.Bursts {
		if advance(burst.Pause); burst.Change != "" {
			running.Go(func() { s.change(burst) })
			synctest.Wait()
		}
		visits := burst.Visits
		if burst.Again {
			visits = slices.Repeat(visits, 2)
			visits[len(burst.Visits)].After = 100 * time.Millisecond
		}
		for _, visit := range visits {
			// No two begin at one instant, so the plan and not the scheduler orders their handlers.
			advance(visit.After + time.Microsecond)
			x := &leakExchange{leakVisit: visit, page: burst.Page, id: burst.ID}
			history = append(history, x)
			running.Go(func() {
				if !s.CDN || x.Quirk == "POST" {
					x.leakAnswer = s.fetch(x, &etags)
				} else {
					x.leakAnswer = cdn.get(x.path(), func() leakAnswer { return s.fetch(x, &etags) })
				}
			})
			synctest.Wait()
		}
	}
	running.Wait()
	advance(time.Second) // for the last refreshes
	return history
}

func (s *leakSite) change(burst leakBurst) {
	s.version.Add(1)
	for _, cache := range s.caches {
		mark := cache.Invalidate
		if burst.Change == "expire" {
			mark = cache.Expire
		}
		if err := mark(context.Background(), fmt.Sprint("item:", burst.ID)); err != nil {
			s.t.Error(err)
		}
		if s.Store {
			return // the others hear of it
		}
	}
}

// fetch makes a visit's request. etags has the latest for each path, whoever was given it.
func (s *leakSite) fetch(x *leakExchange, etags *sync.Map) leakAnswer {
	ctx, cancel := context.WithCancel(context.Background())
	c := &client{cancel: cancel, done: make(chan struct{}), live: http.Header{}, request: x.request(ctx)}
	if etag, ok := etags.Load(x.path()); ok && x.Quirk == "revalidate" {
		c.request.Header.Set("If-None-Match", etag.(string))
	}
	if x.Quirk == "leave" {
		defer time.AfterFunc(streamDelay*3/2, cancel).Stop()
	}
	c.run(s.nodes[x.Node%len(s.nodes)])
	if etag := c.header.Get("Etag"); etag != "" {
		etags.Store(x.path(), etag)
	}

	answer := leakAnswer{status: c.status, header: c.header}
	answer.whole = c.panicked == nil && x.Quirk != "leave" && x.Quirk != "HEAD" && c.status != 304
	var err error
	if len(c.body) > 0 && x.Quirk != "HEAD" { // for which net/http sends none
		answer.body, err = c.plain()
	}
	if c.panicked != nil && c.panicked != any(http.ErrAbortHandler) {
		answer.fault = c.panicked
	} else if err != nil && answer.whole {
		answer.fault = err
	}
	return answer
}

func (x *leakExchange) request(ctx context.Context) *http.Request {
	method, query, visitor := "GET", "", leakVisitors[x.Visitor]
	switch x.Quirk {
	case "HEAD", "POST":
		method = x.Quirk
	case "refresh":
		query = "?refresh=1"
	case "tracked":
		query = "?utm_source=mail"
	}
	r := httptest.NewRequestWithContext(ctx, method, x.path()+query, nil)
	r.Header.Set("Accept-Language", x.Language)
	if x.Gzip {
		r.Header.Set("Accept-Encoding", "gzip")
	}
	if visitor.marker == "" {
		return r
	}
	// A user also shows in what no key has.
	r.RemoteAddr = visitor.marker + ":1"
	addLines(r.Header, lines(visitor.credential+visitor.marker, "User-Agent: "+visitor.marker, "Referer: /"+visitor.marker, "X-Forwarded-For: "+visitor.marker))
	cookies := "_ga=" + visitor.marker
	if x.Quirk == "cart" {
		cookies += "; cart=" + visitor.marker
	}
	if session := r.Header.Get("Cookie"); session != "" {
		cookies += "; " + session
	}
	r.Header.Set("Cookie", cookies)
	return r
}
