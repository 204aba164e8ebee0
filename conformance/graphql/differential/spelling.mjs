// Writes a call as an HTTP request, in one of the many ways that mean the same.

/** @import { Call } from './documents.mjs' */
/** @import { Request } from './origin.mjs' */
/** @import { Random } from './random.mjs' */

const styles = [[''], [' '], [' ', '\n  '], ['', ' ', '\r\n', '\t', ',', '\r', ' # } 😀 "\n']]

/** @param {Random} random @param {Call} call */
function document(random, { definitions }) {
  const gaps = random.pick(styles)
  return random
    .shuffled(definitions)
    .flatMap(({ head, variables, body }) => {
      const declared = random.shuffled(variables).flatMap((variable) => variable.tokens)
      return [...head, ...(declared.length > 0 ? ['(', ...declared, ')'] : []), ...body]
    })
    .map(
      (token, i, tokens) =>
        token + (random.pick(gaps) || (/[\w"]$/.test(token) && /^[\w".]/.test(tokens[i + 1] ?? '') ? ' ' : '')),
    )
    .join('')
}

/** @param {Random} random @param {unknown} value */
function json(random, value) {
  /** @type {(name: string, member: unknown) => unknown} */
  const reorder = (_, member) =>
    member?.constructor === Object ? Object.fromEntries(random.shuffled(Object.entries(member))) : member
  return JSON.stringify(value, reorder, random.pick([0, 0, 2]))
}

/** @param {Random} random @param {Call} call @param {string} method @param {string} accept @returns {Request} */
export function spell(random, call, method, accept) {
  const { operationName, variables } = call
  const query = document(random, call)
  if (method === 'POST') {
    const headers = { accept, 'content-type': 'application/json' }
    return { method, url: '/graphql', headers, body: json(random, { query, operationName, variables }) }
  }
  const search = new URLSearchParams({
    query,
    variables: json(random, variables),
    ...(operationName && { operationName }),
  })
  return { method, url: `/graphql?${search}`, headers: { accept }, body: null }
}
