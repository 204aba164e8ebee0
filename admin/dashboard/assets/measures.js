// The figures that are derived from counters.
import { facts } from './facts.js'

/** @import { Counts, Histogram, Stats } from './types.js' */

/** @param {Counts} c */
export const reads = (c) => c.hits + c.misses + c.stale + c.fallbacks + c.bypasses + c.errors

/** @param {number} part @param {number} all */
export const share = (part, all) => (all > 0 ? Math.min(part / all, 1) : null)

/** @param {Counts} c */
export const hitRatio = (c) => share(c.hits + c.stale, reads(c))

/** @param {Stats} stats */
export const originCalls = (stats) => stats.loads + stats.passes

/** @param {Stats} stats */
export const memoryUsed = (stats) => stats.bytes + stats.overhead_bytes + stats.in_flight_bytes

/**
 * Estimates a quantile, in nanoseconds, as if durations were spread evenly through each bucket.
 * @param {number} q from 0 to 1
 * @param {Histogram} histogram
 * @param {Histogram} [since] an earlier reading, whose durations are left out
 */
export function quantile(q, histogram, since) {
  const counts = histogram.buckets.map((n, i) => Math.max(n - (since?.buckets[i] ?? 0), 0))
  let rank = q * counts.reduce((sum, n) => sum + n, 0)
  for (const [i, n] of counts.entries()) {
    if (n > 0 && rank <= n) {
      const low = facts.bounds_ns[i - 1] ?? 0
      return low + (((facts.bounds_ns[i] ?? low) - low) * rank) / n
    }
    rank -= n
  }
  return null
}
