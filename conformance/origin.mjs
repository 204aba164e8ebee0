// The suite's origin server. Its own server.mjs listens on every interface and serves the working
// directory, so only its handlers are used.

import { once } from 'node:events'
import { createServer } from 'node:http'
import handleConfig from 'http-cache-tests/server/handle-config.mjs'
import handleState from 'http-cache-tests/server/handle-state.mjs'
import handleTest from 'http-cache-tests/server/handle-test.mjs'

const handlers = new Map([
  ['config', handleConfig],
  ['state', handleState],
  ['test', handleTest],
])

/** @type {import('node:http').RequestListener} */
function route(request, response) {
  const [, name = '', ...segments] = new URL(request.url ?? '/', 'http://origin').pathname.split('/')
  const handler = handlers.get(name)
  if (handler === undefined) {
    response.writeHead(404).end()
    return
  }
  // These tests send more bytes than they declare. On a reused connection the excess could be
  // taken for the start of another test's response.
  if (request.headers['test-id']?.includes('Content-Length')) response.shouldKeepAlive = false
  handler(segments, request, response)
}

/**
 * Starts the origin on a free loopback port.
 *
 * @returns {Promise<{url: string, stop: () => void}>}
 */
export async function startOrigin() {
  const server = createServer(route)
  // Closing an idle connection would race with the gateway's next request on it.
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
  return {
    url: `http://127.0.0.1:${port}`,
    stop() {
      server.close()
      server.closeAllConnections()
    },
  }
}
