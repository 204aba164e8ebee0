// Usage: node yoga.mjs [CACHE-CONTROL]
//
// Serves the shop with GraphQL Yoga and no persisted queries, prints its URL, and ends when stdin does.

import { EventEmitter, once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { useDeferStream } from '@graphql-yoga/plugin-defer-stream'
import { createSchema, createYoga } from 'graphql-yoga'

/** @typedef {{id: string, name: string, price: number}} Product */

const acme = { __typename: 'Maker', id: 'acme', name: 'Acme' }
/** @type {Map<string, Product>} */
const products = new Map()
const changes = new EventEmitter()

/** @param {Product} fields */
function put(fields) {
  const product = { ...fields, __typename: 'Product' }
  products.set(product.id, product)
  changes.emit('change')
  return product
}
put({ id: '1', name: 'Tea', price: 3 })
put({ id: '2', name: 'Jam', price: 5 })

/** @param {string} id @param {string} name */
function rename(id, name) {
  const product = products.get(id)
  return product && put({ ...product, name })
}

/** Waits until a product has another name. @param {string} id @param {string | undefined} name */
async function renamed(id, name) {
  while (products.get(id)?.name === name) await once(changes, 'change')
  return products.get(id)
}

const schema = createSchema({
  typeDefs: readFileSync(new URL('shop/schema.graphql', import.meta.url), 'utf8'),
  resolvers: {
    Query: {
      node: (_, { id }) => (id === acme.id ? acme : products.get(id)),
      product: (_, { id }) => products.get(id),
      products: (_, { first }) => ({
        edges: [...products.values()].slice(0, first).map((node) => ({ cursor: node.id, node })),
        totalCount: products.size,
      }),
      search: (_, { text }) => [...products.values(), acme].filter(({ name }) => name.includes(text)),
    },
    Mutation: {
      rename: (_, { id, name }) => rename(id, name),
      renameFromFile: async (_, { id, file }) => rename(id, await file.text()),
      createProduct: (_, { name }) => put({ id: name.toLowerCase(), name, price: 1 }),
      deleteProduct: (_, { id }) => products.delete(id),
    },
    Subscription: {
      watch: {
        async *subscribe(_, { id }) {
          const watch = products.get(id)
          yield { watch }
          yield { watch: await renamed(id, watch?.name) }
        },
      },
    },
    Product: {
      maker: () => acme,
      nameAfter: async ({ id }, { name }) => (await renamed(id, name))?.name,
    },
    Maker: { products: () => products.values() },
  },
})

const cacheControl = process.argv[2]
const yoga = createYoga({ schema, batching: true, plugins: [useDeferStream()] })
const server = createServer((request, response) => {
  if (cacheControl) response.setHeader('Cache-Control', cacheControl)
  yoga(request, response)
})
server.keepAliveTimeout = 0
await once(server.listen(0, '127.0.0.1'), 'listening')
console.log(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`)
process.stdin.on('end', () => process.exit()).resume()
