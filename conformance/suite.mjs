// Runs the suite's tests with its own client, and judges them with its own rules.

import { Agent } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { setBaseUrl, setFetch } from 'http-cache-tests/client/config.mjs'
import { makeCacheTest, testResults } from 'http-cache-tests/client/test.mjs'
import { determineTestResult } from 'http-cache-tests/lib/display.mjs'
import groups from 'http-cache-tests/tests/index.mjs'
import fetch from 'node-fetch'

/** @import { Test } from 'http-cache-tests/tests/index.mjs' */

/**
 * @typedef {object} Verdict
 * @property {string} id
 * @property {string} name
 * @property {NonNullable<Test['kind']>} kind
 * @property {boolean} passed
 * @property {string} [failure]
 */

/** How long the suite's client waits after a request marked `pause_after`. */
const pauseMs = 3000
/** Tests start this far apart. The suite's runner starts 100 at once, and they delay one another. */
const staggerMs = 20
/** Some tests need a hit within `max-age=2` of a Date that is already up to a second old. */
const stallMs = 800
const maxAttempts = 4

/** The symbols with which the suite shows a passed test and a check answered "yes". */
const passSymbols = ['✅', 'Y']

/**
 * Runs one test. A failure is repeated only if the run stalled for long enough to void the test's
 * timing, so a busy machine does not fail the suite and an intermittent fault still does.
 *
 * @param {Test} test
 */
async function run(test) {
  const pausedMs = pauseMs * test.requests.filter((request) => 'pause_after' in request).length
  for (let attempt = 1; attempt <= maxAttempts; attempt++) {
    delete testResults[test.id]
    const start = performance.now()
    await makeCacheTest(structuredClone(test)) // the client writes to the test it is given
    const lostMs = Math.round(performance.now() - start - pausedMs)
    if (testResults[test.id] === true || lostMs < stallMs) return
    console.error(`${test.id}: attempt ${attempt} failed after a stall of ${lostMs} ms`)
  }
}

/**
 * @param {Test} test
 * @param {boolean} honourDependencies
 * @returns {Verdict}
 */
function judge({ id, name, kind = 'required', depends_on: dependencies }, honourDependencies) {
  const [, , symbol] = determineTestResult(groups, id, testResults, honourDependencies)
  if (passSymbols.includes(symbol)) return { id, name, kind, passed: true }
  const result = testResults[id]
  const failure = Array.isArray(result) ? result.join(': ') : `Dependency: needs ${dependencies?.join(', ')}`
  return { id, name, kind, passed: false, failure }
}

/**
 * Runs every test that applies to a proxy, or one test with a trace of its messages.
 *
 * @param {string} url the cache under test
 * @param {string} [id]
 * @returns {Promise<Verdict[]>}
 */
export async function runSuite(url, id) {
  const tests = groups
    .flatMap((group) => group.tests)
    .filter((test) => !test.browser_only && (id === undefined || test.id === id))
  if (tests.length === 0) throw new Error(`no test for proxies is named ${id}`)

  // It keeps its connections, as browsers and CDNs do, and can close them at the end.
  const agent = new Agent({ keepAlive: true })
  setBaseUrl(url)
  setFetch(async (target, init) => {
    const response = await fetch(target, { ...init, agent })
    // node-fetch's own would give Content-Encoding in lower case, and the tests compare it.
    /** @type {[string, string][]} */
    const lines = Object.entries(response.headers.raw()).map(([name, values]) => [name, values.join(', ')])
    return Object.defineProperty(response, 'headers', { value: new Headers(lines) })
  })
  await Promise.all(
    tests.map(async (test, i) => {
      await sleep(i * staggerMs)
      await run({ ...test, dump: id !== undefined })
    }),
  )
  agent.destroy()
  return tests.map((test) => judge(test, id === undefined))
}
