/** Each contender's module in `contenders`, its name in tables, and the settings that set it apart. */
export const ROSTER = {
  freshet: { module: 'freshet', label: 'Freshet' },
  baseline: { module: 'freshet' },
  bentocache: { module: 'bentocache', label: 'bentocache' },
  cacheable: { module: 'cacheable', label: 'cacheable' },
  'cache-manager': { module: 'cache-manager', label: 'cache-manager' },
  dedupe: { module: 'async-cache-dedupe', label: 'async-cache-dedupe' },
  'lru-fetch': { module: 'lru-cache', label: 'lru-cache fetch', method: 'fetch' },
  'lru-get': { module: 'lru-cache', label: 'lru-cache get', method: 'get' },
  'cacheable-shared': { module: 'cacheable', label: 'cacheable, not cloning', shared: true },
  map: { module: 'map', label: 'bare Map' },
  ioredis: { module: 'ioredis', label: 'bare ioredis' },
  'lock-and-poll': { module: 'lock-and-poll', label: 'lock-and-poll' },
}

/** The two-tier caches. A ratio against `peers` is against the best of these. */
export const PEERS = ['bentocache', 'cacheable', 'cache-manager']

/** A cell's `baseline` is Freshet again, with one setting changed. */
export const labelOf = (name, cell) => (name === 'baseline' ? cell.baseline.label : ROSTER[name].label)
