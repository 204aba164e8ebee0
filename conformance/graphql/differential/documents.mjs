// Generates documents for any schema, as tokens.

import {
  GraphQLBoolean,
  GraphQLNonNull,
  getNamedType,
  isCompositeType,
  isObjectType,
  isRequiredArgument,
  isUnionType,
} from 'graphql'
import { isEntity, objectTypes } from './schemas.mjs'
import { input } from './values.mjs'

/** @import { GraphQLCompositeType, GraphQLField, GraphQLInputType, GraphQLSchema } from 'graphql' */
/** @import { Random } from './random.mjs' */

/** @typedef {GraphQLField<unknown, unknown>} Field */
/** @typedef {{name: string, type: GraphQLInputType, tokens: string[], optional: boolean}} Variable */
/** @typedef {{head: string[], variables: Variable[], body: string[]}} Definition */
/** @typedef {{definitions: Definition[], operationName?: string, variables: Record<string, unknown>, selectsID: boolean}} Call */
/** @typedef {Map<string, string>} Scope The names that are taken in one object of the answer, and by what. */

/** Each makes a document invalid when it is put in a selection set. */
const mistakes = [
  ['noSuchField'],
  ['...', 'NoSuchFragment'],
  ['...', 'on', 'NoSuchType', '{', '__typename', '}'],
  ['__typename', '{', '__typename', '}'],
  ['__typename', '(', 'no', ':', '1', ')'],
  ['__typename', '@', 'skip', '(', 'if', ':', '$', 'undeclared', ')'],
  ['__typename', '@', 'noSuchDirective'],
  ['__typename', ':', 'id', '__typename'],
  ['{'],
]

/**
 * Returns calls of one new document: of each of its operations, with one or two sets of variables.
 *
 * @param {Random} random
 * @param {GraphQLSchema} schema
 * @param {'query' | 'mutation'} kind
 * @param {string} [rootField] is the first that each operation of the kind selects
 * @returns {Call[]}
 */
export function generate(random, schema, kind, rootField) {
  const several = random.oneIn(5)
  const kinds = several ? [kind, random.pick([kind, 'query', 'mutation'])] : [kind]
  const writers = kinds.map((k, i) => new Writer(random, schema, k, i, several, k === kind ? rootField : undefined))
  const definitions = writers.flatMap((writer) => writer.definitions)
  return writers
    .filter((writer) => writer.kind === kind)
    .flatMap(({ name, variables, selectsID }) =>
      Array.from({ length: variables.length > 0 && random.oneIn(2) ? 2 : 1 }, () => ({
        definitions,
        operationName: several || random.oneIn(2) ? name : undefined,
        variables: Object.fromEntries(
          // Now and then a required one is missing.
          variables.filter((v) => !random.oneIn(v.optional ? 2 : 80)).map((v) => [v.name, input(random, v.type).json]),
        ),
        selectsID,
      })),
    )
}

/** Writes one operation and its fragments. */
class Writer {
  /** @type {Variable[]} */
  variables = []
  /** @type {Definition[]} */
  definitions = []
  selectsID = false
  /** @type {{name: string, type: GraphQLCompositeType}[]} */
  #fragments = []
  #names
  #random
  #schema
  #avoidsID
  #mistaken

