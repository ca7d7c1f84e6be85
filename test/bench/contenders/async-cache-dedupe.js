import { createCache } from 'async-cache-dedupe'
import { connect } from '../connect.js'

/** It has one tier, so it gets the one that the cell is about. */
export async function open({ ports, prefix, held, keys, origin, tier, freshMs, staleMs, pipelined }) {
  const client = ports && tier !== 'local' && (await connect(ports, { enableAutoPipelining: pipelined }))
  const ttl = freshMs / 1000
  const cache = createCache({
    ttl,
    stale: staleMs / 1000,
    storage: client ? { type: 'redis', options: { client } } : { type: 'memory', options: { size: held } },
  }).define(prefix, { serialize: keys.text }, origin.load)
  const stored = (key) => `${prefix}~${keys.text(key)}`
  return {
    get: cache[prefix],
    set: (key, value) => cache.set(prefix, stored(key), value, ttl),
    // It takes a falsy key, such as 0, to mean every key.
    invalidate: (key) => cache.clear(prefix, keys.text(key)),
    close: () => client && client.disconnect(),
  }
}
