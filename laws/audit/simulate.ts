import { type Cache, createCache, memoryStore, type Resource } from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { Network } from '../../src/testing/network.js'
import { seededRandom } from '../../src/testing/random.js'
import { Server } from '../../src/testing/server.js'
import { virtualClock } from '../../src/testing/virtual-clock.js'
import { KEYS, TAG_COUNT } from '../fleet/keys.js'
import { PREFIX, type Trouble } from '../fleet/scenario.js'
import { weather } from '../fleet/weather.js'
import type { Change, Scenario } from './scenario.js'

const READ_EVERY_MS = 330
const SETTLE_MS = 15_000
/** After a fault, a copy that the store lacks is served for up to 30 s. It must be loaded again before the planting. */
const HEAL_MS = 38_000
/** How long an audit of every hit gets to find the planted value. */
export const FOUND_WITHIN_MS = 30_000

export interface Written extends Change {
  readonly at: number
  /** When the invalidation resolved. */
  doneAt: number
}

export interface Report {
  readonly at: number
  readonly resource: string
  readonly key: string
  readonly ageMs: number
  readonly paths: readonly string[]
}

export interface History {
  readonly scenario: Scenario
  readonly writes: readonly Written[]
  /** Each lost the writes from `since` on. */
  readonly failovers: readonly { readonly since: number; readonly until: number }[]
  readonly reports: readonly Report[]
  readonly plantedAt: number
  /** How many loads of a row that was cached saw a write whose invalidation had not been sent. */
  readonly races: number
}

interface Member {
  readonly host: Host
  readonly link: Network
  readonly cache: Cache
  readonly rows: Resource<number, unknown>
}

export const simulate = (scenario: Scenario): Promise<History> => new Simulation(scenario).run()

class Simulation {
  readonly #scenario: Scenario
  readonly #clock = virtualClock()
  readonly #server = new Server((clock) => memoryStore({ clock }), this.#clock)
  readonly #random: () => number
  readonly #members: Member[]
  readonly #writes: Written[] = []
  readonly #failovers: History['failovers'][number][] = []
  readonly #reports: Report[] = []
  #plantedAt = Infinity
  #races = 0
  #stormy = true

  constructor(scenario: Scenario) {
    this.#scenario = scenario
    this.#random = seededRandom(scenario.seed)
    this.#members = Array.from({ length: scenario.size }, () => this.#spawn())
  }

