// The totals at the top of the page, with what is failing and the advice.
import { badge, byId, el, literal, show } from './dom.js'
import { bytes, count, percent, plural } from './format.js'
import { hitRatio, memoryUsed, originCalls, reads } from './measures.js'

/** @import { Stats, Survey } from './types.js' */

/** @param {string} name @param {string} value @param {string} note */
const total = (name, value, note) =>
  el('div', {}, el('dt', {}, name), el('dd', { class: 'value' }, value), el('dd', { class: 'note' }, note))

/** @param {Stats} stats @param {Survey} [survey] */
export function showSummary(stats, survey) {
  const calls = originCalls(stats)
  show(
    byId('totals'),
    total('Hit ratio', percent(hitRatio(stats)), `of ${plural(reads(stats), 'read')}`),
    total('Origin calls saved', count(Math.max(reads(stats) - calls, 0)), `${count(calls)} made`),
    total('Errors', count(stats.errors), `${plural(stats.load_errors, 'failed load')}`),
    total('Entries', count(stats.entries), survey ? `with about ${plural(survey.tags, 'tag')}` : 'in memory'),
    total('Memory', bytes(memoryUsed(stats)), `of ${bytes(stats.memory_budget)}`),
    total('Store', bytes(survey?.store?.bytes ?? null), storeNote(stats, survey)),
  )
  const failing = troubles(stats, survey)
  byId('troubles').hidden = failing.length === 0
  show(byId('troubles'), ...failing.map((text) => el('p', {}, text)))
  const advice = stats.advice ?? []
  byId('advice').hidden = advice.length === 0
  show(
    byId('advice-list'),
    ...advice.map(({ kind, subject, text }) =>
      el('li', {}, badge(kind.replaceAll('-', ' '), 'warn'), literal(subject), el('p', {}, text)),
    ),
  )
}

/** @param {Stats} stats @param {Survey} [survey] */
function storeNote(stats, survey) {
  if (!survey) return 'not asked yet'
  if (survey.error) return 'not answering'
  if (!survey.store) return stats.ledger ? 'size not known' : 'none, or size not known'
  const { entries, max_bytes } = survey.store
  return `${max_bytes > 0 ? `of ${bytes(max_bytes)}, ` : ''}${plural(entries, 'entry', 'entries')}`
}

/** What is wrong now, which would otherwise be seen only at the foot of the page. @param {Stats} stats @param {Survey} [survey] */
function troubles(stats, survey) {
  const cutOff = (survey?.nodes ?? []).filter((node) => node.state === 'cut off')
  return [
    ...(cutOff.length > 0 ? [`Cut off from the ledger: ${plural(cutOff.length, 'node')}.`] : []),
    ...(stats.budgets ?? []).filter((budget) => budget.paused_ns > 0).map(({ name }) => `Calls to ${name} are paused.`),
    ...(stats.edges ?? []).filter((edge) => edge.error).map(({ name }) => `Purges of ${name} are failing.`),
  ]
}
