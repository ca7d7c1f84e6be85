import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { afterEach, beforeEach, vi } from 'vitest'
import { createCache, memoryStore, type Cache, type CacheOptions } from '../../src/index.js'
import { cleanUp, closeNow } from '../support/cleanup.js'

/** Caches that form a fleet on one store. They are closed after the test, and must then have nothing left running. */
export function fleetOn(store: () => CacheOptions['store'], shared: CacheOptions = {}) {
  return (options: CacheOptions = {}): Cache => {
    const cache = createCache({ store: store(), ...shared, ...options })
    cleanUp(async () => {
      await closeNow(cache)
      const busy = Object.values(cache.stats().resources).filter(
        (each) => each.flights + each.watchedKeys + each.runningLoads + each.queuedLoads > 0,
      )
      if (busy.length > 0) throw new Error(`Work is left after close: ${JSON.stringify(busy)}`)
    })
    return cache
  }
}

export function memoryFleet(shared: CacheOptions = {}) {
  const store = memoryStore()
  return fleetOn(() => store, shared)
}

/** A loader whose calls the test ends by hand. */
export function manualLoader<A = unknown>() {
  const calls: { key: any; context: any; resolve: (value: A) => void; reject: (error: unknown) => void }[] =
    []
  const load = (key: any, context: any) =>
    new Promise<A>((resolve, reject) => calls.push({ key, context, resolve, reject }))
  return { load, calls }
}

/** Advances fake time, and lets everything that is due run to its end. */
export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms)

/** Follows a promise without leaving its rejection unhandled. */
export function follow<A>(promise: Promise<A>) {
  const outcome: { done: boolean; value?: A; error?: any } = { done: false }
  promise.then(
    (value) => Object.assign(outcome, { done: true, value }),
    (error) => Object.assign(outcome, { done: true, error }),
  )
  return outcome
}

export function collect<A>(stream: import('rxjs').Observable<A>) {
  const seen = {
    items: [] as A[],
    error: undefined as any,
    completed: false,
    stop: () => subscription.unsubscribe(),
  }
  const subscription = stream.subscribe({
    next: (item) => seen.items.push(item),
    error: (error) => (seen.error = error),
    complete: () => (seen.completed = true),
  })
  return seen
}

export const times = <A>(count: number, make: (index: number) => A) =>
  Array.from({ length: count }, (_, index) => make(index))

/** The live heap, after a full collection. */
export function heapUsed() {
  setFlagsFromString('--expose-gc')
  runInNewContext('gc')()
  return process.memoryUsage().heapUsed
}

/** One resource on a cache of its own, fresh for exactly 10 s unless the options say otherwise. */
export function define(options: object, cacheOptions: CacheOptions = {}) {
  const cache = memoryFleet(cacheOptions)()
  return { cache, items: cache.define('item', { freshFor: '10s', jitter: 0, ...options } as any) as any }
}

/** Runs each test of the file on fake time. */
export function useFakeTime() {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())
}
