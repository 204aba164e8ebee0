// Usage: node apollo.mjs URL POST|GET
//
// Reads and renames a product with Apollo Client and persisted queries. Prints each exchange, and each result.

import { createHash } from 'node:crypto'
import { ApolloClient, gql, HttpLink, InMemoryCache } from '@apollo/client'
import { PersistedQueryLink } from '@apollo/client/link/persisted-queries'

const [uri, method] = process.argv.slice(2)

/** @param {RequestInfo | URL} url @param {RequestInit} [init] */
async function logged(url, init) {
  const response = await fetch(url, init)
  const sent = init?.body ? JSON.parse(String(init.body)) : Object.fromEntries(new URL(String(url)).searchParams)
  const { errors } = /** @type {{errors?: {message: string}[]}} */ (await response.clone().json())
  const outcome = errors?.[0]?.message ?? response.headers.get('x-cache')
  console.log(`${init?.method} ${sent.query ? 'document' : 'hash'}: ${outcome}`)
  return response
}

const link = new PersistedQueryLink({
  sha256: (text) => createHash('sha256').update(text).digest('hex'),
  useGETForHashedQueries: method === 'GET',
}).concat(new HttpLink({ uri, fetch: logged }))
const client = new ApolloClient({ link, cache: new InMemoryCache() })

/** @param {string} id */
async function read(id) {
  const query = gql`query Product($id: ID!) { product(id: $id) { name } }`
  console.log(JSON.stringify((await client.query({ query, variables: { id }, fetchPolicy: 'no-cache' })).data))
}

/** @param {string} name */
async function rename(name) {
  const mutation = gql`mutation Rename($name: String!) { rename(id: 1, name: $name) { price } }`
  console.log(JSON.stringify((await client.mutate({ mutation, variables: { name }, fetchPolicy: 'no-cache' })).data))
}

await read('1')
await read('1')
await read('2')
await rename('Chai')
await read('1')
await read('2')
await rename('Mate')
await read('1')
await read('1')
