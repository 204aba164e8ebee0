// Turns snapshots of counters into points in time.
import { originCalls, quantile, reads, share } from './measures.js'

/** @import { Stats } from './types.js' */

/** The seconds that are kept. */
export const span = 300
// Rates are taken over a few seconds, or light traffic would chart as noise.
const smoothing = 5
// A longer silence than this is drawn as a gap.
const longestStep = 5

/**
 * @typedef {object} Point
 * @property {number} at seconds since 1970
 * @property {ReturnType<typeof levels>} [levels] missing in a gap
 * @property {ReturnType<typeof rates>} [rates] also missing after one, until there are two snapshots to compare
 */

export class History {
  /** @type {Point[]} */
  points = []
  /** When the counters were last seen to begin again. @type {Date | undefined} */
  restarted
  /** @type {{at: number, stats: Stats}[]} */
  #recent = []

  /** @param {Stats} stats */
  add(stats) {
    const at = Date.now() / 1000
    const last = this.#recent.at(-1)
    if (last) {
      const restarted = stats.uptime_ns < last.stats.uptime_ns || reads(stats) < reads(last.stats)
      if (restarted) this.restarted = new Date(at * 1000 - stats.uptime_ns / 1e6)
      if (restarted || at - last.at > longestStep || at < last.at) {
        this.#recent = []
        this.points.push({ at: last.at + 0.001 })
      }
    }
    const before = this.#recent[0]?.stats
    // Points from the future are dropped too, in case the clock was set back.
    this.points = this.points.filter((point) => point.at > at - span && point.at < at)
    this.points.push({ at, levels: levels(stats), rates: before && rates(stats, before) })
    this.#recent = [...this.#recent, { at, stats }].slice(-smoothing)
  }
}

/** @param {Stats} stats */
function levels(stats) {
  const limited = (stats.budgets ?? []).filter((budget) => budget.limit > 0)
  return {
    entries: stats.bytes,
    overhead: stats.overhead_bytes,
    inFlight: stats.in_flight_bytes,
    budgets: new Map(limited.map((budget) => [budget.name, share(Math.max(budget.left, 0), budget.limit)])),
    edges: new Map((stats.edges ?? []).map((edge) => [edge.name, edge.lag_ns])),
  }
}

/** @param {Stats} now @param {Stats} before */
function rates(now, before) {
  /** @param {(stats: Stats) => number} counter */
  const growth = (counter) => Math.max(counter(now) - counter(before), 0)
  // By the server's clock, which the network's delays do not disturb.
  const seconds = growth((s) => s.uptime_ns) / 1e9
  if (seconds === 0) return undefined
  const all = growth(reads)
  const calls = growth(originCalls)
  /** @param {(stats: Stats) => number} counter */
  const shareOfReads = (counter) => share(growth(counter), all)
  return {
    memory: shareOfReads((s) => s.memory_hits),
    store: shareOfReads((s) => s.store_hits),
    stale: shareOfReads((s) => s.stale),
    calls: calls / seconds,
    saved: Math.max(all - calls, 0) / seconds,
    waitMedian: quantile(0.5, now.waits, before.waits),
    waitSlowest: quantile(0.99, now.waits, before.waits),
    loadMedian: quantile(0.5, now.load_times, before.load_times),
  }
}
