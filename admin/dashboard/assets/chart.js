// One live chart, with its legend and its text alternative.
import { el, show } from './dom.js'
import { clock, duration } from './format.js'
import { span } from './history.js'
import uPlot from './uplot/uPlot.esm.js'

/** @import { Point } from './history.js' */

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {(point: Point) => number | null | undefined} value
 * @property {number} [colour] one of the style sheet's; by default, its place in the list
 *
 * @typedef {object} Spec
 * @property {string} title
 * @property {string} note what is measured
 * @property {string} none what to say while there is nothing to draw
 * @property {import('./format.js').Format} format
 * @property {(latest: Point) => Series[]} series
 * @property {boolean} [stacked]
 * @property {number} [top] a fixed top for the scale
 * @property {number} [leastTop] keeps a scale of nothing but zeroes readable
 * @property {number[]} [steps] the distances that grid lines may have
 */

const height = 132
const colours = 5
/** @param {string} name */
const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(name)
/** @param {Series} series @param {number} i */
const colourOf = (series, i) => series.colour ?? (i % colours) + 1

export class Chart {
  #spec
  #area = el('div', { class: 'plot', role: 'img' })
  #legend = el('ul', { class: 'legend' })
  #none
  /** @type {uPlot | undefined} */
  #plot
  /** @type {Series[]} */
  #series = []
  /** @type {Point[]} */
  #points = []

  /** @param {Element} parent @param {Spec} spec */
  constructor(parent, spec) {
    this.#spec = spec
    this.#none = el('p', { class: 'empty', 'aria-hidden': 'true' }, spec.none)
    this.#area.append(this.#none)
    const caption = el('figcaption', {}, el('h3', {}, spec.title), el('span', { class: 'note' }, spec.note))
    parent.append(el('figure', { class: 'card chart' }, caption, this.#area, this.#legend))
    new ResizeObserver(() => this.#plot?.setSize({ width: this.#area.clientWidth, height })).observe(this.#area)
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.#plot?.redraw(false))
  }

  /** @param {Point[]} points */
  draw(points) {
    const latest = points.at(-1)
    if (!latest) return
    const series = this.#spec.series(latest)
    const same = series.length === this.#series.length && series.every((s, i) => s.label === this.#series[i]?.label)
    this.#points = points
    this.#series = series
    if (!this.#plot || !same) {
      this.#plot?.destroy()
      this.#plot = new uPlot(this.#options(), [[], ...series.map(() => [])], this.#area)
    }
    const values = series.map(({ value }) => points.map((point) => value(point) ?? null))
    const drawn = values.some((list) => list.some((value) => value !== null))
    this.#none.hidden = drawn
    this.#area.classList.toggle('blank', !drawn)
    this.#area.setAttribute('aria-label', `${this.#spec.title}. ${drawn ? this.#summary(values) : this.#spec.none}`)
    // The first series is drawn last, here and in the options, so that a zero stacked on it does not hide its line.
    this.#plot.setData([points.map((point) => point.at), ...(this.#spec.stacked ? stack(values) : values).toReversed()])
    this.#showLegend()
  }

  /** @param {(number | null)[][]} values */
  #summary(values) {
    const { format } = this.#spec
    const seconds = Math.round((this.#points.at(-1)?.at ?? 0) - (this.#points[0]?.at ?? 0))
    const parts = values.map((list, i) => {
      const known = list.filter((value) => value !== null)
      const range = known.length > 0 && `from ${format(Math.min(...known))} to ${format(Math.max(...known))}`
      const now = list.at(-1) ?? null
      return `${this.#series[i]?.label}: ${range || 'none'}${now === null ? '' : `, now ${format(now)}`}.`
    })
    return `Over the last ${duration(Math.max(seconds, 1) * 1e9)}. ${parts.join(' ')}`
  }

  /** Shows the values under the pointer, or else the newest. */
  #showLegend() {
    const point = this.#points.at(this.#plot?.cursor.idx ?? -1)
    const items = this.#series.map((series, i) => {
      const value = this.#spec.format((point && series.value(point)) ?? null)
      return el('li', { class: `series-${colourOf(series, i)}` }, el('bdi', {}, series.label), ' ', el('b', {}, value))
    })
    show(this.#legend, ...items)
  }

  /** @returns {uPlot.Options} */
  #options() {
    const { format, stacked, top, leastTop = 1, steps } = this.#spec
    const axis = { stroke: () => token('--muted'), font: `11px ${token('--sans')}`, ticks: { show: false } }
    const lines = this.#series.map((series, i) => {
      const colour = () => token(`--series-${colourOf(series, i)}`)
      const fill = stacked ? () => `${colour()}30` : undefined
      return { stroke: colour, fill, width: 1.5, points: { show: false, filter: isolated, size: 4, fill: colour } }
    })
    return {
      width: this.#area.clientWidth,
      height,
      padding: [8, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      hooks: { setCursor: [() => this.#showLegend()] },
      series: [{}, ...lines.toReversed()],
      bands: stacked ? lines.slice(1).map((_, i) => ({ series: [i + 1, i + 2] })) : [],
      scales: {
        // The window opens at a minute and widens, so that the first points are not squeezed into a corner.
        x: { range: (_, first, last) => [Math.max(Math.min(first, last - 60), last - span), last] },
        y: { range: (_, __, most) => [0, top ?? Math.max(most * 1.15, leastTop)] },
      },
      axes: [
        { ...axis, size: 26, gap: 9, space: 84, grid: { show: false }, values: (_, ticks) => ticks.map(timeLabel) },
        {
          ...axis,
          size: 58,
          space: 24,
          ...(steps && { incrs: steps }),
          grid: { stroke: () => token('--grid'), width: 1 },
          values: (_, ticks) => ticks.map(format),
        },
      ],
    }
  }
}

/** @param {number} seconds */
const timeLabel = (seconds) => clock(new Date(seconds * 1000)).slice(-'00:00:00'.length)

/**
 * Finds the values that have no neighbour, and so no line, to be drawn as dots.
 * @param {uPlot} plot @param {number} series
 */
function isolated(plot, series) {
  const list = Array.from(plot.data[series] ?? [])
  return [...list.keys()].filter((i) => list[i] != null && list[i - 1] == null && list[i + 1] == null)
}

/** @param {(number | null)[][]} values */
function stack(values) {
  /** @type {(number | null)[]} */
  let below = []
  return values.map((list) => {
    below = list.map((value, i) => (value === null ? null : value + (below[i] ?? 0)))
    return below
  })
}
