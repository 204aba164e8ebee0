// Package larder caches the results of slow or rate-limited calls.
//
// [Define] names a query and gives it a [Policy] and a loader. [Query.Get] then
// answers from memory when it can, and otherwise runs one load for all of its
// callers. A loader labels its value with [Tag]; [Cache.Invalidate] and
// [Cache.Expire] act on every value with a tag, at a cost that does not depend
// on how many there are.
//
// A query may be per user ([WithUser]), load in batches ([Query.GetMany]) or
// conditionally ([Previous]), and keep its values in a second tier ([Config].Store).
// [Options] holds its less common settings.
//
// Package httpcache puts HTTP responses in the same [Cache], under the same tags.
package larder
