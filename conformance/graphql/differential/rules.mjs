// What mutations change beyond what they return, and the rules that tell Larder so.

import { getNamedType, isInputObjectType, isNonNullType } from 'graphql'
import { isEntity, objectTypes } from './schemas.mjs'

/** @import { GraphQLField, GraphQLSchema } from 'graphql' */

/**
 * With a path, a mutation changes the entity of the type whose id is that argument, as a delete would.
 * Without one, it changes which entities of the type there are, as a create would.
 *
 * @typedef {{type: string, path?: string[]}} Effect
 */

/** Gives an effect to each mutation that is named as a create or a delete. @param {GraphQLSchema} schema */
export function effectsOf(schema) {
  /** @type {Map<string, Effect>} */
  const effects = new Map()
  for (const field of Object.values(schema.getMutationType()?.getFields() ?? {})) {
    const [, verb, noun, leadingNoun, trailingVerb] =
      field.name.match(/^(create|delete)(\w+)$|^(\w+?)(Create|Delete|LinesRemove)$/) ?? []
    const named = schema.getType(noun ?? leadingNoun?.replace(/^./, (c) => c.toUpperCase()) ?? '')
    const type = named && objectTypes(schema, named).find(isEntity)?.name
    const path = idArgument(field)
    if (type && (verb === 'create' || trailingVerb === 'Create')) effects.set(field.name, { type })
    else if (type && path) effects.set(field.name, { type, path })
  }
  return effects
}

/** @param {GraphQLField<unknown, unknown>} field */
function idArgument(field) {
  for (const argument of field.args) {
    const input = getNamedType(argument.type)
    const members = isInputObjectType(input) && isNonNullType(argument.type) ? Object.values(input.getFields()) : []
    const id = [argument, ...members].find(({ type }) => String(type) === 'ID!')
    if (id) return id === argument ? [id.name] : [argument.name, id.name]
  }
  return undefined
}

/** Returns rules, as in the gateway's file, that cache every query. @param {GraphQLSchema} schema @param {Map<string, Effect>} effects */
export function rulesFor(schema, effects) {
  return [
    ...Object.keys(schema.getQueryType()?.getFields() ?? {}).map((field) => ({
      field,
      max_age: '24h',
      scope: 'public',
    })),
    ...[...effects].map(([field, { type, path }]) => ({
      field,
      invalidate: [path ? `${type}:{${path.join('.')}}` : type],
    })),
  ]
}
