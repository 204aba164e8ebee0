package httpcache_test

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestNoLeak has many users visit random sites, and checks every answer against promise 3.
// The sites are the same on every run, unless -rapid.seed chooses others.
// internal/mutants shows that it fails when the middleware's checks are taken out.
func TestNoLeak(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) }) // it has just had that value
		}
	}

	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		plan := drawLeakPlan(t)
		rapid.SyncTest(t, func(t *rapid.T) {
			tickets := map[string]bool{}
			for i, x := range newLeakSite(t, &plan).play() {
				if err := errors.Join(x.checkPrivate(), x.checkTicket(tickets), x.checkContent(&plan)); err != nil {
					t.Fatalf("%v\nvisit %d, %s %+v\ngot %d %v (from the CDN: %t)\n%.400s\n\n%v", err, i, x.path(), x.leakVisit, x.status, x.header, x.fromCDN, x.body, plan)
				}
				for event, happened := range x.events(&plan) {
					if seen[event] += 0; happened {
						seen[event]++
					}
				}
			}
		})
	})
	t.Log("MEASURED", seen)
	for event, n := range seen {
		if n < 10 {
			t.Errorf("the run proved little: it had %d %s", n, event)
		}
	}
}

func (x *leakExchange) markers() []string {
	return leakMarker.FindAllString(fmt.Sprint(x.header)+x.body, -1)
}

func (x *leakExchange) checkPrivate() error {
	own := leakVisitors[x.Visitor].marker
	for _, marker := range x.markers() {
		if marker != own {
			return fmt.Errorf("promise 3: %q was given %s", own, marker)
		}
		if _, leave := leaveToShare(x.header); leave && x.Quirk != "POST" {
			return fmt.Errorf("promise 3: a shared cache may store %s", marker)
		}
	}
	return nil
}

// checkTicket covers guests too, who have no marker until a cookie gives them one.
func (x *leakExchange) checkTicket(given map[string]bool) error {
	for _, ticket := range x.header["Set-Cookie"] {
		if given[ticket] {
			return fmt.Errorf("promise 3: the cookie %s was set twice", ticket)
		}
		given[ticket] = true
	}
	return nil
}

var (
	leakHeading = regexp.MustCompile(`<page /p(\d)/(\S*) (\S*)>`)
	// leakReduced is what a rule with Languages makes of each Accept-Language.
	leakReduced = map[string]string{"en": "en", "de-CH": "de", "fr": "en"}
)

// checkContent checks the path and the language of a page and of its fragments.
func (x *leakExchange) checkContent(plan *leakPlan) error {
	headings, page := leakHeading.FindAllStringSubmatch(x.body, -1), &plan.Pages[x.page]
	switch {
	case x.fault != nil:
		return fmt.Errorf("the answer broke: %v", x.fault)
	case x.whole && x.status == 200 && headings == nil:
		return errors.New("wrong content: there is no page")
	case x.whole && x.status != 200 && !slices.ContainsFunc(plan.Pages[x.page:], func(p leakPage) bool { return p.Fault != "" }):
		return errors.New("wrong content: no handler fails")
	}
	for i, heading := range headings {
		index, id, language := int(heading[1][0]-'0'), heading[2], heading[3]
		if id != fmt.Sprint(x.id) || (i == 0) != (index == x.page) || index < x.page {
			return fmt.Errorf("wrong content: %s is for another path", heading[0])
		}
		allowed := []string{x.Language}
		if part := &plan.Pages[index]; part.App.Languages || (i == 0 && part.Gateway.Languages) {
			allowed = []string{leakReduced[x.Language]}
		}
		if i > 0 { // which of the gateway's rules it has passed depends on who included it
			allowed = append(allowed, leakReduced[x.Language])
		}
		// Only a scope keeps from the CDN a page that varies, and only if the page says that it does.
		promised := !x.fromCDN || (page.Vary && (page.App.scoped() || page.Gateway.scoped()))
		if promised && !plan.Pages[index].OneLanguage && !slices.Contains(allowed, language) {
			return fmt.Errorf("wrong content: %s should be in %v", heading[0], allowed)
		}
	}
	return nil
}

// events names the ways in which a leak could come about, and says which of them this answer took.
func (x *leakExchange) events(plan *leakPlan) map[string]bool {
	label, status := x.header.Get("X-Cache"), x.header.Get("Cache-Status")
	if x.fromCDN {
		label, status = "", ""
	}
	personal, assembled := x.markers() != nil, strings.Count(x.body, "<page ") > 1
	return map[string]bool{
		"answers":                  true,
		"hits":                     label == "HIT",
		"shared hits for users":    label == "HIT" && !personal && leakVisitors[x.Visitor].marker != "",
		"per-user hits":            label == "HIT" && personal && !assembled,
		"hits in two layers":       label == "HIT" && plan.Proxy && plan.Mount != "",
		"CDN hits":                 x.fromCDN,
		"collapsed waits":          strings.Contains(status, "collapsed"),
		"stale answers":            label == "STALE",
		"errors with a marker":     x.status >= 400 && personal,
		"assembled personal pages": assembled && personal,
	}
}
