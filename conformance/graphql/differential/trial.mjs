// Sends generated operations through Larder, and compares each answer with the origin's own.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { request as httpRequest } from 'node:http'
import { text } from 'node:stream/consumers'
import { generate } from './documents.mjs'
import { spell } from './spelling.mjs'

/** @import { GraphQLSchema } from 'graphql' */
/** @import { Call } from './documents.mjs' */
/** @import { Run } from './model.mjs' */
/** @import { Origin, Request } from './origin.mjs' */
/** @import { Random } from './random.mjs' */

/** @typedef {{call: Call, accept: string, stored?: {body: string, entities: string[]}}} Query */
/** @typedef {Run & {byType: boolean}} Mutation Larder may invalidate whole types for one that has a rule or errors. */

/** How many queries are read again after each mutation. */
const watched = 16
const mediaTypes = ['application/json', 'application/graphql-response+json']

export class Trial {
  counts = {
    answers: 0,
    hits: 0,
    /** Refused before they ran. */
    invalid: 0,
    /** With data and errors. */
    failed: 0,
    mutations: 0,
    /** Stored answers that a mutation made wrong by changing an entity that it returned. */
    byEntity: 0,
    /** Those of them whose queries select no id. */
    withoutID: 0,
    /** Stored answers that a mutation with a rule made wrong. */
    byRule: 0,
    /** Hits straight after a mutation that changed something. */
    spared: 0,
  }
  /** @type {Query[]} */
  #queries = []
  #setup

  /** @param {{random: Random, schema: GraphQLSchema, knowsSchema: boolean, ruled: string[], origin: Origin, larder: string}} setup */
  constructor(setup) {
    this.#setup = setup
  }

  /** Replaces the oldest queries, makes one mutation, and reads all the queries again. */
  async round() {
    const { random, schema } = this.#setup
    this.#queries = this.#queries.slice(2)
    while (this.#queries.length < watched) {
      const accept = random.pick(mediaTypes)
      for (const call of generate(random, schema, 'query')) {
        /** @type {Query} */
        const query = { call, accept }
        await this.#read(query)
        await this.#read(query)
        if (query.stored) this.#queries.push(query)
      }
    }
    const mutation = await this.#mutate()
    for (const query of this.#queries) await this.#read(query, mutation)
  }

  /** @param {Query} query @param {Mutation} [mutation] has run since it was last read */
  async #read(query, mutation) {
    const { random, knowsSchema } = this.#setup
    const request = spell(random, query.call, random.oneIn(4) ? 'GET' : 'POST', query.accept)
    const { answer, run, hit, clean, describe } = await this.#compare(request)
    const { stored } = query
    query.stored = clean && !run.unidentified ? { body: answer.body, entities: run.entities } : undefined
    if (!stored) return

    // Without a schema, Larder has to invalidate more than has changed.
    const unrelated = !mutation || (knowsSchema && !touches(mutation, stored.entities))
    assert.ok(hit || !unrelated, `an answer that nothing has invalidated was not a hit\n${describe()}`)
    if (!mutation) return
    if (hit && mutation.changed.length > 0) this.counts.spared++
    if (answer.body === stored.body) return
    if (mutation.affected.length > 0) {
      this.counts.byRule++
    } else {
      this.counts.byEntity++
      if (!query.call.selectsID) this.counts.withoutID++
    }
  }

  /** Prefers a mutation that changes a stored answer, which few do in a large schema. */
  async #mutate() {
    const { random, schema, ruled, origin } = this.#setup
    const stored = this.#queries.flatMap((query) => query.stored?.entities ?? [])
    const withRule = random.oneIn(4)
    for (let tries = random.oneIn(5) ? 0 : 100; ; tries--) {
      const call = random.pick(generate(random, schema, 'mutation', withRule ? random.pick(ruled) : undefined))
      const request = spell(random, call, 'POST', random.pick(mediaTypes))
      const { run } = await origin.predict(request)
      const aimed = withRule ? run.affected : run.affected.length > 0 ? [] : run.changed
      if (tries > 0 && !stored.some((entity) => aimed.some((name) => `${entity}:`.startsWith(`${name}:`)))) continue
      this.counts.mutations++
      const { clean } = await this.#compare(request)
      // A rule counts even if a directive has left its field out.
      const hasRule = ruled.some((field) => call.definitions.some(({ body }) => body.includes(field)))
      return { ...run, byType: hasRule || !clean }
    }
  }

  /** @param {Request} request */
  async #compare(request) {
    const { origin, larder } = this.#setup
    const { answer, run } = await origin.predict(request)
    const { method, headers } = request
    /** @type {import('node:http').IncomingMessage} */
    const response = (
      await once(httpRequest(larder + request.url, { method, headers }).end(request.body), 'response')
    )[0]
    const got = {
      status: response.statusCode,
      type: response.headers['content-type'] ?? null,
      body: await text(response),
    }
    const describe = () =>
      `answer ${this.counts.answers}: ${method} ${request.url} ${request.body ?? ''}\nCache-Status: ${response.headers['cache-status']}
origin: ${answer.status} ${answer.type} ${answer.body}\nLarder: ${got.status} ${got.type} ${got.body}`

    const same = got.status === answer.status && got.type === answer.type && got.body === answer.body
    if (!same) assert.fail(`the answers differ\n${describe()}`)
    const runs = origin.runs.splice(0)
    const ran = runs.flatMap((each) => each.mutations)
    if (String(ran) !== String(run.mutations))
      assert.fail(`the origin ran [${ran}], not [${run.mutations}]\n${describe()}`)
    const hit = response.headers['x-cache'] === 'HIT'
    if (hit !== (runs.length === 0)) assert.fail(`the origin was asked ${runs.length} times\n${describe()}`)

    const { data, errors } = JSON.parse(answer.body)
    this.counts.answers++
    if (hit) this.counts.hits++
    if (errors) this.counts[data === undefined ? 'invalid' : 'failed']++
    return { answer, run, hit, clean: !errors, describe }
  }
}

/** Reports whether Larder has reason to invalidate an answer. @param {Mutation} mutation @param {string[]} entities */
function touches(mutation, entities) {
  return mutation.byType || mutation.entities.some((entity) => entities.includes(entity))
}
