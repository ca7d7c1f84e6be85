// Runs a scenario with real caches on virtual time, and records what its callers saw.
import {
  type Cache,
  CacheError,
  type CacheOptions,
  type Clock,
  createCache,
  memoryStore,
  type Store,
} from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { virtualClock } from '../../src/testing/index.js'
import { Network } from '../../src/testing/network.js'
import { seededRandom } from '../../src/testing/random.js'
import { Server } from '../../src/testing/server.js'
import { weather } from '../fleet/weather.js'
import { Database, defineResources, type Resources, type Value } from './application.js'
import type { Scenario, Step, Target, Write } from './scenario.js'

/** The parts of the product that a test may replace with broken ones. */
export interface Replacements {
  readonly createCache?: ((options: CacheOptions) => Cache) | undefined
  readonly store?: ((clock: Clock) => Store) | undefined
}

/** `order` counts the events of a history, since several share a millisecond. */
export interface Moment {
  readonly at: number
  readonly order: number
}

export interface Reading {
  readonly kind: 'read' | 'emission' | 'last emission' | 'circle'
  readonly process: number
  readonly name: string
  readonly began: Moment
  /** Whether the value was asked for, or shown, as fresh. */
  readonly fresh: boolean
  /** In a transaction: the version that it has given a row, and whether it has told the cache yet. */
  readonly transaction?: { readonly row: number; readonly version: number; readonly written: boolean }
  /** It is absent if the read never ended, or else the value or the tag of the error. */
  outcome?: Value | string
}

export interface Update {
  readonly process: number
  readonly row: number
  readonly version: number
  readonly write: Write
  readonly committed: Moment
  settled?: Moment
  /** When the store is known to have had the write. */
  applied?: number
}

export interface History {
  readonly scenario: Scenario
  readonly readings: Reading[]
  readonly updates: Update[]
  /** Whether a process was ever cut off, and whether records were ever lost. */
  cutOff: boolean
  flushed: boolean
}

interface Process {
  readonly id: number
  readonly cache: Cache
  readonly resources: Resources
  readonly host: Host
  readonly network: Network
}

/** Long enough for every replay, lag and chain of loads to be over. */
const HEALING_MS = 120_000

