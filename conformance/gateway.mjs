// The cache under test: the larder binary with its default settings.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'

/** No run comes near this; it ends a gateway that hangs, and with it the run. */
const lifetimeMs = 180_000

/**
 * Starts a gateway on a free loopback port and copies its log to stderr. `stop` rejects unless the
 * gateway exits cleanly, so a crash or a report from the race detector fails the run.
 *
 * @param {string} binary
 * @param {string} origin
 * @returns {Promise<{url: string, stop: () => Promise<void>}>}
 */
export async function startGateway(binary, origin) {
  const child = spawn(binary, ['serve', '--origin', origin, '--listen', '127.0.0.1:0', '--admin', 'off'], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('LARDER_'))),
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: lifetimeMs,
    killSignal: 'SIGKILL',
  })
  await once(child, 'spawn')
  process.once('exit', () => child.kill('SIGKILL'))
  const ended = once(child, 'close').then(([code, signal]) => signal ?? code)

  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    createInterface({ input: child.stderr }).on('line', (line) => {
      console.error(line)
      const listening = line.match(/\burl=(http:\/\/127\.0\.0\.1:\d+)/)?.[1]
      if (listening !== undefined) resolve(listening)
    })
    ended.then((status) => reject(new Error(`larder ended with ${status} before it logged its URL`)))
  })

  return {
    url,
    async stop() {
      child.kill('SIGTERM')
      const status = await ended
      if (status !== 0) throw new Error(`larder ended with ${status}`)
    },
  }
}
