import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'

/** The few commands that the baselines need. */
export interface KeyValue {
  get(key: string): Promise<string | null>
  set(key: string, text: string, ttlMs: number): Promise<unknown>
  lock(key: string, token: string, ttlMs: number): Promise<boolean>
  unlock(key: string, token: string): Promise<unknown>
}

const UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end"

/** `GET`, `SET PX`, `SET NX` and a compare-and-delete script. */
export const redisKeyValue = (client: Redis): KeyValue => ({
  get: (key) => client.get(key),
  set: (key, text, ttlMs) => client.set(key, text, 'PX', ttlMs),
  lock: async (key, token, ttlMs) => (await client.set(key, token, 'PX', ttlMs, 'NX')) === 'OK',
  unlock: (key, token) => client.eval(UNLOCK, 1, key, token),
})

/** The same commands on a map, to stand beside the embedded store. */
export function memoryKeyValue(): KeyValue {
  const entries = new Map<string, { text: string; endMs: number }>()
  const get = (key: string) => {
    const entry = entries.get(key)
    return entry !== undefined && entry.endMs > performance.now() ? entry.text : null
  }
  const set = (key: string, text: string, ttlMs: number) => {
    entries.set(key, { text, endMs: performance.now() + ttlMs })
    return true
  }
  return {
    get: async (key) => get(key),
    set: async (key, text, ttlMs) => set(key, text, ttlMs),
    lock: async (key, token, ttlMs) => get(key) === null && set(key, token, ttlMs),
    unlock: async (key, token) => get(key) === token && entries.delete(key),
  }
}

export interface BaselineOptions<A> {
  readonly load: (key: string) => Promise<A>
  readonly ttlMs: number
}

/** Plain cache-aside: whoever misses loads. */
export const cacheAside =
  <A>(store: KeyValue, { load, ttlMs }: BaselineOptions<A>) =>
  async (key: string): Promise<A> => {
    const text = await store.get(key)
    if (text !== null) return JSON.parse(text) as A
    const value = await load(key)
    await store.set(key, JSON.stringify(value), ttlMs)
    return value
  }

/** The usual remedy: whoever misses takes a lock with a fixed life, or sleeps and looks again. */
export function lockAndPoll<A>(
  store: KeyValue,
  options: BaselineOptions<A> & { readonly lockMs?: number; readonly pollMs?: number },
): (key: string) => Promise<A> {
  const { lockMs = 3000, pollMs = 100 } = options
  // It reads again under the lock, as the last holder may have finished in between.
  const fill = cacheAside(store, options)
  return async (key) => {
    for (;;) {
      const text = await store.get(key)
      if (text !== null) return JSON.parse(text) as A
      const token = randomUUID()
      if (await store.lock(`${key}:lock`, token, lockMs))
        return fill(key).finally(() => store.unlock(`${key}:lock`, token))
      await sleep(pollMs)
    }
  }
}
