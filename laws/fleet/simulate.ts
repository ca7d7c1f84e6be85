import { AsyncLocalStorage } from 'node:async_hooks'
import {
  type Cache,
  type CacheOptions,
  type Clock,
  createCache,
  memoryStore,
  type RecordScope,
  type Store,
} from '../../src/index.js'

import { seededRandom } from '../../src/testing/random.js'
import { Server } from '../../src/testing/server.js'
import { virtualClock } from '../../src/testing/virtual-clock.js'
import { CONFIRMED_MS, CORRUPT_FOR_MS, LONGEST_BACKOFF_MS } from './contract.js'
import { type History, type Load, Recorder } from './history.js'
import { isWhole, KEYS, PAGE, resourceOf } from './keys.js'
import {
  type Call,
  keysOf,
  type Member,
  PREFIX,
  type Scenario,
  settingsOfWholes,
  type Step,
  type Trouble,
} from './scenario.js'
import { SimulatedProcess, type World } from './simulated-process.js'

/** The parts of the fleet that can be exchanged. */
export interface Parts {
  /** Makes an empty store that takes its time from `clock`. Default: `memoryStore({ clock })`. */
  readonly store?: ((clock: Clock) => Store) | undefined
  /** Stands in for `createCache`, and must pass its options on. */
  readonly createCache?: ((options: CacheOptions) => Cache) | undefined
}

const scopeOf = (key: number): RecordScope => ({
  resource: resourceOf(key),
  version: '1',
  leaseMs: 1000,
  commitWithinMs: 1000,
})
/** The store's clock agrees with no host's. */
const STORE_SKEW_MS = 1_000_000_000

const EMBEDDED_TROUBLES: readonly Trouble['_tag'][] = ['close', 'evict']

const isCall = (action: Call | Trouble): action is Call =>
  ['get', 'getMany', 'warm', 'peek', 'watch', 'write', 'transaction', 'circle'].includes(action._tag)

/** Runs a scenario on the production code: its steps and faults, then a healed phase, then `close`. */
export async function simulate(scenario: Scenario, parts: Parts = {}): Promise<History> {
  return new Simulation(scenario, parts).run()
}

class Simulation {
  readonly #clock = virtualClock()
  readonly #recorder = new Recorder(() => this.#clock.now())
  readonly #world: World
  readonly #members: History['processes'][number][] = []
  readonly #everyProcess: SimulatedProcess[] = []
  /** The running process of each member of the scenario. */
  readonly #fleet: SimulatedProcess[]
  #stormy = true
  #fullSpells = 0

