// The tables of nodes, origins' budgets, CDNs and recent invalidations.
import { badge, bar, byId, el, literal, show } from './dom.js'
import { bytes, clock, count, duration, plural } from './format.js'
import { share } from './measures.js'
import { table } from './table.js'

/** @import { Budget, Edge, Invalidation, Member, Stats, Survey } from './types.js' */
/** @import { Column } from './table.js' */

/** @param {string} [text] */
const problem = (text) => text && el('p', { class: 'problem' }, text)

/** @type {Column<Member & {self: boolean}>[]} */
const nodes = [
  { title: 'Node', cell: (n) => [literal(n.name), n.self && el('span', { class: 'note' }, ' this one')] },
  { title: 'Deploy', cell: (n) => (n.deploy ? literal(n.deploy) : '–') },
  { title: 'State', cell: (n) => badge(n.state, n.state === 'cut off' ? 'bad' : 'good') },
  { title: 'Invalidations behind', numeric: true, cell: (n) => count(n.behind) },
  { title: 'Round trip', numeric: true, cell: (n) => duration(n.round_trip_ns || null) },
  { title: 'Entries', numeric: true, cell: (n) => count(n.entries) },
  { title: 'Size', numeric: true, cell: (n) => bytes(n.bytes) },
  { title: 'Seen', numeric: true, cell: (n) => (n.age_ns < 1e9 ? 'now' : `${duration(n.age_ns)} ago`) },
]

/** @type {Column<Budget>[]} */
const budgets = [
  { title: 'Origin', wide: true, cell: (b) => literal(b.name) },
  {
    title: 'State',
    cell: (b) => (b.paused_ns > 0 ? badge(`paused ${duration(b.paused_ns)}`, 'warn') : badge('open', 'good')),
  },
  {
    title: 'Left',
    numeric: true,
    cell: (b) =>
      b.limit > 0 ? [`${count(b.left)} of ${count(b.limit)}`, bar(share(b.left, b.limit))] : 'no known limit',
  },
  { title: 'Running', numeric: true, cell: (b) => count(b.running) },
  { title: 'Waiting', numeric: true, cell: (b) => count(b.waiting) },
]

/** @type {Column<Edge>[]} */
const edges = [
  { title: 'CDN', wide: true, cell: (e) => [literal(e.name), problem(e.error)] },
  {
    title: 'State',
    cell: (e) => (e.error ? badge('failing', 'bad') : badge(e.pending > 0 ? 'purging' : 'current', 'good')),
  },
  { title: 'Pending', numeric: true, cell: (e) => count(e.pending) },
  { title: 'Lag', numeric: true, cell: (e) => duration(e.lag_ns) },
  { title: 'Purged', numeric: true, cell: (e) => count(e.items) },
  { title: 'Failures', numeric: true, cell: (e) => count(e.failures) },
]

/** @type {Column<Invalidation>[]} */
const invalidations = [
  { title: 'Time', cell: (i) => clock(new Date(i.at)) },
  { title: 'Kind', cell: (i) => badge(i.soft ? 'expire' : 'invalidate', i.error ? 'bad' : 'plain') },
  { title: 'Tags', wide: true, cell: (i) => [tagList(i), problem(i.error)] },
  { title: 'Took', numeric: true, cell: (i) => duration(i.took_ns) },
]

/** @param {Invalidation} invalidation */
function tagList(invalidation) {
  const tags = invalidation.tags ?? []
  const more = invalidation.count - tags.length
  return el(
    'div',
    { class: 'tags' },
    ...tags.map(literal),
    more > 0 && el('span', { class: 'note' }, `and ${count(more)} more`),
  )
}

/** @param {Stats} stats @param {Survey} [survey] */
export function showFleet(stats, survey) {
  const members = (survey?.nodes ?? []).map((node, i) => ({ ...node, self: i === 0 }))
  const unsent = stats.ledger?.unsent ?? 0
  show(
    byId('nodes'),
    table(nodes, members, 'The nodes have not been listed yet.'),
    problem(survey?.error),
    unsent > 0 && problem(`${plural(unsent, 'tag')} invalidated here did not reach the ledger yet.`),
  )
  show(byId('nodes-note'), stats.store_errors > 0 && plural(stats.store_errors, 'store error'))
  show(byId('budgets'), table(budgets, stats.budgets ?? [], 'No origin has a budget.'))
  show(byId('edges'), table(edges, stats.edges ?? [], 'No CDN is configured.'))
  show(byId('recent'), table(invalidations, stats.recent ?? [], 'This process has invalidated nothing.'))
  show(byId('recent-note'), `${count(stats.invalidations)} invalidated, ${count(stats.expirations)} expired`)
}
