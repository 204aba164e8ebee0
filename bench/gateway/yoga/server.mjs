// Serves a shop's catalogue with GraphQL Yoga: node server.mjs HOST:PORT [--cache]
// GET /count answers with the number of queries that have been executed.

import { createServer } from 'node:http'
import { useResponseCache } from '@graphql-yoga/plugin-response-cache'
import { createSchema, createYoga } from 'graphql-yoga'

const typeDefs = `
  type Query {
    product(id: ID!): Product
    "visit only makes a request new."
    products(first: Int!, page: Int!, visit: String): [Product!]!
  }
  type Product {
    id: ID!
    title: String!
    description: String!
    available: Boolean!
    price: Money!
    image: Image!
    variants: [Variant!]!
  }
  type Variant { id: ID!, title: String!, available: Boolean!, price: Money! }
  type Money { amount: String!, currency: String! }
  type Image { url: String!, width: Int!, height: Int! }
`

/** @param {number} n */
function makeProduct(n) {
  const price = { amount: `${10 + (n % 490)}.90`, currency: 'EUR' }
  return {
    id: String(n),
    title: `Linen shirt no. ${n}`,
    description: 'A lightweight shirt of organic linen, with a chest pocket, for travel and the office. '.repeat(4),
    available: n % 4 > 0,
    price,
    image: { url: `https://cdn.example.com/products/${n}.jpg`, width: 1200, height: 800 },
    variants: ['S', 'M', 'L', 'XL'].map((title) => ({ id: `${n}-${title}`, title, available: true, price })),
  }
}

// Made beforehand, so that what is measured is the server and not its resolvers.
const catalogue = Array.from({ length: 10_000 }, (_, n) => makeProduct(n))
let executed = 0

const resolvers = {
  Query: {
    /** @type {(root: unknown, args: {id: string}) => unknown} */
    product: (_, { id }) => {
      executed++
      return catalogue[Number(id)]
    },
    /** @type {(root: unknown, args: {first: number, page: number}) => unknown} */
    products: (_, { first, page }) => {
      executed++
      return catalogue.slice(page * first, (page + 1) * first)
    },
  },
}

const [address, flag] = process.argv.slice(2)
const { hostname, port } = new URL(`http://${address}`)
const yoga = createYoga({
  schema: createSchema({ typeDefs, resolvers }),
  plugins: flag === '--cache' ? [useResponseCache({ session: () => null, ttl: 3_600_000 })] : [],
})

createServer((request, response) => {
  if (request.url === '/count') response.end(String(executed))
  else yoga(request, response)
}).listen(Number(port), hostname)
