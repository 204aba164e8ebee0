// The form that asks what a request would get, and why.
import { describe, post } from './api.js'
import { badge, byId, el, literal, show } from './dom.js'
import { lines, onSubmit } from './form.js'

/** @import { Explanation } from './types.js' */

const result = byId('explain-result')

onSubmit('explain-form', async (field) => {
  show(result)
  const headers = parseHeaders(field('headers'))
  if (!headers) return show(result, el('p', { class: 'problem' }, 'Write each header as Name: value.'))
  try {
    const question = { url: field('url'), method: field('method').trim().toUpperCase(), headers, body: field('body') }
    show(result, ...render(await post('explain', question)))
  } catch (error) {
    show(result, el('p', { class: 'problem' }, `Not explained: ${describe(error)}`))
  }
})

/** Returns nothing if a line is not a header. Lines of one name are joined, as HTTP joins them. @param {string} text */
function parseHeaders(text) {
  /** @type {Map<string, string>} */
  const headers = new Map()
  for (const line of lines(text)) {
    const colon = line.indexOf(':')
    if (colon < 1) return undefined
    const name = line.slice(0, colon).toLowerCase()
    const earlier = headers.has(name) ? headers.get(name) + (name === 'cookie' ? '; ' : ', ') : ''
    headers.set(name, earlier + line.slice(colon + 1).trim())
  }
  return Object.fromEntries(headers)
}

/** @param {Explanation} explanation */
function render({ status, reason, why, fix, sections }) {
  const verdict = el(
    'div',
    { class: 'verdict' },
    badge(reason ? `${status}: ${reason}` : status, status === 'HIT' ? 'good' : 'warn'),
    el('p', {}, why, ' ', el('span', { class: 'fix' }, fix)),
  )
  const findings = (sections ?? []).map(({ title, facts }) => {
    const rows = (facts ?? []).flatMap(({ label, value }) => [el('dt', {}, label), el('dd', {}, literal(value))])
    return el('div', { class: 'finding' }, el('h3', {}, title), el('dl', {}, ...rows))
  })
  return [verdict, ...findings]
}
