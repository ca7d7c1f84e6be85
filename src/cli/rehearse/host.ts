import { createCache, type Store } from '../../index.js'
import { cacheAside, lockAndPoll, type KeyValue } from './baselines.js'
import type { Row } from './origin.js'
import { nowMs, sleepUntil } from './time.js'

/** How a host caches. The baselines have one lifetime, `freshForMs`, and use `leaseMs` for their lock. */
export interface Plan {
  readonly strategy: 'cache-aside' | 'lock-and-poll' | 'freshet'
  readonly prefix: string
  readonly freshForMs: number
  readonly staleForMs: number
  readonly leaseMs: number
  readonly jitter: number
}

/** A read to make, so long after the start, whether or not earlier ones have been answered. */
export interface Request {
  readonly atMs: number
  readonly key: string
}

export interface Read {
  readonly key: string
  readonly startMs: number
  readonly endMs: number
  readonly row?: Row
  readonly error?: string
}

/** One application server. */
export interface Host {
  open(plan: Plan): Promise<void>
  serve(requests: readonly Request[], startMs: number): Promise<Read[]>
  close(): Promise<void>
}

export interface Backend {
  readonly store: Store
  readonly keyValue: KeyValue
}

interface Reader {
  readonly get: (key: string) => Promise<Row>
  readonly close?: () => Promise<void>
}

function openReader({ store, keyValue }: Backend, plan: Plan, load: (key: string) => Promise<Row>): Reader {
  const { prefix, freshForMs, staleForMs, leaseMs, jitter } = plan
  if (plan.strategy === 'freshet') {
    const cache = createCache({ store, prefix, leaseFor: leaseMs })
    const rows = cache.define('row', { load, freshFor: freshForMs, staleFor: staleForMs, jitter })
    return { get: (key) => rows.get(key), close: () => cache.close() }
  }
  const options = {
    load: (name: string) => load(name.slice(prefix.length)),
    ttlMs: freshForMs,
    lockMs: leaseMs,
  }
  const get = (plan.strategy === 'cache-aside' ? cacheAside : lockAndPoll)(keyValue, options)
  return { get: (key) => get(prefix + key) }
}

/** A host that runs in this process. */
export function createHost(backend: Backend, load: (key: string) => Promise<Row>): Host {
  let reader: Reader

  async function read(key: string): Promise<Read> {
    const startMs = nowMs()
    const outcome = await reader.get(key).then(
      (row) => ({ row }),
      (error: unknown) => ({ error: String(error) }),
    )
    return { key, startMs, endMs: nowMs(), ...outcome }
  }

  return {
    async open(plan) {
      reader = openReader(backend, plan, load)
    },
    async serve(requests, startMs) {
      const reads: Promise<Read>[] = []
      let dueMs: number | undefined
      for (const { atMs, key } of requests) {
        if (atMs !== dueMs) await sleepUntil(startMs + (dueMs = atMs))
        reads.push(read(key))
      }
      return Promise.all(reads)
    },
    close: async () => reader.close?.(),
  }
}
