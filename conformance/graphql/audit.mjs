// Usage: node audit.mjs URL...
//
// Runs the audits of graphql-http on each endpoint in turn, and prints a list of results for each.

import { serverAudits } from 'graphql-http'

const runs = []
for (const url of process.argv.slice(2)) {
  let hit = false
  /** @type {typeof fetch} */
  const fetchFn = async (...args) => {
    const response = await fetch(...args)
    hit = response.headers.get('x-cache') === 'HIT'
    return response
  }
  const results = []
  for (const audit of serverAudits({ url, fetchFn })) {
    const result = await audit.fn()
    results.push({ name: `${audit.id} ${audit.name}`, failure: result.status === 'ok' ? '' : result.reason, hit })
  }
  runs.push(results)
}
console.log(JSON.stringify(runs))
