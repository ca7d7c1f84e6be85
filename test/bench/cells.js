// What is measured. A cell is a workload with its settings, its contenders and Freshet's targets.
import { withReleasedMust } from './released.js'
import { PEERS } from './roster.js'

const DEFAULTS = {
  workload: 'read',
  metric: 'rate',
  door: 'get',
  wayIn: 'define',
  store: 'redis',
  keyKind: 'number',
  data: 'products',
  size: '1KB',
  frozen: true,
  dates: false,
  codec: false,
  tagged: false,
  parts: 0,
  partKind: 'shared',
  keyCount: 1000,
  held: 10_000,
  callers: 256,
  freshMs: 3_600_000,
  staleMs: 0,
  rounds: 3,
  roundMs: 200,
  warmUpMs: 900,
  targets: [{ against: 'peers', must: 1, aim: 2 }],
}

const against = (name, must, aim) => ({ against: name, must, aim })
const peers = (must, aim) => against('peers', must, aim)

const redisCpu = (must, aim) => ({ ...peers(must, aim), metric: 'redisUs' })

/** The target of fills and invalidations there. */
const ON_CLUSTER = { cluster: peers(0.6, 1) }

const IN_MEMORY = [...PEERS, 'dedupe', 'lru-fetch']
/** Those that copy a value when they store it, as Freshet does. The others keep the caller's own object. */
const COPYING = ['bentocache', 'cache-manager']
const ON_REDIS = [...PEERS, 'dedupe', 'ioredis']

const LOCAL_HIT = { tier: 'local', callers: 1, others: IN_MEMORY }
const REDIS_HIT = { tier: 'store', keyCount: 2000, held: 500, others: ON_REDIS }
const COLD_FILL = { tier: 'origin', others: ON_REDIS }
const SET = { workload: 'set', others: ON_REDIS }
const INVALIDATE = { workload: 'invalidate', keyCount: 2000, others: ON_REDIS }
const MANY = { door: 'getMany', callers: 5, others: [...PEERS, 'ioredis'] }
const TAGGED = { tagged: true, others: ['bentocache', 'cacheable'] }
const FAN_OUT = {
  workload: 'fan-out',
  metric: 'p99Ms',
  extras: ['p50Ms', 'bytes'],
  roundMs: 2000,
  warmUpMs: 1000,
  others: [],
  targets: [],
}
const SMALL_ENTRIES = { workload: 'held', size: '50B' }

/** One change to a cell's settings. Large values come with fewer keys and callers, to fit in memory. */
const AXES = {
  'string-key': ['string keys', () => ({ keyKind: 'string' })],
  'object-key': ['object keys', () => ({ keyKind: 'object' })],
  '50B': ['50 B', () => ({ size: '50B' })],
  '100KB': [
    '100 KB',
    ({ tier }) => ({
      size: '100KB',
      keyCount: 64,
      ...(tier !== 'local' && { held: 16, callers: 16 }),
    }),
  ],
  '5MB': [
    '5 MB',
    ({ tier }) => ({ size: '5MB', keyCount: 2, held: tier === 'local' ? 2 : 1, callers: 1, warmUpMs: 100 }),
  ],
  dates: ['Dates', () => ({ dates: true })],
  codec: ['io-ts codec', () => ({ codec: true })],
  memory: ['memory store', () => ({ store: 'memory', others: COPYING })],
  cluster: ['Cluster', () => ({ store: 'cluster' })],
}

const cell = (id, title, ...settings) => Object.assign({ id, title }, ...settings)

/** A cell for each of `axes`. `targets` holds those that differ from the default, by axis. */
const vary = (id, title, base, axes, targets = {}) =>
  axes.split(' ').map((axis) => {
    const [label, change] = AXES[axis]
    return cell(
      `${id}/${axis}`,
      `${title}, ${label}`,
      base,
      change(base),
      targets[axis] && { targets: [targets[axis]] },
    )
  })

/** To keep a full run short, these cells leave out the contenders that no target names. */
const PEERS_ONLY = { others: PEERS, warmUpMs: 500 }

const LARGE = { keyCount: 500, held: 125, callers: 32 }

/** Data that is unlike the product row: its name in titles, and its settings beyond the local tier. */
const OTHER_DATA = {
  shapes: ['rows of 4,096 shapes', { keyCount: 4096 }],
  dictionaries: ['20 KB of dictionaries', LARGE],
  text: ['30 KB of text', LARGE],
  bytes: ['30 KB of bytes', LARGE],
}

