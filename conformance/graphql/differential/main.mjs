// Usage: node main.mjs shop|github|storefront introspected|file|none SEED ROUNDS
//
// Starts an origin, prints the gateway's configuration for it, and reads the gateway's URL from stdin. Then it runs
// the trial and prints its counts, or fails at the first answer that is wrong.

import { text } from 'node:stream/consumers'
import { Model } from './model.mjs'
import { startOrigin } from './origin.mjs'
import { Random } from './random.mjs'
import { effectsOf, rulesFor } from './rules.mjs'
import { loadSchema } from './schemas.mjs'
import { Trial } from './trial.mjs'

const [name = '', source, seed, rounds] = process.argv.slice(2)
const knowsSchema = source !== 'none'
const { schema, file } = loadSchema(name)
const effects = effectsOf(schema)
const origin = await startOrigin(schema, new Model(schema, effects, knowsSchema), source === 'introspected')

// With a type rule, Larder says when it has no schema yet.
const rules = [...rulesFor(schema, effects), ...(knowsSchema ? [{ type: 'Node', max_age: '24h' }] : [])]
console.log(
  JSON.stringify({
    origin: origin.url,
    graphql: { path: '/graphql', rules, ...(source === 'file' && { schema: file }) },
  }),
)
const larder = await text(process.stdin)

// A request waits only so long for the schema, and on a busy machine GitHub's takes longer.
for (let tries = 0; ; tries++) {
  const response = await fetch(`${larder}/graphql?query={__typename}`)
  await response.text()
  if (!response.headers.get('cache-status')?.includes('graphql-schema')) break
  if (tries === 20_000) throw new Error('Larder has not learnt the schema')
}
origin.runs.length = 0

const random = new Random(`${name} ${source} ${seed}`)
const trial = new Trial({ random, schema, knowsSchema, ruled: [...effects.keys()], origin, larder })
for (let i = 0; i < Number(rounds); i++) await trial.round()
console.log(JSON.stringify(trial.counts))
process.exit()
