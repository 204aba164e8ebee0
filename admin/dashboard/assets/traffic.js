// The table by route, query or operation, and the reasons for the misses of the row that is chosen.
import { bar, byId, el, literal, show } from './dom.js'
import { bytes, count, duration, percent } from './format.js'
import { hitRatio, quantile, reads } from './measures.js'
import { rankedReasons, showReasons } from './reasons.js'
import { table } from './table.js'

/** @import { Counts, Stats } from './types.js' */
/** @typedef {Counts & {name: string}} Row */
/** @typedef {import('./table.js').Column<Row> & {order: (row: Row) => number | string | null, loads?: true}} Column */

const views = {
  routes: { title: 'Route', none: 'No HTTP request has been seen.' },
  queries: { title: 'Query', none: 'Nothing has been read.' },
  operations: { title: 'Operation', none: 'No GraphQL query has been seen.' },
}
/** @typedef {keyof typeof views} View */

/** Until one is picked, the first that has rows is shown. @type {View | undefined} */
let picked
/** @type {string | undefined} */
let chosen
let sort = { by: 'Reads', descending: true }
/** @type {Stats | undefined} */
let latest

/** @param {string} title @param {(row: Row) => number | null} order @returns {Column} */
const figure = (title, order, format = count) => ({ title, order, numeric: true, cell: (row) => format(order(row)) })

/** @param {View} view @returns {Column[]} */
function columnsOf(view) {
  /** @type {Column[]} */
  const ofLoads = [
    figure('Origin p50', (row) => quantile(0.5, row.load_times), duration),
    figure('Entries', (row) => row.entries),
    figure('Size', (row) => row.bytes, bytes),
  ]
  /** @param {Row} row */
  const topReason = (row) => rankedReasons(row)[0]?.[0] ?? ''
  return [
    { title: views[view].title, wide: true, order: (row) => row.name, cell: (row) => chooser(row.name) },
    figure('Reads', reads),
    { ...figure('Hit ratio', hitRatio), cell: (row) => [percent(hitRatio(row)), bar(hitRatio(row))] },
    figure('Stale', (row) => row.stale),
    figure('Misses', (row) => row.misses),
    figure('Bypasses', (row) => row.bypasses),
    figure('Fallbacks', (row) => row.fallbacks),
    figure('Errors', (row) => row.errors),
    figure('Wait p99', (row) => quantile(0.99, row.waits), duration),
    // Loads and entries are not counted by operation.
    ...(view === 'operations' ? [] : ofLoads),
    { title: 'Main reason', order: topReason, cell: (row) => topReason(row) || '–' },
  ]
}

/** @param {string} name */
const chooser = (name) =>
  el(
    'button',
    { type: 'button', 'data-key': `row ${name}`, 'data-row': name, 'aria-pressed': String(name === chosen) },
    literal(name),
  )

/** @param {{title: string}} column */
function sorter({ title }) {
  const button = el('button', { type: 'button', 'data-key': `sort ${title}`, 'data-sort': title }, title)
  return el('th', title === sort.by ? { 'aria-sort': sort.descending ? 'descending' : 'ascending' } : {}, button)
}

/** Leaves out what has not been used. @param {Stats} stats @param {View} view */
const rowsOf = (stats, view) =>
  Object.entries(stats[view] ?? {})
    .map(([name, counts]) => ({ ...counts, name }))
    .filter((row) => reads(row) + row.entries > 0)

/** @param {Stats} stats */
export function showTraffic(stats) {
  latest = stats
  const view = picked ?? (rowsOf(stats, 'routes').length > 0 ? 'routes' : 'queries')
  for (const button of byId('views').querySelectorAll('button')) {
    button.setAttribute('aria-pressed', String(button.dataset.view === view))
  }
  const columns = columnsOf(view)
  const order = columns.find((column) => column.title === sort.by)?.order ?? reads
  const rows = rowsOf(stats, view)
  rows.sort((a, b) => compare(order(a), order(b)) * (sort.descending ? -1 : 1) || compare(a.name, b.name))
  show(byId('traffic-table'), table(columns, rows, views[view].none, sorter))
  const row = rows.find(({ name }) => name === chosen)
  showReasons(row ?? stats, row?.name)
}

/** @param {number | string | null} a @param {number | string | null} b */
const compare = (a, b) => (typeof a === 'string' ? a.localeCompare(String(b)) : (a ?? -1) - Number(b ?? -1))

byId('traffic').addEventListener('click', ({ target }) => {
  const { view, row, sort: by } = (target instanceof Element && target.closest('button')?.dataset) || {}
  if (view) [picked, chosen] = [/** @type {View} */ (view), undefined]
  if (row !== undefined) chosen = row === chosen ? undefined : row
  if (by) sort = { by, descending: by !== sort.by || !sort.descending }
  if (latest) showTraffic(latest)
})