export async function simulate(scenario: Scenario, replacements: Replacements = {}): Promise<History> {
  const clock = virtualClock()
  const random = seededRandom(scenario.seed)
  const server = new Server(replacements.store ?? ((time) => memoryStore({ clock: time })), clock)
  const database = new Database(clock, scenario.lagMs)
  const history: History = { scenario, readings: [], updates: [], cutOff: false, flushed: false }
  const started: Process[] = []
  const lastEmissions = new Set<() => void>()
  let stormy = true
  let order = 0
  const now = (): Moment => ({ at: clock.now(), order: order++ })
  const pause = (): Promise<void> => clock.sleep(Math.round(random() * scenario.loadMs))

  function spawn(): Process {
    const host = new Host(clock, Math.round(random() * 1e6))
    const network = new Network(
      clock,
      server,
      host,
      weather({ network: scenario.network, random, stormy: () => stormy, report() {} }),
    )
    const cache = (replacements.createCache ?? createCache)({
      store: { open: ({ prefix }) => network.carry(server.connect(prefix)) },
      clock: host.clock,
      random,
      maxEntries: scenario.maxEntries,
      maxConcurrentLoads: scenario.maxConcurrentLoads,
    })
    cache.events$.subscribe(({ _tag }) => (history.cutOff ||= _tag === 'StoreHealth'))
    const process = {
      id: started.length,
      cache,
      host,
      network,
      resources: defineResources(cache, database, pause, scenario),
    }
    started.push(process)
    return process
  }

  async function record(reading: Reading, read: () => Promise<Value>): Promise<void> {
    history.readings.push(reading)
    reading.outcome = await read().catch((error: unknown) =>
      error instanceof CacheError ? error._tag : String(error),
    )
  }

  const read = (
    { id, resources }: Process,
    { resource, key }: Target,
    fresh: boolean,
    transaction?: Reading['transaction'],
  ) =>
    record(
      {
        kind: 'read',
        process: id,
        name: `${resource}(${key})`,
        began: now(),
        fresh,
        ...(transaction && { transaction }),
      },
      () => resources[resource].get(key, { fresh }),
    )

  function watch({ id, resources }: Process, { resource, key }: Target): void {
    let last: Reading | undefined
    let shown: unknown
    const name = `${resource}(${key})`
    resources[resource].state$(key).subscribe((state) => {
      const outcome = state._tag === 'Expired' ? 'Expired' : state.value
      last = { kind: 'emission', process: id, name, began: now(), fresh: state._tag === 'Fresh', outcome }
      // A process that loads while it is cut off shows that value as disconnected when the load ends, however long it took.
      const justLoaded = state._tag === 'Stale' && state.reason === 'disconnected' && outcome !== shown
      shown = outcome
      if (state._tag !== 'Expired' && !justLoaded) history.readings.push(last)
    })
    const latest = (): unknown =>
      last && history.readings.push({ ...last, kind: 'last emission', began: now(), fresh: true })
    lastEmissions.add(() =>
      typeof last?.outcome === 'object' || scenario.rowFreshMs > HEALING_MS ? latest() : undefined,
    )
  }

  function tell({ cache, resources }: Process, row: number, write: Write, version: number): Promise<unknown> {
    if (write === 'set') return resources.row.set(row, [[row, version]])
    if (write === 'invalidateTag') return cache.invalidateTag(`row ${row}`)
    return write === 'invalidateAll' ? resources.row.invalidateAll() : resources.row[write](row)
  }

  function commit({ id }: Process, row: number, write: Write): Update {
    const update = { process: id, row, version: database.commit(row), write, committed: now() }
    history.updates.push(update)
    return update
  }

  async function update(process: Process, row: number, wanted: Write): Promise<void> {
    // Two `set`s at once are ordered by their arrival, and a `refresh` is no write that a replica's lag could be counted from.
    const racing = history.updates.some(
      (other) => other.row === row && (other.applied ?? Infinity) + 3000 > clock.now(),
    )
    const write =
      (wanted === 'set' && racing) || (wanted === 'refresh' && scenario.lagMs > 0) ? 'invalidate' : wanted
    const made = commit(process, row, write)
    const applied = await tell(process, row, write, made.version).then(
      () => true,
      () => false,
    )
    made.settled = now()
    if (applied) made.applied = made.settled.at
  }

  async function transact(
    process: Process,
    { row, write, target, commits }: Step & { op: 'transaction' },
  ): Promise<void> {
    let made: Update | undefined
    const work = async (version: number): Promise<void> => {
      await read(process, target, false, { row, version, written: false })
      await tell(process, row, write, version)
      await read(process, target, false, { row, version, written: true })
      if (!commits) throw new Error('Rolled back.')
      made = commit(process, row, write === 'refresh' ? 'markStale' : write)
    }
    await process.cache.transaction(() => database.begin(row, work)).catch(() => {})
    if (!made) return
    made.settled = now()
    if (process.cache.stats().store.pendingWrites === 0) made.applied = made.settled.at
  }

  const running = Array.from({ length: scenario.processes }, spawn)
  for (const [index, step] of scenario.steps.entries()) {
    await clock.advance(step.afterMs)
    const place = step.process % running.length
    const process = running[place]!
    process.host.receive(() => {
      switch (step.op) {
        case 'read':
          return void read(process, step.target, step.fresh)
        case 'watch':
          return watch(process, step.target)
        case 'update':
          return void update(process, step.row, step.write)
        case 'transaction':
          return void transact(process, step)
        case 'circle':
          return void record(
            {
              kind: 'circle',
              process: process.id,
              name: `circle(${step.length})`,
              began: now(),
              fresh: false,
            },
            () => process.resources.circle.get([index, step.length, 0]),
          )
        case 'partition':
          process.network.partition()
          return void clock.timer(() => process.network.heal(), step.forMs)
        case 'stall':
          return process.host.stall(step.forMs)
        case 'flush':
          history.flushed = true
          return server.flush()
        case 'restart':
          // The old process lives on without new calls, since one that died could not replay its failed writes.
          running[place] = spawn()
      }
    })
  }
  stormy = false
  await clock.advance(HEALING_MS)
  for (const update of history.updates) update.applied ??= clock.now() - HEALING_MS / 2
  for (const note of lastEmissions) note()
  for (const process of [...running, spawn()]) void read(process, { resource: 'page', key: 0 }, true)
  await clock.advance(HEALING_MS / 4)
  await clock.run(Promise.all(started.map(({ cache }) => cache.close())))
  database.close()
  return history
}
