// The origin: graphql-js behind the reference handler of GraphQL over HTTP.

import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { NoSchemaIntrospectionCustomRule } from 'graphql'
import { createHandler } from 'graphql-http'
import { Run } from './model.mjs'

/** @import { GraphQLSchema } from 'graphql' */
/** @import { Model } from './model.mjs' */

/** @typedef {{method: string, url: string, headers: Record<string, string>, body: string | null}} Request */
/** @typedef {{status: number, type: string | null, body: string}} Answer */
/** @typedef {Awaited<ReturnType<typeof startOrigin>>} Origin */

/** @param {GraphQLSchema} schema @param {Model} model @param {boolean} introspection */
export async function startOrigin(schema, model, introspection) {
  /** @type {import('graphql-http').Handler<null, Run>} */
  const handle = createHandler({
    schema,
    validationRules: introspection ? [] : [NoSchemaIntrospectionCustomRule],
    context: (request) => ({ run: request.context }),
    execute: (args) => model.execute(args, /** @type {{run: Run}} */ (args.contextValue).run),
  })

  /** Returns the origin's own answer, and changes nothing. @param {Request} request */
  async function predict(request) {
    const run = new Run()
    const [body, init] = await handle({ ...request, raw: null, context: run })
    /** @type {Answer} */
    const answer = { status: init.status, type: init.headers?.['content-type'] ?? null, body: body ?? '' }
    return { answer, run }
  }

  /** One for each request that has come over the network, but for Larder's own introspections. @type {Run[]} */
  const runs = []
  const server = createServer(async (request, response) => {
    const { method = '', url = '' } = request
    const headers = /** @type {Record<string, string>} */ (request.headers)
    const body = await text(request)
    const { answer, run } = await predict({ method, url, headers, body })
    model.commit(run)
    if (!body.includes('__schema')) runs.push(run)
    response.writeHead(answer.status, answer.type ? { 'content-type': answer.type } : {}).end(answer.body)
  })
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
  return { url: `http://127.0.0.1:${port}`, predict, runs }
}
