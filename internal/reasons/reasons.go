// Package reasons says, for each code that Larder gives a read that was not a hit, what happened and what to do.
package reasons

// Of returns a code's sentence and its fix. Both are empty for an unknown code.
func Of(code string) (sentence, fix string) {
	for _, r := range table {
		if r.code == code {
			return r.sentence, r.fix
		}
	}
	return "", ""
}

// All returns every code, with related ones together.
func All() []string {
	codes := make([]string, len(table))
	for i, r := range table {
		codes[i] = r.code
	}
	return codes
}

// docs/explain.md has this table too, and a test keeps the two in step.
var table = []struct{ code, sentence, fix string }{
	// Nothing is stored that could be served.
	{"cold", "Nothing is stored under this key, and nothing recent is known of it.", "Ask again, or warm it before the traffic comes."},
	{"invalidated", "The stored entry was invalidated.", "If that happens too often, invalidate narrower tags, or expire them so that stale is served meanwhile."},
	{"evicted", "The entry was evicted to keep memory inside its budget.", "Raise the memory budget, or add a shared store."},
	{"aged", "The stored entry has outlived its freshness.", "Lengthen max_age, or stale_while_revalidate so that nobody waits for the refresh."},
	{"expired", "A soft invalidation has made the stored entry stale.", "Nothing: the next read has it reloaded."},
	{"unconfirmed", "This node may have missed an invalidation, because it was cut off from the store or the ledger was lost.", "Check the store and the connection to it."},
	{"error", "The load failed, so a stale value, a fallback or the error was given.", "Check the origin; a longer stale_if_error covers a longer outage."},
	{"split-key", "The URL has been stored, but under a key that differs from this request's.", "If the response does not depend on what differs, stop sending it, or use scope: public with only what matters in vary."},
	{"uri-miss", "No response is stored for the URL and what else is in its key.", "Ask again, or warm it; if it keeps missing, run larder explain on it."},
	{"vary-miss", "The URL is stored, but not for this request's values of the headers that its Vary names.", "Have the origin name fewer headers in Vary, or give the path a rule with scope: public."},
	{"stale", "The stored response may not be served until the origin has been asked again.", "Give it a longer max_age, or a stale_while_revalidate."},
	{"request", "The request asked for a reload, or may not have the response that is stored.", "Leave out the refresh parameter or the credential, or mark the response public if it is the same for everyone."},

	// The request skips the cache.
	{"method", "Only GET and HEAD are cached, and only without a method override header.", "Read with GET; for GraphQL, configure the endpoint."},
	{"request-body", "A GET or HEAD with a body is not cached.", "Send it without a body."},
	{"upgrade", "The request asks to upgrade the connection.", "Nothing, for a WebSocket; otherwise remove the Upgrade header."},
	{"precondition", "If-Match and If-Unmodified-Since are for the origin alone to judge.", "Leave them out of reads."},
	{"connection-header", "Connection names a header that a proxy would remove, so the origin would not see what the key describes.", "Do not name headers in Connection."},
	{"request-no-store", "The request says Cache-Control: no-store, and nothing stored can be served.", "Remove no-store from the request."},
	{"only-if-cached", "The request says only-if-cached and nothing stored can be served, so it gets a 504.", "Remove only-if-cached, or warm the URL."},
	{"closed", "The cache has been closed.", "Close it only after the server has stopped."},
	{"bypass", "The caller asked to bypass the cache, or the cache is closed.", "Remove larder.WithBypass from the context."},
	{"rule", "A rule says no_store, or a GraphQL cache hint is zero.", "Change that rule or hint, if this should be cached."},
	{"cookie", "The request has one of the bypass_cookies.", "Take the cookie off that list, if the response does not depend on it."},
	{"no-user", "The rule has scope: user, and the request has no credential.", "Send a credential, or use scope: auto to cache anonymous requests too."},

	// The response is not stored.
	{"no-store", "The response says no-store, which no rule overrides.", "Have the origin leave no-store out."},
	{"private", "The response is private, or its handler read one user's data.", "Use scope: user to keep it for each user, or have the origin drop private if it is the same for everyone."},
	{"set-cookie", "The response sets a cookie, so it belongs to one client.", "Have the origin set its cookies on another URL, or only when they change."},
	{"vary-star", "The response has Vary: * or a malformed Vary, which no request matches.", "Have the origin name the headers that it depends on."},
	{"credentials", "The request has a credential, and the response does not say that it is shared.", "Send Cache-Control: public if it is the same for everyone, or use scope: user if it is not."},
	{"status", "The response's status is never stored, or only with a lifetime of its own.", "Fix the error, or send Cache-Control: max-age with a redirect or an error that may be kept."},
	{"stream", "The response is a stream, a subscription or an answer in parts, or has trailers.", "Nothing, for a stream; otherwise send it whole and without trailers."},
	{"no-freshness", "Neither the response nor a rule gives it a lifetime.", "Add a rule with max_age (not_found_max_age for a 404; one for each root field in GraphQL), or have the origin send Cache-Control: max-age."},
	{"too-large", "The response is larger than the limit for one object.", "Raise --max-object (MaxObjectSize), or split the response."},
	{"memory-full", "Bodies in flight held half of the memory, so there was no room to keep this one.", "Raise the memory budget, or lower the limit for one object."},
	{"too-slow", "The response took longer than a load may.", "Speed the origin up, or raise --origin-timeout (LoadTimeout)."},
	{"partial", "The origin answered a Range with a part, and parts are not stored.", "Ask once without Range, or warm the URL; ranges are then served from the whole."},
	{"head", "A HEAD was passed on as it came, so there was no body to store.", "Ask with GET."},
	{"request-changed", "The request was changed beneath the cache, so its key may not describe it.", "Put the transport that adds credentials around the caching one."},
	{"origin-behind", "The application behind the gateway had yet to hear of an invalidation, or could not give all of the response's tags.", "If it lasts, check the application's connection to the store, and do not flush the response early."},

	// The answer is stale, or an error.
	{"fragment-failed", "One of the page's includes failed.", "Fix the fragment, or give the include an alt or onerror=\"continue\"."},
	{"origin-unreachable", "The origin gave no whole response, or its breaker is open.", "Check the origin; a longer stale_if_error covers a longer outage."},
	{"origin-error", "The origin answered with an error.", "Check the origin's log; stale_if_error serves the last good response meanwhile."},
	{"rate-limited", "The origin's rate limit, or the budget for it, held the call back.", "Lengthen max_age so that fewer calls are needed, or raise the quota and the budget."},
	{"stale-part", "The handler was given a fallback or a stale value, so its response is not stored.", "Fix the load that failed inside the handler."},

	// GraphQL.
	{"mutation", "A mutation always goes to the origin.", "Nothing: it invalidates the entities that it returns."},
	{"graphql-errors", "The answer had errors, no data, or a status other than 200.", "Fix the error; only whole answers are stored."},
	{"graphql-schema", "The document has a field that the schema lacks, or there are type rules and no schema.", "Correct the document, or give the current schema as a file."},
	{"graphql-verbatim", "The origin rejected the document, so it was sent again without the ids that Larder adds, or the answer was too large to read.", "Correct the document, set verbatim for an origin that takes only known ones, or ask for less."},
	{"graphql-unread", "The request is a batch, an upload, or something that Larder cannot read as one operation.", "Send one valid operation, by GET or as a POST with Content-Type: application/json."},
	{"graphql-refused", "Larder answers this itself: it is over a limit, has an unknown or wrong hash, or is a mutation by GET.", "Send the document with its hash, use POST for a mutation, or raise the limit."},

	// The request reaches no cache.
	{"refused", "The gateway refuses the request before it reaches the cache.", "Correct the request, or raise the limit that it is over."},
	{"not-cached", "No cache stands in front of this path.", "Check the URL, and which handlers the middleware wraps."},
}
