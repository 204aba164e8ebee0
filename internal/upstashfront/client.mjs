// Uses the front through Upstash's own client, and exits with an error if they disagree.
import assert from 'node:assert/strict'
import { Redis } from '@upstash/redis'

const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env
const common = { url, token, retry: /** @type {const} */ (false), enableTelemetry: false }

// The first of these is how the Go store speaks.
for (const enableAutoPipelining of [false, true]) {
  for (const responseEncoding of /** @type {const} */ ([false, 'base64'])) {
    const redis = new Redis({ ...common, enableAutoPipelining, responseEncoding })
    const key = `larder:{k:${enableAutoPipelining}%20${responseEncoding}}`

    assert.equal(await redis.get(key), null)
    assert.equal(await redis.set(key, 'crème "brûlée"', { px: 60_000 }), 'OK')
    assert.deepEqual(await redis.mget(key, 'none'), ['crème "brûlée"', null])
    assert.ok((await redis.pttl(key)) > 0)
    assert.ok(redis.readYourWritesSyncToken)

    const script = redis.createScript(`return {redis.call('GET', KEYS[1]), false, '', ARGV[1]} -- ${key}`)
    await assert.rejects(script.evalsha([key], ['x']), /NOSCRIPT/)
    assert.deepEqual(await script.eval([key], ['x']), ['crème "brûlée"', null, '', 'x'])
    assert.deepEqual(await script.evalsha([key], ['y']), ['crème "brûlée"', null, '', 'y'])

    await assert.rejects(redis.zadd(key, { score: 1, member: 'a' }), /WRONGTYPE/)
    assert.deepEqual(await redis.pipeline().del(key).get(key).exec(), [1, null])
  }
}

await assert.rejects(new Redis({ ...common, token: 'wrong' }).get('key'), /WRONGPASS/)

const redis = new Redis(common)
const channel = 'larder:{n:a/b%20c}:ledger'
const subscription = redis.subscribe(channel)
await new Promise((resolve) => subscription.on('subscribe', resolve))
const received = new Promise((resolve) => subscription.on('message', resolve))
assert.equal(await redis.publish(channel, 'one, two'), 1)
assert.deepEqual(await received, { channel, message: 'one, two' })
await subscription.unsubscribe()
