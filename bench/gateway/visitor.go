//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

const (
	users = 300
	// normalQuery is what a cache should make of every visit's query.
	normalQuery = "color=navy&page=2&sort=price"
)

var (
	stores     = []string{"north", "south"}
	currencies = []string{"EUR", "USD"}
	languages  = []string{"en", "de", "fr"}
	// acceptLanguages has what browsers send for each of the languages.
	acceptLanguages = []string{"en-US,en;q=0.9", "de-DE,de;q=0.9,en-US;q=0.8,en;q=0.7", "fr-FR,fr;q=0.9,en-US;q=0.8,en;q=0.7"}
)

// A visit is a browser's request for one of a scenario's answers. Each answer has
// two, which differ only in what a cache should disregard.
type visit struct {
	answer int
	again  bool
}

func (v visit) serial() int {
	if v.again {
		return 2*v.answer + 1
	}
	return 2 * v.answer
}

func (v visit) query() string {
	if v.again {
		return fmt.Sprintf("utm_campaign=spring-%d&page=2&sort=price&color=navy", v.serial())
	}
	return fmt.Sprintf("sort=price&color=navy&utm_source=newsletter-%d&page=2", v.serial())
}

// headers are browserHeaders with the given ones in place of their own, and with
// cookies, which must end in "; " if there are any, among the analytics cookies.
func (v visit) headers(cookies string, own ...header) []header {
	cookies = fmt.Sprintf("_ga=GA1.1.%d.1700000000; %s_gid=GA1.2.%d.1700000000; _fbp=fb.1.1700000000000.%[1]d",
		1234567890+v.serial(), cookies, 987654321+v.serial())
	own = append(own, header{"Cookie", cookies})
	return append(without(browserHeaders, own...), own...)
}

// without leaves out the headers that have the name of one of the others.
func without(headers []header, others ...header) []header {
	return slices.DeleteFunc(slices.Clone(headers), func(h header) bool {
		return slices.ContainsFunc(others, func(other header) bool { return other.name == h.name })
	})
}

func secretOf(user int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, user%users)))
}

func cookiePair(name, value string) string { return name + "=" + value + "; " }

// sessionVisit has every user ask for the same few URLs.
func sessionVisit(sc scenario, v visit) request {
	session := secretOf(v.answer)
	r := sc.request(v.answer/users, v.headers(cookiePair(sessionCookie, session)))
	r.query, r.resource.variant = v.query(), variant(normalQuery, session)
	return r
}

// accountVisit is sessionVisit with a bearer token.
func accountVisit(sc scenario, v visit) request {
	token := "Bearer " + secretOf(v.answer)
	r := sc.request(v.answer/users, v.headers("", header{"Authorization", token}))
	r.query, r.resource.variant = v.query(), variant(normalQuery, token)
	return r
}

// localVisit asks for each URL in every store, currency and language. The two visits are by different users.
func localVisit(sc scenario, v visit) request {
	rest := v.answer
	pick := func(choices int) (choice int) {
		choice, rest = rest%choices, rest/choices
		return choice
	}
	store, currency, language := stores[pick(len(stores))], currencies[pick(len(currencies))], pick(len(languages))
	r := sc.request(rest, v.headers(cookiePair(sessionCookie, secretOf(v.serial()))+cookiePair(currencyCookie, currency),
		header{storeHeader, store}, header{"Accept-Language", acceptLanguages[language]}))
	r.query, r.resource.variant = v.query(), variant(normalQuery, store, currency, languages[language])
	return r
}

// pageVisit asks for a page with fragments, in the scenario's coding. The two visits are by different users.
func pageVisit(sc scenario, v visit) request {
	session := secretOf(v.serial())
	headers := without(v.headers(cookiePair(sessionCookie, session)), acceptGzip...)
	r := sc.request(v.answer, append(headers, sc.headers...))
	r.resource.variant = session
	return r
}
