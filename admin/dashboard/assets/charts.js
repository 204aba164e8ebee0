// What is charted.
import { Chart } from './chart.js'
import { byId } from './dom.js'
import { bytes, duration, percent, rate } from './format.js'

/** @import { Point } from './history.js' */

/** One series for each budget or CDN. @param {'budgets' | 'edges'} kind */
const each = (kind) => (/** @type {Point} */ latest) =>
  [...(latest.levels?.[kind].keys() ?? [])].map((label) => ({
    label,
    value: (/** @type {Point} */ point) => point.levels?.[kind].get(label),
  }))

const quarters = { format: percent, top: 1, steps: [0.25] }

/** @type {import('./chart.js').Spec[]} */
const specs = [
  {
    title: 'Hit ratio by tier',
    note: 'share of reads',
    none: 'Waiting for reads.',
    ...quarters,
    stacked: true,
    series: () => [
      { label: 'Memory', value: (p) => p.rates?.memory },
      { label: 'Store', value: (p) => p.rates?.store },
      { label: 'Stale', value: (p) => p.rates?.stale },
    ],
  },
  {
    title: 'Origin calls saved',
    note: 'per second',
    none: 'Waiting for reads.',
    format: rate,
    stacked: true,
    series: () => [
      { label: 'Made', value: (p) => p.rates?.calls, colour: 3 },
      { label: 'Saved', value: (p) => p.rates?.saved, colour: 1 },
    ],
  },
  {
    title: 'Latency',
    note: 'of reads that memory could not answer',
    none: 'No read has had to wait.',
    format: duration,
    leastTop: 1e6,
    series: () => [
      { label: 'p50', value: (p) => p.rates?.waitMedian, colour: 2 },
      { label: 'p99', value: (p) => p.rates?.waitSlowest, colour: 4 },
      { label: 'Origin p50', value: (p) => p.rates?.loadMedian, colour: 3 },
    ],
  },
  {
    title: 'Memory',
    note: 'of this process’s cache',
    none: 'Waiting for statistics.',
    format: bytes,
    steps: Array.from({ length: 44 }, (_, power) => 2 ** power),
    stacked: true,
    series: () => [
      { label: 'Overhead', value: (p) => p.levels?.overhead, colour: 5 },
      { label: 'Entries', value: (p) => p.levels?.entries, colour: 1 },
      { label: 'In flight', value: (p) => p.levels?.inFlight, colour: 2 },
    ],
  },
  {
    title: 'Budget left',
    note: 'of each origin’s rate limit',
    none: 'No origin has a known rate limit.',
    ...quarters,
    series: each('budgets'),
  },
  {
    title: 'Edge purge lag',
    note: 'wait of the oldest pending purge',
    none: 'No CDN is configured.',
    format: duration,
    leastTop: 1e9,
    steps: [0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 10800, 43200, 172800, 864000].map(
      (s) => s * 1e9,
    ),
    series: each('edges'),
  },
]

const charts = specs.map((spec) => new Chart(byId('charts'), spec))

/** @param {Point[]} points */
export function showCharts(points) {
  for (const chart of charts) chart.draw(points)
}
