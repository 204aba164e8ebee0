// Builds and updates the page. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
  element.append(...present(children))
  return element
}

/** @param {Child[]} children */
const present = (children) => children.flatMap((child) => child || [])

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id)
  if (!element) throw new Error(`the page has no #${id}`)
  return element
}

/**
 * Gives parent these children, changing only what differs, so that a refresh each second keeps the focus,
 * the selected text and a screen reader's place. The focus follows an element with a data-key when it moves.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const key = parent.contains(document.activeElement) ? document.activeElement?.getAttribute('data-key') : null
  patchChildren(parent, el('div', {}, ...children))
  if (key == null) return
  for (const element of parent.querySelectorAll('button')) {
    if (element.dataset.key === key) element.focus({ preventScroll: true })
  }
}

/** @param {Node} have @param {Node} want */
function patchChildren(have, want) {
  const wanted = [...want.childNodes]
  while (have.childNodes.length > wanted.length) have.lastChild?.remove()
  for (const [i, node] of wanted.entries()) {
    const old = have.childNodes[i]
    if (!old) have.appendChild(node)
    else if (!old.isEqualNode(node)) patch(old, node)
  }
}

/** @param {ChildNode} have @param {ChildNode} want */
function patch(have, want) {
  if (!(have instanceof Element && want instanceof Element && have.tagName === want.tagName)) {
    have.replaceWith(want)
    return
  }
  for (const name of have.getAttributeNames()) {
    if (!want.hasAttribute(name)) have.removeAttribute(name)
  }
  for (const { name, value } of want.attributes) {
    if (have.getAttribute(name) !== value) have.setAttribute(name, value)
  }
  patchChildren(have, want)
}

/**
 * Text that came from traffic. It is isolated, so that a right-to-left override in it cannot reorder its neighbours.
 * @param {string} text
 */
export const literal = (text) => el('bdi', { class: 'literal' }, text)

/** @param {string} text @param {'good' | 'warn' | 'bad' | 'plain'} tone */
export const badge = (text, tone) => el('span', { class: `badge ${tone}` }, text)

/** @param {string} text */
export const empty = (text) => el('p', { class: 'empty' }, text)

/**
 * A bar for a number that is written beside it.
 * @param {number | null} share from 0 to 1
 */
export const bar = (share) => el('progress', { value: (share ?? 0).toFixed(3), 'aria-hidden': 'true' })