const onEachTier = ([data, [label, settings]]) => [
  cell(`local-hit/${data}`, `Local hit, ${label}`, LOCAL_HIT, PEERS_ONLY, {
    data,
    keyCount: settings.keyCount,
  }),
  cell(`redis-hit/${data}`, `Redis hit, ${label}`, REDIS_HIT, PEERS_ONLY, { data }, settings),
  cell(`cold-fill/${data}`, `Cold fill, ${label}`, COLD_FILL, PEERS_ONLY, { data }, settings),
]

const besideGet = (door) => ({
  door,
  others: [],
  baseline: { label: 'Freshet get', door: 'get' },
  targets: [against('baseline')],
})

/** A way to cache at the call site, on the local tier and on Redis. It gives mutable copies, as the peers do. */
const atCallSite = (id, wayIn) => {
  const beside = {
    wayIn,
    frozen: false,
    baseline: { label: 'Freshet get', wayIn: 'define', frozen: true },
    others: PEERS,
    targets: [against('baseline', 0.85), peers(1, 2)],
  }
  return [
    cell(`${id}/local`, `${wayIn}, local hit`, LOCAL_HIT, PEERS_ONLY, {
      wayIn,
      frozen: false,
      targets: [peers(3)],
    }),
    cell(`${id}/redis`, `${wayIn}, Redis hit`, REDIS_HIT, beside),
    cell(`${id}/cold`, `${wayIn}, cold fill`, COLD_FILL, beside),
  ]
}

const besideUntagged = (must) => ({
  baseline: { label: 'Freshet untagged', tagged: false },
  targets: [...DEFAULTS.targets, against('baseline', must)],
})

const withParts = (must) => ({
  parts: 10,
  others: [],
  baseline: { label: 'Freshet without parts', parts: 0 },
  targets: [against('baseline', must)],
})

/** The peers cannot follow parts, so theirs is a plain hit. */
const wholeHits = (partKind, label) =>
  ['redis', 'cluster'].map((store) =>
    cell(
      `parts/${partKind}${store === 'cluster' ? '/cluster' : ''}`,
      `Redis hit, ${label}${store === 'cluster' ? ', Cluster' : ''}`,
      REDIS_HIT,
      { store, parts: 3, partKind, others: PEERS, targets: [peers(1, 1.5)] },
    ),
  )

/** Fewer keys and callers, so that a round holds several reads by each. */
const manyParts = (parts, settings) => {
  const label = `${parts.toLocaleString('en')} parts`
  return [
    cell(`parts/redis/${parts}`, `Redis hit, ${label}`, REDIS_HIT, withParts(), { parts }, settings),
    cell(`parts/cold/${parts}`, `Cold fill, ${label}`, COLD_FILL, withParts(), {
      parts,
      callers: settings.callers,
    }),
  ]
}

const reconfirmed = (store) => ({
  ...LOCAL_HIT,
  store,
  keyCount: 10_000,
  others: [],
  rounds: 1,
  roundMs: 7000,
  baseline: { label: 'Freshet for 1 s', roundMs: 1000 },
  targets: [against('baseline')],
  extras: ['redisUs'],
})

const hitRatio = (scan) => ({
  workload: 'hit-ratio',
  metric: 'loads',
  extras: ['hitPercent'],
  store: 'memory',
  size: '50B',
  keyCount: 100_000,
  stored: 1_000_000,
  reads: 200_000,
  scan,
  rounds: 1,
  others: ['lru-fetch'],
  targets: [against('lru-fetch', 1)],
})

const subscribing = (subscribers, keyCount) => ({
  workload: 'subscribe',
  metric: 'eachUs',
  extras: ['bytes', 'leftBytes'],
  size: '50B',
  subscribers,
  keyCount,
  warmUpMs: 0,
  others: [],
  baseline: {
    label: 'Freshet at a tenth',
    subscribers: subscribers / 10,
    keyCount: Math.ceil(keyCount / 10),
  },
  targets: [
    against('baseline', 2),
    { ...against('baseline', 1.25), metric: 'bytes' },
    { metric: 'leftBytes', must: 16 },
  ],
})

