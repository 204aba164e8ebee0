// The JSON of the admin API, as far as the page reads it. The Go types of the same names explain the fields.

export interface Facts {
  bounds_ns: number[]
  reasons: Record<string, { sentence: string; fix: string }>
}

export interface Histogram {
  buckets: number[]
}

export interface Counts {
  hits: number
  misses: number
  stale: number
  fallbacks: number
  bypasses: number
  errors: number
  memory_hits: number
  store_hits: number
  store_errors: number
  loads: number
  passes: number
  load_errors: number
  reasons?: Record<string, number>
  waits: Histogram
  load_times: Histogram
  entries: number
  bytes: number
}

export interface Stats extends Counts {
  queries: Record<string, Counts>
  routes?: Record<string, Counts>
  operations?: Record<string, Counts>
  uptime_ns: number
  invalidations: number
  expirations: number
  memory_budget: number
  overhead_bytes: number
  in_flight_bytes: number
  ledger?: { unsent: number }
  edges?: Edge[]
  budgets?: Budget[]
  recent?: Invalidation[]
  advice?: { kind: string; subject: string; text: string }[]
}

export interface Budget {
  name: string
  limit: number
  left: number
  running: number
  waiting: number
  paused_ns: number
}

export interface Edge {
  name: string
  pending: number
  lag_ns: number
  items: number
  failures: number
  error?: string
}

export interface Invalidation {
  at: string
  tags: string[] | null
  count: number
  soft: boolean
  took_ns: number
  error?: string
}

export interface Survey {
  tags: number
  store?: { entries: number; bytes: number; max_bytes: number }
  nodes: Member[] | null
  error?: string
}

/** larder.Node; the browser has taken that name. */
export interface Member {
  name: string
  deploy?: string
  state: string
  behind: number
  round_trip_ns: number
  age_ns: number
  entries: number
  bytes: number
}

export interface Explanation {
  status: string
  reason?: string
  why: string
  fix?: string
  sections: { title: string; facts: { label: string; value: string }[] | null }[] | null
}
