import { LRUCache } from 'lru-cache'

export function open({ held, keys, keyKind, origin, freshMs, staleMs, method }) {
  const name = keyKind === 'object' ? keys.text : (key) => key
  const cache = new LRUCache({
    max: held,
    ttl: freshMs,
    allowStale: staleMs > 0,
    fetchMethod: (key, _stale, { context }) => origin.load(context ?? key),
  })
  const fetch =
    keyKind === 'object' ? (key) => cache.fetch(name(key), { context: key }) : (key) => cache.fetch(key)
  return {
    get: method === 'get' ? (key) => cache.get(name(key)) ?? fetch(key) : fetch,
    set: (key, value) => cache.set(name(key), value),
    invalidate: (key) => cache.delete(name(key)),
    close: () => cache.clear(),
  }
}