  constructor(scenario: Scenario, { store = (clock) => memoryStore({ clock }), ...parts }: Parts) {
    const clock = this.#clock
    const storeClock: Clock = {
      now: () => clock.now() + STORE_SKEW_MS,
      timer: (...args) => clock.timer(...args),
    }
    const tracesContext =
      scenario.tracesContext || scenario.steps.some(({ action }) => action._tag === 'transaction')
    this.#world = {
      scenario,
      clock,
      server: new Server(store, storeClock),
      recorder: this.#recorder,
      contexts: tracesContext ? new AsyncLocalStorage() : undefined,
      keys: keysOf(scenario),
      createCache: parts.createCache ?? createCache,
      stormy: () => this.#stormy,
    }
    this.#fleet = scenario.members.map((member) => this.#spawn(member))
  }

  async run(): Promise<History> {
    const { settings, network } = this.#world.scenario
    const roundTripMs = network.topology === 'embedded' ? 0 : 2 * network.latencyMs
    const unhandled = (error: unknown): void => this.#leak(`nothing handled ${String(error)}`)
    let settledAt = Infinity
    let closingAt = Infinity
    process.on('unhandledRejection', unhandled)
    try {
      await this.#storm()
      await this.#heal(roundTripMs)
      settledAt = this.#recorder.now()
      await this.#probe()
      closingAt = this.#recorder.now()
      await this.#close()
    } catch (error) {
      unhandled(error)
    } finally {
      process.off('unhandledRejection', unhandled)
      this.#world.contexts?.disable()
    }
    return {
      settings,
      processes: this.#members,
      network,
      roundTripMs,
      latenessMs: 0,
      settledAt,
      closingAt,
      facts: this.#recorder.facts,
    }
  }

  async #storm(): Promise<void> {
    let atMs = 0
    let lastMs = 0
    for (const { afterMs, member, action, repeat } of this.#world.scenario.steps) {
      atMs += afterMs
      const repeats = isCall(action) && !['watch', 'transaction', 'circle'].includes(action._tag)
      const { times, everyMs, stride } = (repeats && repeat) || { times: 0, everyMs: 0, stride: 0 }
      for (let turn = 0; turn <= times; turn++)
        this.#clock.timer(() => this.#take(member + turn * stride, action), atMs + turn * everyMs)
      lastMs = Math.max(lastMs, atMs + times * everyMs)
    }
    // The last step meets the same faults as the others.
    await this.#clock.advance(lastMs + 100)
    this.#stormy = false
  }

  /** Waits for the faults and the bad loads to end, and then for as long as the laws allow for recovery. */
  async #heal(roundTripMs: number): Promise<void> {
    const { loadTimeout, leaseFor } = this.#slowest
    const { originLag = 0 } = this.#world.scenario.settings
    const stormEndMs = this.#recorder.now()
    // A whole fails while one of its parts backs off.
    const failedInTurn = ({ start, result }: Load): boolean =>
      !!result?.startsWith('error') && start < stormEndMs + 2 * (loadTimeout + LONGEST_BACKOFF_MS)
    const recoveredMs = (): number => {
      let calmMs = stormEndMs + originLag
      for (const fact of this.#recorder.facts) {
        if (fact._tag === 'Fault') {
          const endMs = fact.end === Infinity ? fact.start : fact.end
          calmMs = Math.max(calmMs, endMs + Math.max(CONFIRMED_MS, leaseFor))
        } else if (fact._tag === 'Load' && (fact.start <= stormEndMs || failedInTurn(fact))) {
          const failed = fact.abortedAt !== undefined || (fact.end < Infinity && fact.result !== 'value')
          const endMs = Math.min(fact.end, fact.abortedAt ?? fact.start + loadTimeout + 1)
          calmMs = Math.max(calmMs, endMs + (failed ? LONGEST_BACKOFF_MS : 0))
        }
      }
      return calmMs + 20 * roundTripMs + 300
    }
    for (let leftMs; (leftMs = recoveredMs() - this.#clock.now()) > 0;)
      await this.#clock.advance(Math.min(Math.ceil(leftMs), 2000))
  }

  async #probe(): Promise<void> {
    for (const process of this.#fleet) process.measure()
    const lists = this.#world.keys.some(isWhole) ? [KEYS, [PAGE]] : [KEYS]
    const reads = this.#fleet.flatMap((process) =>
      lists.map((keys) => process.probe({ _tag: 'getMany', keys })),
    )
    await this.#within(Promise.all(reads), 2 * this.#slowest.loadTimeout + 1)
  }

  /** The settings under which loads may take longest. */
  get #slowest(): Scenario['settings'] {
    const { keys, scenario } = this.#world
    return keys.some(isWhole) ? settingsOfWholes(scenario.settings) : scenario.settings
  }

  async #close(): Promise<void> {
    for (const process of this.#fleet) void process.close()
    const closing = (): boolean => this.#everyProcess.some((process) => process.closing)
    for (let turn = 0; turn < 100 && closing(); turn++) await this.#clock.advance(100)
    if (closing()) this.#leak('close did not resolve')
  }

  /** What is still pending afterwards is for the laws to judge. */
  async #within(work: Promise<unknown>, limitMs: number): Promise<void> {
    await this.#clock.run(Promise.race([work, this.#clock.sleep(limitMs)]), { within: limitMs })
  }

  #spawn(member: Member): SimulatedProcess {
    const number = this.#members.push({ ...member, bornAt: this.#recorder.now() }) - 1
    const process = new SimulatedProcess(this.#world, number, member)
    this.#everyProcess.push(process)
    return process
  }

  #take(member: Step['member'], action: Call | Trouble): void {
    const slot = member % this.#fleet.length
    const process = this.#fleet[slot]!
    if (isCall(action)) return process.perform(action)
    if (this.#world.scenario.network.topology === 'embedded' && !EMBEDDED_TROUBLES.includes(action._tag))
      return
    if (action._tag === 'stall' || action._tag === 'partition') return process[action._tag](action.forMs)
    if (action._tag !== 'crash' && action._tag !== 'close') return this.#troubleStore(action)
    void process[action._tag]()
    this.#fleet[slot] = this.#spawn(this.#world.scenario.members[slot]!)
  }

  #troubleStore(trouble: Trouble): void {
    const { server } = this.#world
    if (trouble._tag === 'corrupt' && server.full) return
    if (trouble._tag === 'failover') return this.#failOver(trouble)
    const about = 'key' in trouble ? { key: trouble.key } : {}
    const forMs = 'forMs' in trouble ? trouble.forMs : 0
    this.#recorder.begin({ _tag: 'Fault', process: -1, kind: trouble._tag, ...about }, forMs)
    if (trouble._tag === 'storeStall') server.host.stall(forMs)
    if (trouble._tag === 'flush') server.flush()
    if (trouble._tag === 'evictTags') server.evictTags()
    if (trouble._tag === 'evict') void server.evict(PREFIX, scopeOf(trouble.key), String(trouble.key))
    if (trouble._tag === 'corrupt') void this.#corrupt(trouble.key)
    if (trouble._tag !== 'full') return
    this.#fullSpells++
    server.full = true
    this.#clock.timer(() => (server.full = --this.#fullSpells > 0), forMs)
  }

  #failOver({ losesMs, downMs, forMs }: Trouble & { _tag: 'failover' }): void {
    const { server, scenario } = this.#world
    // The recorder's times run a few nanoseconds ahead of the clock.
    const since = this.#clock.now() - losesMs + 1e-3
    const random = seededRandom(scenario.seed + this.#clock.now())
    this.#recorder.begin({ _tag: 'Fault', process: -1, kind: 'failover', since }, Math.max(1, downMs, forMs))
    if (downMs > 0) this.#recorder.begin({ _tag: 'Fault', process: -1, kind: 'storeStall' }, downMs)
    void server.failOver({ losesMs, downMs, staysMs: () => Math.round(random() * forMs) })
  }

  /** Another program stores, for a minute, text that does not decode. */
  async #corrupt(key: number): Promise<void> {
    const [scope, id] = [scopeOf(key), String(key)]
    const { session } = this.#world.server.connect(PREFIX)
    const written = await session.write(scope, `corrupt-${this.#recorder.facts.length}`, [id])()
    const lease = written._tag === 'Right' ? written.right[0] : undefined
    const content = {
      text: '\n<2,Ccut',
      freshMs: CORRUPT_FOR_MS,
      staleMs: 0,
      errorMs: 0,
      loadMs: 0,
      computedMs: 0,
      tagging: undefined,
    }
    if (lease && 'stamp' in lease) await session.commit(scope, [{ id, lease, content }])()
    session.close()
  }

  #leak(message: string): void {
    this.#recorder.begin({ _tag: 'Finding', process: -1, law: 'no-leaks', message }, 0)
  }
}
