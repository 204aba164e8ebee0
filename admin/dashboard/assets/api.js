// Calls to the admin API, by addresses relative to the page, so that it works under any prefix.

// Several caches may be mounted on one site, each with its own token.
const tokenKey = `larder-token ${location.pathname}`
let token = withStorage((storage) => storage.getItem(tokenKey)) ?? ''

/**
 * A browser that blocks storage throws; the token then lasts until the page is reloaded.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage)
  } catch {
    return undefined
  }
}

export const hasToken = () => token !== ''

/** @param {string} value empty to forget it */
export function setToken(value) {
  token = value
  withStorage((storage) => (value ? storage.setItem(tokenKey, value) : storage.removeItem(tokenKey)))
}

/** An answer other than 200, as opposed to no answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message)
    this.status = status
  }
}

/** @param {string} route */
export const get = (route) => call(route, { signal: AbortSignal.timeout(10_000) })

/** @param {string} route @param {object} body */
export const post = (route, body) =>
  call(route, { method: 'POST', body: JSON.stringify(body), signal: AbortSignal.timeout(60_000) })

/** @param {string} route @param {RequestInit} init */
async function call(route, init) {
  const headers = new Headers(init.body ? { 'Content-Type': 'application/json' } : {})
  // A header is bytes, and the server has the token in UTF-8.
  if (token) headers.set('Authorization', `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`)
  // Not relative to the document's URL as it is, since fetch refuses one that has a user and password.
  const url = `${location.origin}${location.pathname}v1/${route}`
  const response = await fetch(url, { ...init, headers, cache: 'no-store', redirect: 'error' })
  if (response.ok) return response.json()
  // A proxy in between answers in its own format.
  const body = await response.json().catch(() => null)
  throw new Refusal(response.status, String(body?.error ?? `the server answered ${response.status}`))
}

/** @param {unknown} error */
export const describe = (error) => (error instanceof Refusal ? error.message : 'the server did not answer')
