// What the Go code knows and never changes, which it writes into the page.
import { byId } from './dom.js'

/** @type {import('./types.js').Facts} */
export const facts = JSON.parse(byId('facts').textContent)
