//go:build linux

package main

import (
	"fmt"
	"slices"
)

const basicGroup = "basic"

var (
	rulePeers       = []string{larderName, varnishName}
	middlewarePeers = []string{middlewareName, handlerName}
)

func allScenarios(budget int64) []scenario {
	return slices.Concat(
		group(basicGroup, []string{larderName, varnishName, nginxName, socketName}, basicScenarios(budget)),
		group("scopes", rulePeers, scopeScenarios()),
		group("esi", rulePeers, esiScenarios("", "", nil)),
		group("esi-gzip", rulePeers, esiScenarios("-gzip", ", as gzip", acceptGzip)),
		group("graphql", []string{larderName, yogaName}, graphqlHitScenarios()),
		group("graphql", []string{larderName, yogaName, bareYogaName}, graphqlMissScenarios()),
		group("middleware-1k", middlewarePeers, middlewareScenarios(1, 3*users)),
		group("middleware-100k", middlewarePeers, middlewareScenarios(100, users)),
		// With no headers for net/http to parse, a fixed cost of the middleware weighs most.
		group("", middlewarePeers, []scenario{{
			name: "mw-no-headers", title: "middleware, SetPolicy, 1 KB, no request headers",
			family: family{binaryKind, kib, kib}, urls: 3 * users, setPolicy: true,
		}}))
}

func group(name string, servers []string, scenarios []scenario) []scenario {
	for i := range scenarios {
		scenarios[i].group, scenarios[i].servers = name, servers
	}
	return scenarios
}

func basicScenarios(budget int64) []scenario {
	const urls = 1000
	// A quarter of the cache, so that no server's overhead causes an eviction.
	largeURLs := int(min(urls, budget/4/mib))
	return []scenario{
		{name: "hit", title: "hits, 1 to 2 KB", family: smallBodies, urls: urls},
		{name: "browser", title: "hits, browser headers", family: smallBodies, urls: urls, headers: browserHeaders},
		{name: "16k", title: "hits, 16 KB", family: family{binaryKind, 16 * kib, 16 * kib}, urls: urls},
		{name: "1m", title: "hits, 1 MB", family: family{binaryKind, mib, mib}, urls: largeURLs},
		{name: "gzip", title: "hits, 16 KB of JSON as gzip", family: jsonBodies, urls: urls, headers: acceptGzip},
		{name: "304", title: "hits, 304", family: smallBodies, urls: urls, conditional: true},
		{name: "h2", title: "hits, HTTP/2", family: smallBodies, urls: urls, http2: true},
		{name: "mix", title: "90% hits", family: smallBodies, urls: urls, newEvery: 10},
		{name: "miss", title: "misses", family: smallBodies, urls: urls, newEvery: 1},
		{name: "pass", title: "no-store", family: family{noStoreKind, 1 * kib, 2 * kib}, urls: urls},
	}
}

func scopeScenarios() []scenario {
	const answers = 3 * users
	small := func(kind resourceKind) family { return family{kind, smallBodies.minSize, smallBodies.maxSize} }
	return []scenario{
		{name: "auto", title: "hits, scope auto", family: small(sessionKind), urls: answers, rules: autoRules, visit: sessionVisit},
		{name: "public", title: "hits, scope public", family: small(localKind), urls: answers, rules: publicRules(), visit: localVisit},
		{name: "user", title: "hits, scope user", family: small(accountKind), urls: answers, rules: userRules, visit: accountVisit},
	}
}

func esiScenarios(nameSuffix, titleSuffix string, headers []header) []scenario {
	page := func(title string, kind resourceKind, size, urls int) scenario {
		return scenario{
			name: string(kind) + nameSuffix, title: title + titleSuffix, family: family{kind, size, size}, urls: urls,
			headers: headers, rules: esiRules(kind, headers != nil), visit: pageVisit,
		}
	}
	return []scenario{
		page("ESI, 10 KB and 3 fragments", pageKind, 10*kib, users),
		page("ESI, 10 KB and 3 fragments, one per user", cartPageKind, 10*kib, users),
		page("ESI, 100 KB and 20 fragments", longPageKind, 100*kib, 100),
	}
}

func middlewareScenarios(kilobytes, answers int) []scenario {
	// Each URL is rendered again every second on the default policy, so with many of them few requests would be hits.
	const shortLivedURLs = 50
	sized := func(kind resourceKind) family { return family{kind, kilobytes * kib, kilobytes * kib} }
	scenarios := []scenario{
		{name: "policy", title: "SetPolicy", family: sized(binaryKind), urls: answers, headers: browserHeaders, setPolicy: true},
		{name: "default", title: "default policy", family: sized(binaryKind), urls: shortLivedURLs, headers: browserHeaders, shortLived: true},
		{name: "public", title: "public rule", family: sized(localKind), urls: answers, rules: publicRules(), visit: localVisit},
		{name: "user", title: "user rule", family: sized(accountKind), urls: answers, rules: userRules, visit: accountVisit},
	}
	for i := range scenarios {
		sc := &scenarios[i]
		sc.name, sc.title = fmt.Sprintf("mw-%s-%dk", sc.name, kilobytes), fmt.Sprintf("middleware, %s, %d KB", sc.title, kilobytes)
	}
	return scenarios
}
