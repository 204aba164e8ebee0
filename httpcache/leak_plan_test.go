package httpcache_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// This file draws the sites and the visits of TestNoLeak. In each list of choices the
// plainest comes first, because that is what a failing plan shrinks towards.

// A leakPlan is a site, and all that happens to it.
type leakPlan struct {
	// Mount is how the application installs its middleware, if it has one.
	Mount string
	// Proxy puts a gateway in front of the application.
	Proxy bool
	// Store puts every cache on one store, and doubles the outermost.
	Store bool
	// CDN puts a leakCDN in front of it all.
	CDN bool
	// WithUser has outer middleware call larder.WithUser for every user, not only for those whom nothing else names.
	WithUser bool

	Pages  []leakPage
	Bursts []leakBurst
}

// A leakPage is the handler of /p<index>/{id}, and its rule in each layer.
type leakPage struct {
	App, Gateway leakRule

	// Says is a header line, or the name of one of the leakPolicies.
	Says string
	// Echo has it repeat all that it can see of the request.
	Echo bool
	// Query is when it reads a per-user query.
	Query string
	// Fault is what becomes of the calls for every second visit.
	Fault string
	// Includes are later pages, so that there is no cycle.
	Includes []int
	// Think passes before the header, and Dribble in the middle of the body.
	Think, Dribble time.Duration

	// Validator has it call NotModified, with one version for all users unless OwnVersion is set.
	// A copy that is validated for the wrong user is then confirmed.
	Validator, OwnVersion bool

	Vary, OneLanguage, Length, SetCookie bool
}

// A leakRule is an httpcache.Rule in a form that can be printed.
type leakRule struct {
	// Kind is empty for no rule, "unscoped", "no-store" or a scope.
	Kind string
	// Vary is a header or a cookie.
	Vary string

	Policy, Browser, Edge, Languages, Bypass, Key, Refresh, ESI bool
}

// A leakBurst is a pause, a change, and then requests for one URL that overlap if its handler is slow.
type leakBurst struct {
	Pause    time.Duration
	Change   string
	Page, ID int
	Visits   []leakVisit
	// Again has them all come back, when whatever was stored for them is there to be found.
	Again bool
}

type leakVisit struct {
	After    time.Duration
	Visitor  int
	Node     int
	Language string
	Quirk    string
	Gzip     bool
}

var leakPolicies = map[string]larder.Policy{
	"shared policy":   {MaxAge: time.Minute, StaleWhileRevalidate: time.Minute},
	"private policy":  {MaxAge: time.Minute, StaleWhileRevalidate: time.Minute, Private: true},
	"no-store policy": larder.NoStore,
}

// leakDraw favours no choice. rapid's own favour the first, which would leave most combinations out of a short run.
func leakDraw[T any](t *rapid.T, choices ...T) T {
	return choices[leakIndex.Draw(t, "choice")*len(choices)/64]
}

var leakIndex = rapid.Custom(func(t *rapid.T) (n int) {
	for range 6 {
		if n *= 2; rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})

func drawLeakPlan(t *rapid.T) leakPlan {
	const pages = 3
	p := leakPlan{
		Mount: leakDraw(t, "around ServeMux", "inside ServeMux", "chi Use", "chi With", ""),
		Proxy: leakDraw(t, false, false, true), Store: leakDraw(t, false, true),
		CDN: leakDraw(t, false, false, true), WithUser: leakDraw(t, false, true, true),
	}
	p.Proxy = p.Proxy || p.Mount == ""
	for i := range pages {
		page := drawLeakPage(t)
		if p.Mount != "" {
			page.App = drawLeakRule(t)
		}
		if p.Proxy {
			page.Gateway = drawLeakRule(t)
		}
		// A layout that everyone shares is where a private fragment matters, and too much must coincide for chance to draw one.
		if layout := (leakRule{Kind: "public", Policy: true, ESI: true}); i == 0 && leakDraw(t, false, false, false, true) {
			if page = (leakPage{Echo: page.Echo, Think: page.Think, Dribble: page.Dribble}); p.Proxy {
				page.Gateway = layout
			} else {
				page.App = layout
			}
		}
		for later := i + 1; later < pages && (page.App.ESI || page.Gateway.ESI); later++ {
			if leakDraw(t, false, true, true) {
				page.Includes = append(page.Includes, later)
			}
		}
		p.Pages = append(p.Pages, p.excuseNothing(page))
	}
	p.Bursts = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) leakBurst {
		return leakBurst{
			Pause:  leakDraw(t, 0, 0, 100*time.Millisecond, 100*time.Millisecond, 3*time.Second, 70*time.Second, 5*time.Minute),
			Change: leakDraw(t, "", "", "", "", "invalidate", "expire"),
			Page:   leakDraw(t, 0, 0, 0, 1, 1, 2), ID: leakDraw(t, 0, 0, 0, 1),
			Again:  leakDraw(t, false, true, true),
			Visits: rapid.SliceOfN(rapid.Custom(drawLeakVisit), 1, 16).Draw(t, "visits"),
		}
	}), 1, 6).Draw(t, "bursts")
	return p
}

