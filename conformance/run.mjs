// Runs http-cache-tests against a larder binary and prints the verdicts as JSON.
//
//     node run.mjs LARDER [TEST_ID]
//
// With a test's id it runs that test alone and prints its requests and responses too.

import { startGateway } from './gateway.mjs'
import { startOrigin } from './origin.mjs'
import { runSuite } from './suite.mjs'

const [binary, id] = process.argv.slice(2)
if (binary === undefined) {
  console.error('usage: node run.mjs LARDER [TEST_ID]')
  process.exit(2)
}

// Without an id, stdout is for the verdicts alone, and the suite's server logs its warnings there.
if (id === undefined) console.log = console.error

const origin = await startOrigin()
try {
  const gateway = await startGateway(binary, origin.url)
  try {
    process.stdout.write(`${JSON.stringify(await runSuite(gateway.url, id), null, 2)}\n`)
  } finally {
    await gateway.stop()
  }
} finally {
  origin.stop()
}
