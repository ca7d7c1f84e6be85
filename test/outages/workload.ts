import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Cluster, Redis } from 'ioredis'
import { expect } from 'vitest'
import { Actor } from '../../laws/fleet/actor.js'
import { Evidence } from '../../laws/fleet/evidence.js'
import { Recorder, type Fault, type Read } from '../../laws/fleet/history.js'
import { judge } from '../../laws/fleet/judge.js'
import { TAG_COUNT, type Call, type Settings } from '../../laws/fleet/scenario.js'
import { timeline } from '../../laws/fleet/timeline.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { systemClock } from '../../src/time/clock.js'
import { cleanUp, closeNow, drivers, until, type Driver } from '../support/index.js'

const LOAD_MS = 10
const KEYS = [0, 1, 2, 3, 4, 5, 6]
const WRITES = [
  'invalidate',
  'set',
  'markStale',
  'invalidateTag',
  'set',
  'invalidate',
  'invalidateAll',
] as const

/** The laws that can be judged from outside, without the exact times of a simulation. */
const LAWS = [
  'hit-equals-miss',
  'isolation',
  'no-resurrection',
  'read-your-writes',
  'bounded-lag',
  'ordered-streams',
] as const

/** The library's defaults, which the checker has to be told. */
const defaults: Settings = {
  freshFor: 600_000,
  staleFor: 0,
  staleIfErrorFor: 0,
  softTimeout: undefined,
  offlineFor: 30_000,
  missingFor: 30_000,
  jitter: 0.1,
  refreshAhead: false,
  loadTimeout: 30_000,
  onAbandon: 'finish',
  maxConcurrentLoads: undefined,
  leaseFor: 3000,
  tagged: false,
  batching: undefined,
}

type Connect = (driver: Driver) => Redis | Cluster

/** Two caches, one on each version of ioredis, that share a resource and record all that they see. */
class Fleet {
  readonly recorder = new Recorder(() => performance.now())
  readonly members
  #coldKey = 1000

  constructor(
    connect: Connect,
    prefix: string,
    readonly settings: Settings,
  ) {
    const behaviour = () => ({ durationMs: LOAD_MS, manner: 'answers', results: ['value'] }) as const
    this.members = drivers.map((driver, process) => {
      const client = connect(driver)
      const cache = createCache({ store: redisStore(client), prefix })
      cleanUp(() => closeNow(cache))
      const around = { process, recorder: this.recorder, clock: systemClock, behaviour, block() {} }
      const actor = new Actor(cache, settings, 1, around)
      void actor.perform({
        _tag: 'watch',
        key: process,
        stream: 'state$',
        forMs: Infinity,
        writesAt: undefined,
      })
      return { client, cache, actor }
    })
  }

  get evidence() {
    const processes = this.members.map(() => ({ version: 1, skewMs: 0, maxEntries: 10_000 }))
    const { settings, recorder } = this
    const end = { settledAt: Infinity, closingAt: Infinity }
    return new Evidence({ settings, processes, roundTripMs: 100, facts: recorder.facts, ...end })
  }

  everyone = (call: Call) => Promise.all(this.members.map(({ actor }) => actor.perform(call)))