func drawLeakPage(t *rapid.T) leakPage {
	return leakPage{
		Says: leakDraw(t, "", "", "", "shared policy", "shared policy", "private policy", "private policy", "no-store policy",
			"Cache-Control:public, max-age=60, stale-while-revalidate=60, stale-if-error=600", "Cache-Control:max-age=60",
			"Cache-Control:private, max-age=60", "Cache-Control:no-cache", "CDN-Cache-Control:max-age=60"),
		Echo:    leakDraw(t, false, true, true),
		Query:   leakDraw(t, "", "", "", "", "", "before the header", "after the header", "after a flush"),
		Fault:   leakDraw(t, "", "", "", "", "", "", "404", "500", "502", "panic"),
		Think:   leakDraw(t, 0, 5*time.Millisecond, 30*time.Millisecond),
		Dribble: leakDraw(t, 0, 0, 3*streamDelay),
		Vary:    leakDraw(t, false, true), Length: leakDraw(t, false, false, true),
		Validator: leakDraw(t, false, false, true), SetCookie: leakDraw(t, false, false, false, false, false, false, true),
	}
}

func drawLeakRule(t *rapid.T) leakRule {
	r := leakRule{Kind: leakDraw(t, "", "", "", "unscoped", "unscoped", "auto", "auto", "public", "public", "public", "user", "user", "no-store")}
	if r.Kind == "" || r.Kind == "no-store" {
		return r
	}
	r.Bypass, r.Refresh, r.ESI = leakDraw(t, false, false, true), leakDraw(t, false, true), leakDraw(t, false, true)
	if r.Kind == "unscoped" {
		return r
	}
	r.Vary = leakDraw(t, "", "", "", "", "session", "X-Member", "Authorization")
	r.Policy, r.Browser = leakDraw(t, false, true, true), leakDraw(t, false, false, true)
	r.Edge = r.Kind != "user" && leakDraw(t, false, true)
	r.Languages, r.Key = leakDraw(t, false, false, true), leakDraw(t, false, false, false, true)
	return r
}

func drawLeakVisit(t *rapid.T) leakVisit {
	return leakVisit{
		After:   leakDraw(t, 0, 0, time.Millisecond, 12*time.Millisecond, 40*time.Millisecond),
		Visitor: leakDraw(t, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10), Node: leakDraw(t, 0, 0, 1),
		Language: leakDraw(t, "en", "en", "en", "en", "de-CH", "fr"),
		Quirk:    leakDraw(t, "", "", "", "", "", "", "", "", "", "cart", "refresh", "tracked", "revalidate", "leave", "HEAD", "POST"),
		Gzip:     leakDraw(t, false, true),
	}
}

// nearest returns the page's rule in the cache that calls its handler.
func (p *leakPlan) nearest(page *leakPage) leakRule {
	if p.Mount == "" {
		return page.Gateway
	}
	return page.App
}

// excuseNothing takes out of a handler what would make a wrong answer its own fault: where no scope
// applies, to declare shared what it has read straight from the request, or to translate without Vary.
func (p *leakPlan) excuseNothing(page leakPage) leakPage {
	if p.nearest(&page).scoped() {
		return page
	}
	page.OneLanguage = !page.Vary
	// Only the origin can know that X-Member names a user. If it gives two of them one ETag, without
	// private or Vary, it has told any RFC 9111 cache that they have the same page.
	page.OwnVersion = p.Mount == "" && !strings.Contains(page.Says, "private, ")
	if page.Says == "shared policy" || (strings.Contains(page.Says, "max-age") && !strings.Contains(page.Says, "private")) {
		page.Echo = false
		if p.Mount == "" {
			page.Query = "" // without a middleware, nothing notices the read
		}
	}
	return page
}

func (r leakRule) scoped() bool { return r.Kind == "auto" || r.Kind == "public" || r.Kind == "user" }

func leakPattern(page int) string { return fmt.Sprintf("/p%d/{id}", page) }

func (r leakRule) forPage(page int) httpcache.Rule {
	rule := httpcache.Rule{Path: leakPattern(page), Tags: []string{"item:{id}"}, Refresh: r.Refresh, ESI: r.ESI}
	if rule.Policy.NoStore = r.Kind == "no-store"; r.scoped() {
		rule.Scope = httpcache.Scope(r.Kind)
	}
	if r.Vary == "session" {
		rule.Vary.Cookies = []string{r.Vary}
	} else if r.Vary != "" {
		rule.Vary.Headers = []string{r.Vary}
	}
	if r.Policy {
		rule.Policy = larder.Policy{MaxAge: time.Minute, StaleWhileRevalidate: time.Minute, StaleIfError: time.Hour}
	}
	if r.Browser {
		rule.BrowserMaxAge = time.Minute
	}
	if r.Edge {
		rule.EdgeMaxAge = time.Minute
	}
	if r.Languages {
		rule.Languages = []string{"en", "de"}
	}
	if r.Bypass {
		rule.BypassCookies = []string{"cart"}
	}
	if r.Key {
		rule.Key = func(q *http.Request) string { return leakMarker.FindString(q.Header.Get("Cookie")) }
	}
	return rule
}

var leakZeroField = regexp.MustCompile(`\w+:(false|0s|\[\])? `)

// String leaves out what is zero, so that a shrunk plan is short.
func (p leakPlan) String() string {
	text := fmt.Sprintf("Mount:%q Proxy:%t Store:%t CDN:%t WithUser:%t", p.Mount, p.Proxy, p.Store, p.CDN, p.WithUser)
	for i, page := range p.Pages {
		text += fmt.Sprintf("\np%d %+v", i, page)
	}
	for _, burst := range p.Bursts {
		text += fmt.Sprintf("\n%+v", burst)
	}
	return leakZeroField.ReplaceAllString(strings.ReplaceAll(text, "}", " }"), "")
}