const HEADLINE = [
  cell('local-hit', 'Local hit', LOCAL_HIT, {
    others: [...IN_MEMORY, 'cacheable-shared', 'lru-get', 'map'],
    targets: [peers(25, 30), against('lru-fetch', undefined, 1)],
  }),
  cell('local-hit/dates', 'Local hit, a row with Dates', LOCAL_HIT, { dates: true, targets: [peers(5, 10)] }),
  cell('redis-hit', 'Redis hit, 256 concurrent', REDIS_HIT, { targets: [peers(2.2, 3), redisCpu(0.8, 0.6)] }),
  cell('redis-hit/codec', 'Redis hit, only Freshet validating', REDIS_HIT, {
    codec: true,
    targets: [peers(1.3, 2)],
  }),
  cell('redis-hit/serial', 'One Redis hit at a time, p50', REDIS_HIT, {
    callers: 1,
    metric: 'p50Us',
    targets: [peers(0.9, 0.7)],
  }),
  cell('cold-fill', 'Cold fill, 256 concurrent', COLD_FILL, { targets: [peers(1, 1.5), redisCpu(4.1, 1.5)] }),
  cell('zipf', 'Zipf(0.99), 1 ms loader, 64 concurrent', {
    workload: 'zipf',
    keyCount: 100_000,
    callers: 64,
    reads: 20_000,
    others: [...PEERS, 'dedupe'],
    targets: [peers(1.2, 2)],
  }),
  cell('heap', 'Heap per small local entry', SMALL_ENTRIES, {
    metric: 'bytes',
    tier: 'local',
    keyCount: 25_000,
    rounds: 1,
    others: IN_MEMORY,
    targets: [peers(0.75, 0.5)],
  }),
  cell('waiter', "A waiter's delay beyond the load, p50", {
    workload: 'waiter',
    metric: 'p50Ms',
    rounds: 3,
    others: ['lock-and-poll'],
    targets: [against('lock-and-poll', 0.1)],
  }),
].map((headline) => ({ rounds: 5, roundMs: 400, warmUpMs: 1500, ...headline }))

