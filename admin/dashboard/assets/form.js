// What the forms have in common.
import { byId } from './dom.js'

/**
 * Calls submit in place of the browser's own submission, never twice at once.
 * @param {string} id
 * @param {(field: (name: string) => string, form: HTMLFormElement) => Promise<void> | void} submit
 */
export function onSubmit(id, submit) {
  const form = /** @type {HTMLFormElement} */ (byId(id))
  form.addEventListener('submit', async (event) => {
    event.preventDefault()
    // Disabling the button instead would take the focus from it.
    if (form.ariaBusy) return
    form.ariaBusy = 'true'
    const data = new FormData(form, event.submitter)
    try {
      await submit((name) => String(data.get(name) ?? ''), form)
    } finally {
      form.ariaBusy = null
    }
  })
  return form
}

/** The lines that are not blank. Commas do not divide them, since a tag or a URL may have one. @param {string} text */
export const lines = (text) =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean)
