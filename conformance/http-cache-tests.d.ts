// Types for the parts of http-cache-tests that the runner uses. The package ships none.

declare module 'http-cache-tests/tests/index.mjs' {
  export interface Test {
    id: string
    name: string
    kind?: 'required' | 'optimal' | 'check'
    browser_only?: boolean
    depends_on?: string[]
    dump?: boolean
    requests: object[]
  }
  export interface Group {
    tests: Test[]
  }
  const groups: Group[]
  export default groups
}

declare module 'http-cache-tests/client/config.mjs' {
  export function setBaseUrl(url: string): void
  export function setFetch(fetch: (url: string, init?: object) => Promise<unknown>): void
}

declare module 'http-cache-tests/client/test.mjs' {
  import type { Test } from 'http-cache-tests/tests/index.mjs'

  export type Results = Record<string, true | [kind: string, message: string]>
  export const testResults: Results
  export function makeCacheTest(test: Test): Promise<void>
}

declare module 'http-cache-tests/lib/display.mjs' {
  import type { Results } from 'http-cache-tests/client/test.mjs'
  import type { Group } from 'http-cache-tests/tests/index.mjs'

  export function determineTestResult(
    groups: Group[],
    id: string,
    results: Results,
    honourDependencies: boolean,
  ): [icon: string, colour: string, symbol: string]
}

declare module 'http-cache-tests/server/*' {
  import type { IncomingMessage, ServerResponse } from 'node:http'

  export default function handle(segments: string[], request: IncomingMessage, response: ServerResponse): void
}
