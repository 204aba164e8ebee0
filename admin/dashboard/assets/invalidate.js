// The form that invalidates or expires.
import { describe, post, Refusal } from './api.js'
import { byId, el, show } from './dom.js'
import { lines, onSubmit } from './form.js'
import { plural } from './format.js'

/** @type {Record<string, {one: string, example: string}>} */
const kinds = {
  tags: { one: 'tag', example: 'product:42' },
  urls: { one: 'URL', example: '/products/42' },
  users: { one: 'user', example: 'alice' },
  queries: { one: 'query', example: 'product' },
}

const result = byId('invalidate-result')
const items = /** @type {HTMLTextAreaElement} */ (byId('invalidate-items'))
const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'))

const form = onSubmit('invalidate-form', async (field) => {
  const kind = field('kind')
  const soft = field('action') === 'expire'
  const list = lines(field('items'))
  if (kind === 'all' && !(await confirmed(soft))) return
  show(result)
  try {
    await post(soft ? 'expire' : 'invalidate', kind === 'all' ? { all: true } : { [kind]: list })
    const one = kinds[kind]?.one
    const what = one ? plural(list.length, one, one === 'query' ? kind : undefined) : 'everything'
    show(result, el('p', { class: 'done' }, `${soft ? 'Expired' : 'Invalidated'} ${what}.`))
  } catch (error) {
    // Only a 4xx is certain to have changed nothing.
    const outcome = error instanceof Refusal && error.status < 500 ? 'Refused' : 'Not confirmed'
    show(result, el('p', { class: 'problem' }, `${outcome}: ${describe(error)}`))
  }
})

function fitToKind() {
  const kind = kinds[String(new FormData(form).get('kind'))]
  items.disabled = !kind
  items.placeholder = kind?.example ?? 'Every entry, on every node'
}
form.addEventListener('change', fitToKind)
fitToKind()

/** @param {boolean} soft @returns {Promise<boolean>} */
function confirmed(soft) {
  const action = soft ? 'Expire everything' : 'Invalidate everything'
  show(byId('confirm-title'), `${action}?`)
  show(byId('confirm-yes'), action)
  dialog.returnValue = '' // Escape leaves the last answer in place
  dialog.showModal()
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true })
  })
}