  /**
   * @param {Random} random
   * @param {GraphQLSchema} schema
   * @param {string} kind
   * @param {number} index
   * @param {boolean} named
   * @param {string} [rootField]
   */
  constructor(random, schema, kind, index, named, rootField) {
    this.#random = random
    this.#schema = schema
    this.#names = 1000 * index
    this.#avoidsID = random.oneIn(2)
    this.#mistaken = random.oneIn(12)
    this.kind = kind
    // Different documents have the same names.
    this.name = named || random.oneIn(2) ? `Operation${index}` : undefined

    const root = kind === 'query' ? schema.getQueryType() : schema.getMutationType()
    if (!root) throw new Error(`the schema has no ${kind}`)
    const scope = new Map()
    const first = rootField ? root.getFields()[rootField] : this.#choose(root, 3)
    const body = [
      '{',
      ...this.#field(first, 3, scope),
      ...(random.oneIn(3) ? this.#selection(root, 3, scope) : []),
      '}',
    ]
    const bare = kind === 'query' && !this.name && this.variables.length === 0 && random.oneIn(2)
    this.definitions.push({
      head: bare ? [] : [kind, ...(this.name ? [this.name] : [])],
      variables: this.variables,
      body,
    })
  }

  /** @param {GraphQLCompositeType} type @param {number} depth @param {Scope} scope @returns {string[]} */
  #set(type, depth, scope) {
    const selections = Array.from({ length: 1 + this.#random.below(3) }, () => this.#selection(type, depth, scope))
    if (this.#mistaken && this.#random.oneIn(2)) {
      this.#mistaken = false
      selections.push(this.#random.pick(mistakes))
    }
    return ['{', ...this.#random.shuffled(selections).flat(), '}']
  }

  /** @param {GraphQLCompositeType} type @param {number} depth @param {Scope} scope @returns {string[]} */
  #selection(type, depth, scope) {
    const random = this.#random
    const objects = objectTypes(this.#schema, type)
    if (objects.length === 0 || !(isUnionType(type) || random.oneIn(isObjectType(type) ? 6 : 2))) {
      return this.#field(random.oneIn(12) ? undefined : this.#choose(type, depth), depth, scope)
    }
    const object = random.pick(objects)
    // GitHub's Query is a Node. Through that, other types' fields would be root fields, which no rule covers.
    const on =
      type !== this.#schema.getQueryType() && random.oneIn(4) ? random.pick([type, ...object.getInterfaces()]) : object
    const earlier = this.#fragments.find((fragment) => fragment.type === on)
    if (earlier && random.oneIn(2)) return ['...', earlier.name, ...this.#directives()]
    const set = this.#set(on, random.oneIn(2) ? depth - 1 : depth, scope)
    if (random.oneIn(2))
      return ['...', ...(on === type && random.oneIn(2) ? [] : ['on', on.name]), ...this.#directives(), ...set]
    const name = `F${this.#names++}`
    this.#fragments.push({ name, type: on })
    this.definitions.push({ head: ['fragment', name, 'on', on.name], variables: [], body: set })
    return ['...', name, ...this.#directives()]
  }

  /** Favours ids and the fields that give entities, which are few in a large schema. @param {GraphQLCompositeType} type @param {number} depth */
  #choose(type, depth) {
    const under = (/** @type {Field} */ field) => objectTypes(this.#schema, getNamedType(field.type))
    const fields = (isUnionType(type) ? [] : Object.values(type.getFields())).filter(
      (field) => (depth > 0 || !isCompositeType(getNamedType(field.type))) && !(this.#avoidsID && field.name === 'id'),
    )
    const favoured = fields.filter((field) => field.name === 'id' || under(field).some(isEntity))
    const leaves = fields.filter((field) => under(field).length === 0)
    const lists = [fields, favoured, favoured, depth < 3 ? leaves : favoured].filter((list) => list.length > 0)
    return lists.length > 0 ? this.#random.pick(this.#random.pick(lists)) : undefined
  }

  /** @param {Field | undefined} field is __typename if missing @param {number} depth @param {Scope} scope @returns {string[]} */
  #field(field, depth, scope) {
    const random = this.#random
    const name = field?.name ?? '__typename'
    const type = field && getNamedType(field.type)
    const args = (field?.args ?? [])
      .filter((argument, _, all) => isRequiredArgument(argument) || random.oneIn(all.length + 1))
      .flatMap((argument) => [argument.name, ':', ...this.#value(argument.type)])
    this.selectsID ||= name === 'id'

    // Only the same plain leaf may be selected twice under one name.
    const signature = args.length > 0 || isCompositeType(type) ? `${this.#names++}` : `${name} ${field?.type}`
    let key = random.oneIn(5) ? random.pick(['id', 'id', 'data', 'errors', 'name']) : name
    if ((scope.get(key) ?? signature) !== signature) key = `a${this.#names++}`
    scope.set(key, signature)
    return [
      ...(key === name ? [name] : [key, ':', name]),
      ...(args.length > 0 ? ['(', ...args, ')'] : []),
      ...this.#directives(),
      ...(isCompositeType(type) ? this.#set(type, depth - 1, new Map()) : []),
    ]
  }

  #directives() {
    if (!this.#random.oneIn(8)) return []
    return [
      '@',
      this.#random.pick(['skip', 'include']),
      '(',
      'if',
      ':',
      ...this.#value(new GraphQLNonNull(GraphQLBoolean)),
      ')',
    ]
  }

  /** Returns a literal, or declares a variable. @param {GraphQLInputType} type @returns {string[]} */
  #value(type) {
    const random = this.#random
    if (random.oneIn(2)) return input(random, type, (member) => this.#value(member)).tokens
    const name = `v${this.variables.length}`
    const fallback = random.oneIn(4) ? ['=', ...input(random, type).tokens] : []
    const optional = fallback.length > 0 || !String(type).endsWith('!')
    this.variables.push({ name, type, optional, tokens: ['$', name, ':', String(type), ...fallback] })
    return ['$', name]
  }
}
