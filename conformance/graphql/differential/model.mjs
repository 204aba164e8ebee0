// The data behind any schema. Every value follows from where it is and from the version of the entity that it is part of.

import { execute, getNamedType, isEnumType, isLeafType, isListType, isNonNullType } from 'graphql'
import { Random } from './random.mjs'
import { entitiesPerType, isEntity, objectTypes } from './schemas.mjs'

/** @import { ExecutionArgs, GraphQLLeafType, GraphQLOutputType, GraphQLResolveInfo, GraphQLSchema } from 'graphql' */
/** @import { Effect } from './rules.mjs' */

/** @typedef {{__typename?: string, seed: string, id?: string}} Value An object. Only an entity has an id. */

/** What one execution did. */
export class Run {
  /** The entities in its answer, such as Product:3, even if an error replaces them with null. @type {string[]} */
  entities = []
  /** The root fields of a mutation that it ran. @type {string[]} */
  mutations = []
  /** The entities that it changes and returns. @type {string[]} */
  changed = []
  /** The entities and types that it changes by an effect. @type {string[]} */
  affected = []
  /** Whether it met an entity whose id cannot be read. */
  unidentified = false
}

const strings = ['plain', 'null', '[]', '"id":"1"', 'é😀\u2028', '<a>&\\\n', '']

export class Model {
  /** By entity, and by type for which entities there are. @type {Map<string, number>} */
  #versions = new Map()
  #schema
  #effects
  #createsWidely

  /**
   * @param {GraphQLSchema} schema
   * @param {Map<string, Effect>} effects
   * @param {boolean} createsWidely whether a create also changes the fields of its type's interfaces and unions
   */
  constructor(schema, effects, createsWidely) {
    this.#schema = schema
    this.#effects = effects
    this.#createsWidely = createsWidely
  }

  /** Executes an operation, and notes in run what it would change. @param {ExecutionArgs} args @param {Run} run */
  async execute(args, run) {
    const result = await execute({
      ...args,
      rootValue: { seed: '' },
      fieldResolver: (parent, fieldArgs, _, info) => this.#resolve(parent, fieldArgs, info, run),
    })
    if (run.mutations.length > 0) run.changed = run.entities.filter((_, i) => i % 3 !== 2)
    return result
  }

  /** @param {Run} run */
  commit(run) {
    for (const name of [...run.changed, ...run.affected]) this.#versions.set(name, this.#version(name) + 1)
  }

  /** @param {string} name */
  #version(name) {
    return this.#versions.get(name) ?? 0
  }

  /**
   * @param {Value} parent
   * @param {Record<string, unknown>} args
   * @param {GraphQLResolveInfo} info
   * @param {Run} run
   */
  #resolve(parent, args, info, run) {
    const mutating = info.operation.operation === 'mutation'
    if (info.fieldName === 'id' && parent.id !== undefined) {
      if (!mutating && hidesID(parent)) throw new Error('this id is not for you')
      return parent.id
    }
    const types = objectTypes(this.#schema, getNamedType(info.returnType))
    const direct = types[0] === getNamedType(info.returnType)
    const creates = direct || this.#createsWidely ? types.reduce((n, type) => n + this.#version(type.name), 0) : 0
    const random = new Random(`${parent.seed} ${info.fieldName} ${JSON.stringify(args)} ${creates}`)
    if (random.oneIn(120)) throw new Error(`${info.fieldName} has failed`)
    if (mutating && info.path.prev === undefined) this.#mutate(info.fieldName, args, run)

    /** @type {(type: GraphQLOutputType) => unknown} */
    const make = (declared) => {
      if (!isNonNullType(declared) && random.oneIn(10)) return null
      const type = isNonNullType(declared) ? declared.ofType : declared
      if (isListType(type)) return Array.from({ length: random.below(4) }, () => make(type.ofType))
      if (isLeafType(type)) return leaf(type, random)
      if (types.length === 0) return null
      const object = random.pick(types)
      if (!isEntity(object)) return { __typename: object.name, seed: String(random.below(2 ** 32)) }
      const id = String(random.below(entitiesPerType))
      const entity = `${object.name}:${id}`
      const value = { __typename: object.name, id, seed: `${entity} ${this.#version(entity)}` }
      if (!run.entities.includes(entity)) run.entities.push(entity)
      run.unidentified ||= hidesID(value)
      return value
    }
    return make(info.returnType)
  }

  /** @param {string} field @param {Record<string, unknown>} args @param {Run} run */
  #mutate(field, args, run) {
    run.mutations.push(field)
    const effect = this.#effects.get(field)
    if (effect) run.affected.push(effect.path ? `${effect.type}:${valueAt(args, effect.path)}` : effect.type)
  }
}

/** @param {Value} entity */
const hidesID = (entity) => new Random(`hidden ${entity.seed}`).oneIn(60)

/** @param {unknown} root @param {string[]} path */
function valueAt(root, path) {
  return path.reduce((value, step) => /** @type {Record<string, unknown> | undefined} */ (value)?.[step], root)
}

/** @param {GraphQLLeafType} type @param {Random} random */
function leaf(type, random) {
  if (isEnumType(type)) return random.pick(type.getValues()).value
  const n = random.below(1e6)
  switch (type.name) {
    case 'Int':
      return n
    case 'Float':
      return n * random.pick([0.001, 1e21, -1])
    case 'Boolean':
      return n % 2 === 0
    case 'JSON':
      return { __typename: 'Product', id: n, list: [{}, []] }
    default:
      return `${random.pick(strings)}${n}`
  }
}