  read(turn: number) {
    const key = KEYS[turn % KEYS.length]!
    if (turn % 10 === 0) return this.everyone({ _tag: 'getMany', keys: [key, 0, this.#coldKey++] })
    return this.everyone({ _tag: 'get', key, mode: 'get', deadlineMs: undefined, abortAfterMs: undefined })
  }

  /** Ends a value, and writes again in the middle of the load that replaces it. */
  async write(turn: number) {
    const kind = WRITES[turn % WRITES.length]!
    const key = turn % (kind === 'invalidateTag' ? TAG_COUNT : 5)
    const { actor } = this.members[turn % 2]!
    await actor.perform({ _tag: 'write', kind: 'invalidate', key })
    const reading = this.everyone({ _tag: 'getMany', keys: [key] })
    await sleep(LOAD_MS / 2)
    await Promise.all([reading, actor.perform({ _tag: 'write', kind, key })])
  }

  /** Whether nothing is owed to the store, cold keys load once, and all readers and watchers are up to date. */
  async isNormal() {
    const stores = this.members.map(({ cache }) => cache.stats().store)
    expect(stores).toEqual(stores.map(() => ({ healthy: true, pendingWrites: 0 })))

    const cold = KEYS.map(() => this.#coldKey++)
    const since = this.recorder.now()
    await Promise.all([cold, KEYS].map((keys) => this.everyone({ _tag: 'getMany', keys })))
    const { evidence } = this
    expect(evidence.loads.filter(({ key }) => cold.includes(key))).toHaveLength(cold.length)

    const shown = evidence.watches.map(({ emissions }) => emissions.at(-1)!)
    expect(shown.map(({ state }) => state)).toEqual(['Fresh', 'Fresh'])
    const latest = evidence.sightings.filter(
      ({ start }) => start > since || shown.some(({ at }) => at === start),
    )
    const outdated = latest.filter(({ sources }) =>
      sources.some((source) => evidence.superseding(source).length > 0),
    )
    expect(outdated.map(({ process, key }) => ({ process, key }))).toEqual([])
    return true
  }

  get watchersAreFresh() {
    return this.evidence.watches.every(({ emissions }) => emissions.at(-1)!.state === 'Fresh')
  }

  expectLawful() {
    const { evidence } = this
    const verdict = judge(evidence, LAWS)
    if (verdict) throw new Error(`${verdict.law}: ${timeline(evidence.history, verdict)}`)
  }
}

async function keysWithoutTtl(client: Redis | Cluster) {
  const nodes = client.isCluster ? (client as Cluster).nodes('master') : [client]
  const live = nodes.filter(({ status }) => status === 'ready')
  const names = (await Promise.all(live.map((node) => node.keys('*:*:*')))).flat()
  expect(names.length).toBeGreaterThan(0)
  const ttls = await Promise.all(names.map((name) => client.pttl(name)))
  return names.filter((_, i) => ttls[i] === -1)
}

/**
 * Keeps two fleets reading, watching and writing in every way: one with a plain resource, and one with a
 * tagged and batched one. Apart from those, every option of the caches is the default.
 */
export function startWorkload(connect: Connect) {
  const batching = { maxBatch: 500, batchAcrossCallers: false }
  const fleets = [
    new Fleet(connect, 'plain', defaults),
    new Fleet(connect, 'tagged', { ...defaults, tagged: true, batching }),
  ]
  const clients = fleets.flatMap(({ members }) => members.map(({ client }) => client))
  const stalls = monitorEventLoopDelay()
  stalls.enable()

  const reads: Promise<unknown>[] = []
  const writes: Promise<unknown>[] = []
  let turn = 0
  let writing = true
  const ticker = setInterval(() => {
    turn++
    for (const fleet of fleets) {
      reads.push(fleet.read(turn))
      if (writing && turn % 5 === 0) writes.push(fleet.write(turn / 5))
    }
  }, 10)
  cleanUp(() => clearInterval(ticker))
  let faults: Fault[] = []
  let measuredFrom = 0

  /** Lets the load run on for about this long. */
  async function runFor(ms: number) {
    const last = turn + ms / 10
    await until(() => turn >= last, 50_000)
  }
  const reconnected = () => until(() => clients.every(({ status }) => status === 'ready'), 30_000)

  return {
    clients,
    runFor,
    /** Waits until the caches are connected and busy. The time that reads take counts from here. */
    async warmUp() {
      await Promise.all(fleets.map((fleet) => fleet.read(0)))
      measuredFrom = performance.now()
      await runFor(300)
    },
    /** Tells the checker what the caches suffer from now until `finish`. */
    declare(kind: Fault['kind']) {
      faults = faults.concat(
        fleets.map(({ recorder }) => recorder.begin({ _tag: 'Fault', process: -1, kind })),
      )
    },
    /** Lets the reads that met a fault end, since the limit on their time is for one fault and not for several. */
    async getOverIt() {
      await runFor(50)
      await reconnected()
      await Promise.all(reads)
    },
    /** Runs `action` while no write is under way. */
    async betweenWrites(action: () => Promise<unknown>) {
      writing = false
      await Promise.all(writes)
      await action()
      writing = true
    },
    /** Stops the writes, expects all to be normal within 3 s of reconnecting, and judges the whole run. */
    async finish({ beyondLoaderMs = 300 } = {}) {
      writing = false
      await Promise.all([reconnected(), ...writes])
      await Promise.all(fleets.map((fleet) => until(() => fleet.isNormal(), 3300)))
      for (const fault of faults) fault.end = performance.now()
      clearInterval(ticker)
      await Promise.all(reads)
      stalls.disable()

      const made = fleets.flatMap(({ evidence }) => evidence.reads)
      expect(made.length).toBeGreaterThan(100)
      expect(made.filter(({ error }) => error)).toEqual([])
      // A read that is overtaken by writes sits through a few loads, and a busy machine delays each of its steps.
      const limitMs = beyondLoaderMs + 4 * LOAD_MS + (5 * stalls.max) / 1e6
      const tookMs = ({ start, end }: Read) => end - start
      const timed = made.filter(({ start }) => start >= measuredFrom)
      expect(timed.filter((read) => tookMs(read) > limitMs).map(tookMs)).toEqual([])
      for (const fleet of fleets) {
        // An eviction is noticed up to a heartbeat later, so a watcher may be reloading at this very moment.
        await until(() => fleet.watchersAreFresh, 3300)
        fleet.expectLawful()
      }
      expect(await keysWithoutTtl(clients[0]!)).toEqual([])
    },
    /** How the writes so far ended. */
    writeErrors: () =>
      new Set(fleets.flatMap(({ evidence }) => evidence.writes.flatMap(({ error }) => error ?? []))),
  }
}