const GROUPS = {
  headline: HEADLINE,
  batches: [
    cell('get-many/redis', 'getMany of 50, Redis hits', REDIS_HIT, MANY, { targets: [peers(1.2, 2)] }),
    cell('get-many/cold', 'getMany of 50, cold', COLD_FILL, MANY, { targets: [peers(undefined, 1.2)] }),
    cell('get-many/local', 'getMany of 50, local hits', LOCAL_HIT, { door: 'getMany', others: PEERS }),
    ...vary('get-many/redis', 'getMany of 50, Redis hits', { ...REDIS_HIT, ...MANY }, 'cluster'),
    ...vary('get-many/cold', 'getMany of 50, cold', { ...COLD_FILL, ...MANY }, 'cluster', ON_CLUSTER),
  ],
  tags: [
    cell('tagged/local', 'Tagged local hit', LOCAL_HIT, TAGGED, besideUntagged(0.75)),
    cell('tagged/redis', 'Tagged Redis hit', REDIS_HIT, TAGGED, besideUntagged(0.75)),
    cell('tagged/cold', 'Tagged cold fill', COLD_FILL, TAGGED, besideUntagged()),
    cell('tagged/invalidate', 'invalidateTag, one at a time', INVALIDATE, TAGGED, {
      keyCount: 500,
      callers: 1,
    }),
  ],
  parts: [
    cell('parts/local', 'Local hit, 10 parts', LOCAL_HIT, withParts(0.9)),
    cell('parts/redis', 'Redis hit, 10 parts', REDIS_HIT, withParts()),
    cell('parts/serial', 'One Redis hit at a time, 10 parts, p50', REDIS_HIT, withParts(), {
      callers: 1,
      metric: 'p50Us',
    }),
    cell('parts/cold', 'Cold fill, 10 parts', COLD_FILL, withParts()),
    ...wholeHits('own', '3 parts of its own'),
    ...wholeHits('tracked', 'a tracked row'),
    cell('parts/tracked/cold', 'Cold fill, a tracked row', COLD_FILL, withParts(), {
      parts: 3,
      partKind: 'tracked',
    }),
    ...manyParts(100, { keyCount: 500, held: 125, callers: 32 }),
    ...manyParts(2000, { keyCount: 64, held: 16, callers: 4 }),
  ],
  reads: [
    ...vary('local-hit', 'Local hit', LOCAL_HIT, 'string-key object-key 50B 100KB 5MB codec memory cluster'),
    ...vary('redis-hit', 'Redis hit', REDIS_HIT, 'string-key object-key 50B 100KB 5MB dates cluster', {
      '100KB': peers(1.7, 2.5),
      dates: peers(1.5, 2),
      cluster: peers(1.7, 2),
    }),
    ...vary('cold-fill', 'Cold fill', COLD_FILL, Object.keys(AXES).join(' '), ON_CLUSTER),
    cell('stale-hit', 'Stale hit, 256 concurrent', {
      workload: 'stale',
      tier: 'local',
      freshMs: 1000,
      staleMs: 600_000,
      others: IN_MEMORY.filter((name) => name !== 'cacheable'),
    }),
  ],
  data: [
    ...Object.entries(OTHER_DATA).flatMap(onEachTier),
    cell('local-hit/mutable', 'Local hit, a mutable copy', LOCAL_HIT, PEERS_ONLY, { frozen: false }),
    cell('local-hit/classes', 'Local hit, two class instances', LOCAL_HIT, PEERS_ONLY, { data: 'classes' }),
    cell('redis-hit/classes', 'Redis hit, two class instances', REDIS_HIT, PEERS_ONLY, { data: 'classes' }),
  ],
  writes: [
    cell('set', 'set, 256 concurrent', SET),
    ...vary('set', 'set', SET, 'object-key 100KB dates codec memory cluster'),
    cell('invalidate', 'invalidate, 256 concurrent', INVALIDATE),
    ...vary('invalidate', 'invalidate', INVALIDATE, 'memory cluster', ON_CLUSTER),
  ],
  doors: [
    ...atCallSite('get-or-set', 'getOrSet'),
    ...atCallSite('memoize', 'memoize'),
    cell('task/local', 'task, local hit', LOCAL_HIT, besideGet('task')),
    cell('task/redis', 'task, Redis hit', REDIS_HIT, besideGet('task')),
    cell('value/local', 'First value$, local hit', LOCAL_HIT, besideGet('value$')),
    cell('value/redis', 'First value$, Redis hit', REDIS_HIT, besideGet('value$')),
    cell('sse', 'First values over one SSE connection, 1,000 keys', {
      workload: 'sse',
      door: 'sse',
      tier: 'local',
      others: [],
      targets: [],
    }),
  ],
  subscriptions: [
    cell('fan-out', 'Write to delivery, p99: 10,000 subscribers, 1,000 keys', FAN_OUT, {
      subscribers: 10_000,
      targets: [{ must: 10 }],
    }),
    cell('fan-out/sse', 'Write to delivery over SSE, p99: 1,000 keys', FAN_OUT, {
      door: 'sse',
      subscribers: 1000,
      rounds: 1,
    }),
    cell('subscribe/one-key', 'Subscribe and unsubscribe 100,000 times, one key', subscribing(100_000, 1)),
    cell('subscribe/many-keys', 'Watch and leave 100,000 keys', subscribing(100_000, 100_000), { rounds: 1 }),
  ],
  scale: [
    cell('million', 'Local hit among a million small entries', SMALL_ENTRIES, {
      extras: ['bytes'],
      tier: 'local',
      keyCount: 1_000_000,
      restMs: 30_000,
      others: ['map'],
      baseline: { label: 'Freshet at a tenth', keyCount: 100_000 },
      targets: [against('baseline', 0.5), { ...against('baseline', 1.25), metric: 'bytes' }],
    }),
    cell('reconfirm', 'Local hits for 7 s, 10,000 keys', reconfirmed('redis')),
    cell('reconfirm/cluster', 'Local hits for 7 s, 10,000 keys, Cluster', reconfirmed('cluster')),
  ],
  eviction: [
    cell('hit-ratio', 'Loads in 200,000 Zipf(0.99) reads', hitRatio(0)),
    cell('hit-ratio/scans', 'The same, and four scans of 10,000 new keys', hitRatio(10_000)),
    cell('hit-ratio/shift', 'No scans, but all keys are new after 100,000 reads', {
      ...hitRatio(0),
      shiftEvery: 100_000,
      targets: [against('lru-fetch')],
    }),
  ],
  records: Object.entries({ '50B': peers(1.15, 1), '1KB': peers(0.85, 0.6) }).map(([size, target]) =>
    cell(`record/${size}`, `Redis memory per ${size.replace(/(\d)(\D)/, '$1 $2')} row`, {
      workload: 'record',
      metric: 'bytes',
      size,
      rounds: 1,
      others: ON_REDIS,
      targets: [target],
    }),
  ),
}

const complete = (group, settings) => ({ ...DEFAULTS, group, ...settings })

export const CELLS = Object.entries(GROUPS).flatMap(([group, cells]) =>
  cells.map((c) => withReleasedMust(complete(group, c))),
)

export const SOAK = complete(
  'soak',
  cell('soak', 'Heap growth under mixed work', {
    workload: 'soak',
    metric: 'growthPercent',
    extras: ['heapMiB', 'rate'],
    tagged: true,
    keyCount: 100_000,
    callers: 64,
    freshMs: 5000,
    staleMs: 5000,
    rounds: 1,
    roundMs: 300_000,
    warmUpMs: 0,
    others: [],
    targets: [{ must: 2 }],
  }),
)