  async run(): Promise<History> {
    const clock = this.#clock
    const { steps, originLag } = this.#scenario
    await clock.advance(2000 + originLag)
    for (const { afterMs, member, action } of steps) {
      await clock.advance(afterMs)
      const slot = member % this.#members.length
      if (action._tag === 'change') this.#change(this.#members[slot]!, action)
      else this.#trouble(slot, action)
    }
    await clock.advance(3000)
    this.#stormy = false
    await clock.advance(steps.every(({ action }) => action._tag === 'change') ? SETTLE_MS : HEAL_MS)
    const plantedAt = (this.#plantedAt = clock.now())
    const isFound = (): boolean =>
      this.#reports.some(({ at, key }) => at > plantedAt && key === String(this.#scenario.planted))
    while (!isFound() && clock.now() < plantedAt + FOUND_WITHIN_MS) await clock.advance(1000)
    const [writes, failovers, reports] = [this.#writes, this.#failovers, this.#reports]
    return { scenario: this.#scenario, writes, failovers, reports, plantedAt, races: this.#races }
  }

  /** A row counts its changes up to the time `asOf`. */
  #row(key: number, asOf: number) {
    const changes = this.#writes.filter((write) => write.key === key && write.at <= asOf).length
    const isPlanted = key === this.#scenario.planted && this.#plantedAt <= asOf
    return { key, version: isPlanted ? -1 : changes, at: this.#scenario.hasTimestamp ? this.#clock.now() : 0 }
  }

  #spawn(): Member {
    const { network, originLag, staleFor, maxEntries, loadMs, bringsLoader, reads } = this.#scenario
    const [clock, random] = [this.#clock, this.#random]
    const host = new Host(clock, Math.round(random() * 900_000))
    const link = new Network(
      clock,
      this.#server,
      host,
      weather({ network, random, stormy: () => this.#stormy, report() {} }),
    )
    const store = { open: () => link.carry(this.#server.connect(PREFIX)) }
    const cache = createCache({ store, prefix: PREFIX, clock: host.clock, random, maxEntries, audit: 1 })
    cache.events$.subscribe((event) => {
      if (event._tag === 'Mismatch') this.#reports.push({ ...event, at: clock.now() })
    })

    const loadRow = (key: number): Promise<ReturnType<typeof row>> => {
      const asOf = clock.now() - originLag
      const isUnsent = (write: Written): boolean =>
        write.key === key && write.at <= asOf && clock.now() < write.at + write.delayMs
      if (this.#writes.some(isUnsent) && rows.peek(key)._tag === 'Fresh') this.#races++
      const loaded = row(key, asOf)
      return new Promise((resolve) => host.clock.timer(() => resolve(loaded), loadMs))
    }
    const row = (key: number, asOf: number) => this.#row(key, asOf)
    const lifetimes = { freshFor: '1h', staleFor }
    const rows = cache.define('row', {
      load: loadRow,
      ...lifetimes,
      originLag,
      tags: ({ key }) => [key % TAG_COUNT],
    })
    const readRow = (key: number) => rows.get(key, bringsLoader ? { load: () => loadRow(key) } : {})
    const list = cache.define('list', { load: () => Promise.all([readRow(0), readRow(1)]), ...lifetimes })
    const page = cache.define('page', {
      load: async () => [await list.get(), await readRow(2)],
      ...lifetimes,
    })

    const serve = (): void => {
      host.clock.timer(serve, READ_EVERY_MS)
      if (reads !== 'page') for (const key of KEYS) readRow(key).catch(() => {})
      if (reads !== 'rows') page.get().catch(() => {})
    }
    host.clock.timer(serve, Math.round(random() * READ_EVERY_MS))
    return { host, link, cache, rows: rows as Member['rows'] }
  }

  #change({ host, cache, rows }: Member, change: Change): void {
    const { key, kind, delayMs } = change
    const write = { ...change, at: this.#clock.now(), doneAt: Infinity }
    const send = (): Promise<void> => {
      if (kind === 'set') return rows.set(key, this.#row(key, this.#clock.now()))
      if (kind === 'invalidateTag') return cache.invalidateTag(key % TAG_COUNT)
      return kind === 'invalidateAll' ? rows.invalidateAll() : rows[kind](key)
    }
    this.#writes.push(write)
    host.clock.timer(
      () =>
        void send().then(
          () => (write.doneAt = this.#clock.now()),
          () => {},
        ),
      delayMs,
    )
  }

  #trouble(slot: number, trouble: Trouble): void {
    const [clock, server] = [this.#clock, this.#server]
    const { host, link } = this.#members[slot]!
    switch (trouble._tag) {
      case 'crash':
        host.crash()
        return void (this.#members[slot] = this.#spawn())
      case 'stall':
        return host.stall(trouble.forMs)
      case 'partition':
        link.partition()
        return void clock.timer(() => link.heal(), trouble.forMs)
      case 'storeStall':
        return server.host.stall(trouble.forMs)
      case 'full':
        server.full = true
        return void clock.timer(() => (server.full = false), trouble.forMs)
      case 'flush':
      case 'evictTags':
        return server[trouble._tag]()
      case 'evict':
        return void server.evict(
          PREFIX,
          { resource: 'row', version: '1', leaseMs: 1, commitWithinMs: 1 },
          String(trouble.key),
        )
      case 'failover': {
        const { losesMs, downMs, forMs } = trouble
        this.#failovers.push({ since: clock.now() - losesMs, until: clock.now() + downMs + forMs })
        return void server.failOver({ losesMs, downMs, staysMs: () => Math.round(this.#random() * forMs) })
      }
    }
  }
}
