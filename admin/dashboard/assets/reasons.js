// Why reads were not hits, in the server's own sentences.
import { bar, byId, el, literal, show } from './dom.js'
import { facts } from './facts.js'
import { count, percent } from './format.js'
import { share } from './measures.js'
import { table } from './table.js'

/** @import { Counts } from './types.js' */

const known = new Map(Object.entries(facts.reasons))

/** Codes and their counts, the commonest first. @param {Counts} counts */
export const rankedReasons = (counts) => Object.entries(counts.reasons ?? {}).sort(([, a], [, b]) => b - a)

/** @param {Counts} counts @param {string} [subject] whose they are, unless the whole cache's */
export function showReasons(counts, subject) {
  const ranked = rankedReasons(counts)
  const all = ranked.reduce((sum, [, n]) => sum + n, 0)
  /** @type {import('./table.js').Column<[string, number]>[]} */
  const columns = [
    { title: 'Reason', cell: ([code]) => code },
    { title: 'Reads', numeric: true, cell: ([, n]) => count(n) },
    { title: 'Share', numeric: true, cell: ([, n]) => [percent(share(n, all)), bar(share(n, all))] },
    { title: 'What happened, and what to do', wide: true, cell: ([code]) => meaning(code) },
  ]
  show(
    byId('reasons-subject'),
    subject === undefined ? 'all traffic; choose a row above to narrow it' : literal(subject),
  )
  show(byId('reasons-table'), table(columns, ranked, 'Nothing has missed.'))
}

/** @param {string} code */
function meaning(code) {
  const reason = known.get(code)
  return reason && el('p', {}, reason.sentence, ' ', el('span', { class: 'fix' }, reason.fix))
}
