//go:build linux

package main

import (
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

// A ruleSet is one job, as Larder's users and Varnish's would each configure it.
type ruleSet struct {
	larder []httpcache.Rule
	vcl    string
}

var anHour = larder.Policy{MaxAge: time.Hour}

func ruleFor(kind resourceKind, scope httpcache.Scope) httpcache.Rule {
	return httpcache.Rule{Path: "/" + string(kind) + "/", Policy: anHour, Scope: scope}
}

// normaliseQueryVCL runs before the vcl_recv that follows it.
const normaliseQueryVCL = `
import std;

sub vcl_recv {
	if (req.url ~ "[?&](utm_[a-z]+|gclid|fbclid)=") {
		set req.url = regsuball(req.url, "(?<=[?&])(utm_[a-z]+|gclid|fbclid)=[^&]*&?", "");
		set req.url = regsub(req.url, "[?&]$", "");
	}
	set req.url = std.querysort(req.url);
}
`

// keepPrivateVCL tells caches downstream, which do not have the same key, not to share the answer.
const keepPrivateVCL = `
sub vcl_backend_response {
	set beresp.ttl = 1h;
	set beresp.http.Cache-Control = "private, no-cache";
	return (deliver);
}
`

var autoRules = ruleSet{
	larder: []httpcache.Rule{ruleFor(sessionKind, httpcache.ScopeAuto)},
	vcl: normaliseQueryVCL + `
import cookie;

sub vcl_recv {
	cookie.parse(req.http.Cookie);
	cookie.keep("session");
	set req.http.Cookie = cookie.get_string();
	return (hash);
}

sub vcl_hash {
	hash_data(req.http.Cookie);
}
` + keepPrivateVCL,
}

var userRules = ruleSet{
	larder: []httpcache.Rule{ruleFor(accountKind, httpcache.ScopeUser)},
	vcl: normaliseQueryVCL + `
sub vcl_recv {
	if (!req.http.Authorization) {
		return (pass);
	}
	unset req.http.Cookie;
	return (hash);
}

sub vcl_hash {
	hash_data(req.http.Authorization);
}
` + keepPrivateVCL,
}

func publicRules() ruleSet {
	rule := ruleFor(localKind, httpcache.ScopePublic)
	rule.Vary = httpcache.Vary{Headers: []string{storeHeader}, Cookies: []string{currencyCookie}}
	rule.Languages = languages
	return ruleSet{[]httpcache.Rule{rule}, normaliseQueryVCL + `
import cookie;

sub vcl_recv {
	cookie.parse(req.http.Cookie);
	cookie.keep("currency");
	set req.http.Cookie = cookie.get_string();
	unset req.http.Authorization;
	if (req.http.Accept-Language ~ "^de") {
		set req.http.Accept-Language = "de";
	} elsif (req.http.Accept-Language ~ "^fr") {
		set req.http.Accept-Language = "fr";
	} else {
		set req.http.Accept-Language = "en";
	}
	return (hash);
}

sub vcl_hash {
	hash_data(req.http.X-Store);
	hash_data(req.http.Cookie);
	hash_data(req.http.Accept-Language);
}
` + keepPrivateVCL}
}

const cartVCL = `
import cookie;

sub vcl_recv {
	if (req.url ~ "^/cart/") {
		cookie.parse(req.http.Cookie);
		cookie.keep("session");
		set req.http.Cookie = cookie.get_string();
		return (hash);
	}
}

sub vcl_hash {
	if (req.http.Cookie) {
		hash_data(req.http.Cookie);
	}
}
`

const esiVCL = `
sub vcl_recv {
	unset req.http.Cookie;
}

sub vcl_backend_response {
	set beresp.ttl = 1h;
	if (bereq.url ~ "^/[a-z-]*page/") {
		set beresp.do_esi = true;
	}
}
`

const gzipVCL = `
sub vcl_backend_response {
	set beresp.do_gzip = true;
}
`

// esiRules has Varnish store gzip only for clients that take it: for others it would inflate every answer.
func esiRules(kind resourceKind, gzip bool) ruleSet {
	page := ruleFor(kind, httpcache.ScopePublic)
	page.ESI = true
	rules := ruleSet{[]httpcache.Rule{page, ruleFor(fragmentKind, httpcache.ScopePublic)}, esiVCL}
	if layouts[kind].cart {
		rules.larder, rules.vcl = append(rules.larder, ruleFor(cartKind, httpcache.ScopeUser)), cartVCL+rules.vcl
	}
	if gzip {
		rules.vcl += gzipVCL
	}
	return rules
}
