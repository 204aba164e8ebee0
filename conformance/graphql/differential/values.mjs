// Generates the values of arguments and variables.

import {
  getNullableType,
  isEnumType,
  isInputObjectType,
  isListType,
  isNonNullType,
  isRequiredInputField,
} from 'graphql'
import { entitiesPerType } from './schemas.mjs'

/** @import { GraphQLInputType } from 'graphql' */
/** @import { Random } from './random.mjs' */

/** @typedef {{json: unknown, tokens: string[]}} Input One value, as a variable and as a literal. */

const strings = ['tea', 'a  b', 'a b', '} # {', '😀é', 'mutation', '"\\', '']

/** @param {unknown} json @returns {Input} */
const scalar = (json) => ({ json, tokens: [JSON.stringify(json)] })

/**
 * @param {Random} random
 * @param {GraphQLInputType} declared
 * @param {(type: GraphQLInputType) => string[]} [member] gives the literal of an object's member, which may be a variable
 * @returns {Input}
 */
export function input(random, declared, member) {
  if (!isNonNullType(declared) && random.oneIn(12)) return scalar(null)
  const type = getNullableType(declared)
  if (isListType(type)) {
    const items = Array.from({ length: random.below(3) }, () => input(random, type.ofType))
    return { json: items.map((item) => item.json), tokens: ['[', ...items.flatMap((item) => item.tokens), ']'] }
  }
  if (isInputObjectType(type)) {
    const all = Object.values(type.getFields())
    const members = all
      .filter((field) => isRequiredInputField(field) || random.oneIn(all.length + 1))
      .map((field) => ({ field, ...input(random, field.type) }))
    return {
      json: Object.fromEntries(members.map(({ field, json }) => [field.name, json])),
      tokens: [
        '{',
        ...members.flatMap(({ field, tokens }) => [field.name, ':', ...(member?.(field.type) ?? tokens)]),
        '}',
      ],
    }
  }
  if (isEnumType(type)) {
    const { name } = random.pick(type.getValues())
    return { json: name, tokens: [name] }
  }
  switch (String(type)) {
    case 'ID':
      return scalar(random.pick([String, Number])(random.below(entitiesPerType)))
    case 'Int':
      return scalar(random.below(20))
    case 'Float':
      return scalar(random.below(200) / 8)
    case 'Boolean':
      return scalar(random.oneIn(2))
    default:
      return random.oneIn(8) ? { json: 'two\nlines', tokens: ['"""two\r\n  lines"""'] } : scalar(random.pick(strings))
  }
}
