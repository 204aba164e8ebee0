// The schemas, and what the test needs to know of their types.

import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { buildClientSchema, buildSchema, GraphQLSchema, isAbstractType, isObjectType } from 'graphql'

/** @import { GraphQLNamedType, GraphQLObjectType } from 'graphql' */

/** @type {Record<string, string>} */
const files = {
  shop: '../shop/schema.graphql',
  github: '../node_modules/@octokit/graphql-schema/schema.graphql',
  storefront: '../node_modules/@shopify/hydrogen-react/storefront.schema.json',
}

/** Returns a schema, and the file that it is published as. @param {string} name */
export function loadSchema(name) {
  const file = fileURLToPath(new URL(files[name] ?? name, import.meta.url))
  const text = readFileSync(file, 'utf8')
  // GitHub's has deprecations that graphql-js does not allow.
  const options = { assumeValid: true, noLocation: true }
  const schema = file.endsWith('.json') ? buildClientSchema(JSON.parse(text), options) : buildSchema(text, options)
  // The documents use neither, and graphql-js does not execute on a schema that has them.
  const directives = schema.getDirectives().filter(({ name }) => name !== 'defer' && name !== 'stream')
  return { schema: new GraphQLSchema({ ...schema.toConfig(), directives }), file }
}

/** Returns the types that a value may have, which are none for a leaf. @param {GraphQLSchema} schema @param {GraphQLNamedType} type */
export function objectTypes(schema, type) {
  if (isAbstractType(type)) return schema.getPossibleTypes(type)
  return isObjectType(type) ? [type] : []
}

/** @param {GraphQLObjectType} type */
export const isEntity = (type) => 'id' in type.getFields()

/** How many entities each type has. Their ids count from 0, so different types have the same ones. */
export const entitiesPerType = 8
