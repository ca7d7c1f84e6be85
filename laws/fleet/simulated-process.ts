import type { Cache, CacheOptions, Clock, Session } from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { Network } from '../../src/testing/network.js'
import { seededRandom } from '../../src/testing/random.js'
import type { Server } from '../../src/testing/server.js'
import { Actor } from './actor.js'
import type { Contexts } from './application.js'
import { EARLIEST_REFRESH_LOADS } from './contract.js'
import type { Fault, Recorder } from './history.js'
import { isWhole } from './keys.js'
import { type Behaviour, type Call, type Member, PREFIX, type Scenario } from './scenario.js'
import { noteHearing, tap } from './tap.js'
import { weather } from './weather.js'

/** What the processes of one history share. */
export interface World {
  readonly scenario: Scenario
  readonly clock: Clock
  readonly server: Server
  readonly recorder: Recorder
  readonly contexts: Contexts | undefined
  readonly keys: readonly number[]
  readonly createCache: (options: CacheOptions) => Cache
  readonly stormy: () => boolean
}

const HEALTHY: Behaviour = { durationMs: 5, manner: 'answers', results: ['value'] }

/** Starts afresh each millisecond, so that shrinking away one step leaves the luck of the others as it was. */
function timedRandom(seed: number, clock: Clock): () => number {
  const base = Math.floor(seededRandom(seed)() * 2 ** 32)
  let seededAt = NaN
  let random: () => number
  return () => {
    if (seededAt !== clock.now())
      random = seededRandom(base + Math.imul((seededAt = clock.now()), 0x9e3779b1))
    return random()
  }
}

/** An early refresh is possible at any time, so a law can only bound it if the rarest draws are left out. */
const withoutFlukes = (random: () => number) => (): number =>
  Math.min(random(), 1 - Math.exp(-EARLIEST_REFRESH_LOADS))

/** A real cache, with an application on top and an unreliable host and network beneath. */
export class SimulatedProcess {
  readonly #world: World
  readonly #process: number
  readonly #member: Member
  readonly #host: Host
  readonly #link: Network
  readonly #cache: Cache
  readonly #actor: Actor
  readonly #timers = new Set<unknown>()
  #partitions = 0
  #closing = false

  constructor(world: World, process: number, member: Member) {
    const { scenario, clock, server, recorder, stormy } = world
    const random = (stream: number) => timedRandom(scenario.seed + 2 * process + stream, clock)
    let calls = process
    const behaviour = (): Behaviour =>
      (stormy() && scenario.origin[calls++ % scenario.origin.length]) || HEALTHY
    this.#world = world
    this.#process = process
    this.#member = member
    const host = (this.#host = new Host(clock, member.skewMs))
    const report = (kind: Fault['kind'], forMs: number): void => this.#report(kind, forMs)
    this.#link = new Network(
      clock,
      server,
      host,
      weather({ network: scenario.network, random: random(0), stormy, report }),
    )
    const embedded = scenario.network.topology === 'embedded'
    const open = (): Session => {
      const client = server.connect(PREFIX)
      const remote = tap(client.session, process, recorder, () => client.primary.number, world.keys)
      if (embedded) return remote
      const session = this.#link.carry(client, remote)
      session.notices$.subscribe((notice) => noteHearing(notice, process, recorder))
      return session
    }
    this.#cache = world.createCache({
      store: { open },
      prefix: PREFIX,
      clock: this.#counting(host.clock),
      random: withoutFlukes(random(1)),
      maxEntries: member.maxEntries,
      leaseFor: scenario.settings.leaseFor,
      maxConcurrentLoads: scenario.settings.sharedLimit,
    })
    // Without a subscriber, each simulated outage would be printed as a warning.
    this.#cache.events$.subscribe()
    const block = (forMs: number): void => (embedded ? undefined : this.stall(forMs))
    const around = { process, recorder, clock: host.clock, behaviour, block }
    this.#actor = new Actor(this.#cache, scenario.settings, member.version, around, world.contexts)
    if (world.keys.some(isWhole)) this.#actor.defineWholes()
  }

  perform(call: Call): void {
    this.#host.receive(() => void this.#actor.perform(call))
  }

  /** A call in the healed phase, which has no excuse to fail. */
  probe(call: Call): Promise<void> {
    this.#actor.reclaim()
    return this.#actor.perform(call, true)
  }

  stall(forMs: number): void {
    this.#report('stall', forMs)
    this.#host.stall(forMs)
  }

  partition(forMs: number): void {
    this.#report('partition', forMs)
    this.#partitions++
    this.#link.partition()
    this.#world.clock.timer(() => {
      if (--this.#partitions === 0) this.#link.heal()
    }, forMs)
  }

  crash(): void {
    this.#report('crash', Infinity)
    this.#host.crash()
  }

  /** Closes the cache, and then looks for what it left behind. */
  close(): Promise<void> {
    return new Promise((resolve) =>
      this.#host.receive(() => {
        this.#report('close', Infinity)
        this.#closing = true
        const unlessOwing = (error: unknown): void => {
          if (this.#cache.stats().store.pendingWrites === 0) throw error
        }
        resolve(
          this.#cache
            .close()
            .catch(unlessOwing)
            .then(() => this.#audit()),
        )
      }),
    )
  }

  /** Checks the bounds on memory, once the faults have stopped. */
  measure(): void {
    const { local, store } = this.#cache.stats()
    if (store.pendingWrites > 0) this.#leak(`${store.pendingWrites} writes are still owed`)
    const { flights, watchedKeys } = this.#work()
    if (local.entries > this.#member.maxEntries + flights + watchedKeys)
      this.#leak(`the local tier holds ${local.entries} copies, and maxEntries is ${this.#member.maxEntries}`)
  }

  #work() {
    const all = Object.values(this.#cache.stats().resources)
    const total = (what: keyof (typeof all)[number]): number =>
      all.reduce((sum, stats) => sum + stats[what], 0)
    return { flights: total('flights'), watchedKeys: total('watchedKeys'), queuedLoads: total('queuedLoads') }
  }

  #audit(): void {
    const left = { timers: this.#timers.size, ...this.#work() }
    for (const [what, count] of Object.entries(left)) if (count) this.#leak(`close left ${what}: ${count}`)
    this.#closing = false
  }

  /** Whether `close` was called and has not resolved. */
  get closing(): boolean {
    return this.#closing
  }

  #leak(message: string): void {
    this.#world.recorder.begin({ _tag: 'Finding', process: this.#process, law: 'no-leaks', message }, 0)
  }

  #report(kind: Fault['kind'], forMs: number): void {
    this.#world.recorder.begin({ _tag: 'Fault', process: this.#process, kind }, forMs)
  }

  #counting(clock: Clock): Clock {
    const timers = this.#timers
    return {
      now: () => clock.now(),
      timer(action, delayMs) {
        const cancel = clock.timer(() => {
          timers.delete(cancel)
          action()
        }, delayMs)
        timers.add(cancel)
        return () => {
          timers.delete(cancel)
          cancel()
        }
      },
    }
  }
}
