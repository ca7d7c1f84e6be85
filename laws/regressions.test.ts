// Scenarios that once broke a law, in their smallest form. Each is tried with several seeds, for several timings.
import { expect, test } from 'vitest'
import { Evidence } from './fleet/evidence.js'
import { judge } from './fleet/judge.js'
import { simulate } from './fleet/simulate.js'
import { timeline } from './fleet/timeline.js'

const get = (mode = 'get') => ({ _tag: 'get', key: 0, mode })
const write = (kind) => ({ _tag: 'write', kind, key: 0 })
const watch = { _tag: 'watch', key: 0, stream: 'state$', forMs: Infinity }
const member = { version: 1, skewMs: 0, maxEntries: 10_000 }
const SETTINGS = {
  freshFor: 60_000,
  staleFor: 0,
  staleIfErrorFor: 0,
  offlineFor: 30_000,
  missingFor: 2000,
  jitter: 0,
  refreshAhead: false,
  loadTimeout: 6000,
  onAbandon: 'finish',
  leaseFor: 3000,
  tagged: false,
}

const regressions = {
  'a reader who comes after invalidateTag does not get a load that the store never judged': {
    settings: { tagged: true },
    loadMs: 700,
    steps: [
      [0, 0, { _tag: 'full', forMs: 100 }],
      [0, 0, get()],
      [200, 0, write('invalidateTag')],
      [50, 0, get()],
    ],
  },
  'a plain read that invalidateTag has overtaken does not fill the local tier': {
    settings: { tagged: true },
    network: { latencyMs: 12, badRequests: 0.3 },
    steps: Array.from({ length: 12 }, () => [
      [300, 0, write('set')],
      [300, 1, get()],
      [0, 1, write('invalidateTag')],
      [300, 1, get()],
    ]).flat(),
  },
  'a value whose commit goes unanswered lives from when the commit was sent': {
    settings: { freshFor: 1500 },
    loadMs: 100,
    steps: [
      [0, 0, get()],
      [50, 0, { _tag: 'partition', forMs: 3500 }],
      [1650, 0, get()],
    ],
  },
  'a late notice of markStale does not move the stale window': {
    settings: { staleFor: 2000 },
    steps: [
      [0, 0, get()],
      [100, 0, { _tag: 'stall', forMs: 3500 }],
      [0, 1, write('markStale')],
      [4700, 0, get()],
    ],
  },
  'a load that outlasts its outage is not given to readers long after a write elsewhere': {
    network: { badNotices: 1 },
    loadMs: 5000,
    steps: [
      [0, 0, { _tag: 'partition', forMs: 300 }],
      [0, 0, get()],
      [0, 0, watch],
      [700, 1, write('set')],
      [4000, 0, get()],
    ],
  },
  'a watcher does not stay disconnected after a short load that outlasts its outage': {
    loadMs: 2500,
    steps: [
      [0, 0, { _tag: 'partition', forMs: 300 }],
      [0, 0, watch],
      [3000, 1, { _tag: 'peek', key: 0 }],
    ],
  },
  'every key of a getMany loads when one of them finds an entry whose tag has ended': {
    settings: { tagged: true, freshFor: 0, staleFor: 60_000 },
    steps: [
      [0, 0, write('set')],
      [50, 0, write('invalidateTag')],
      [50, 0, { _tag: 'getMany', keys: [0, 1] }],
    ],
  },
  "a reader who joins a queued flight gets another process's first value, of which there is no notice": {
    settings: { maxConcurrentLoads: 1 },
    loadMs: 1000,
    steps: [
      [0, 0, { ...get(), key: 1 }],
      [10, 0, { ...get(), key: 2 }],
      [10, 0, get()],
      [10, 1, get()],
      [1200, 0, get()],
    ],
  },
  'a watched whole gets a value although a part that it reads twice is reloaded at every read': {
    settings: { freshFor: 0, staleFor: Infinity },
    steps: [[0, 0, { ...watch, key: 200 }]],
  },
  'a process keeps its copies through a restart during which a heartbeat times out': {
    loadMs: 150,
    steps: [
      [0, 0, get()],
      [1500, 0, { _tag: 'failover', losesMs: Infinity, downMs: 1200, forMs: 0 }],
      [1500, 0, get()],
    ],
  },
  'a reader who comes after a write does not get a whole whose old part another load read for it': {
    settings: { leaseFor: 1000 },
    loadMs: 700,
    steps: [
      [0, 0, { _tag: 'getMany', keys: [102, 103] }],
      [340, 0, write('invalidate')],
      [20, 0, { ...get(), key: 103 }],
    ],
  },
  'a whole that fell back on a marked part is not fresh, although the store cannot judge it': {
    settings: { staleFor: 60_000, softTimeout: 30 },
    loadMs: 40,
    steps: [
      [0, 0, { ...watch, key: 200 }],
      [1000, 0, { _tag: 'full', forMs: 3500 }],
      [0, 0, { ...write('markStale'), key: 1 }],
    ],
  },
  'a transaction does not get a value whose commit is still on its way': {
    loadMs: 1800,
    manner: 'blocks',
    steps: [
      [0, 0, get()],
      [50, 1, write('invalidate')],
      [0, 0, { _tag: 'transaction', kind: 'invalidate', key: 1, target: 0, commits: true }],
    ],
  },
  'a loader whose getMany fails at its first key waits for a slot before it goes on': {
    settings: { sharedLimit: 1 },
    results: ['error'],
    steps: [
      [0, 0, { _tag: 'partition', forMs: 3000 }],
      [0, 0, write('invalidateAll')],
      [1240, 0, { ...get(), key: 102 }],
    ],
  },
  'a slow verdict does not put an older value over a newer one': {
    settings: { freshFor: 0, staleFor: 60_000 },
    network: { badRequests: 0.3 },
    steps: [
      [0, 0, watch],
      [50, 1, get('refresh'), { times: 40, everyMs: 30, stride: 0 }],
    ],
  },
}

test.each(Object.entries(regressions))(
  '%s',
  async (_name, { settings, network, loadMs = 10, manner = 'answers', results = ['value'], steps }) => {
    for (let seed = 0; seed < 10; seed++) {
      const history = await simulate({
        seed,
        settings: { ...SETTINGS, ...settings },
        members: [member, member],
        network: { latencyMs: 1, badRequests: 0, badNotices: 0, topology: 'primary', ...network },
        origin: [{ durationMs: loadMs, manner, results }],
        steps: steps.map(([afterMs, member, action, repeat]) => ({ afterMs, member, action, repeat })),
        tracesContext: false,
      })
      const verdict = judge(new Evidence(history))
      expect(verdict && `${verdict.law}: ${timeline(history, verdict)}`).toBeUndefined()
    }
  },
)
