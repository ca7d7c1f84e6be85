import { fallbackOf } from '../machine/copy.js'
import type { CacheError } from '../machine/errors.js'
import type { Copy, Effect, KeyEvent, KeyState, Need, News, Verdict, World } from '../machine/model.js'
import { step } from '../machine/step.js'
import { view } from '../machine/view.js'
import { wakeAt } from '../machine/watching.js'
import type { Alarm } from './alarms.js'
import type { Keyspace } from './keyspace.js'
import type { Lookup } from './lookup.js'
import { Party } from './party.js'
import { Run } from './run.js'
import type { Watcher } from './watcher.js'
import type { Write } from './write.js'

/** How a read comes to its key. */
export interface Boarding {
  /** When it is stepped. A read that has been a look-up so far is stepped as of its request. */
  readonly at: number
  /** Whose async context a load runs in. Without one it is the current context. */
  readonly party: Party | undefined
  /** Its flight adopts the look-up's request. */
  readonly lookup: Lookup | undefined
}

const NONE: readonly never[] = []

/**
 * The interpreter of one key's machine. A cell exists while its key has a flight, a watcher or a write; a key at
 * rest is only its copy in the local tier.
 */
export class Cell {
  readonly keyspace: Keyspace
  readonly id: string
  state: KeyState
  /** A private copy of the key, for the loader. */
  key: unknown = undefined
  watcher: Watcher | undefined = undefined
  /** This process's writes of the key that are under way, if there are any. */
  writes: Set<Write> | undefined = undefined
  /** Numbers them, in the order in which they were called. */
  writesBegun = 0
  /** Counts news of the record, so that a write can tell whether anything else happened meanwhile. */
  heard = 0
  #runs: readonly Run[] = NONE
  #effects: Effect[] | undefined
  #alarm: Alarm | undefined

  constructor(keyspace: Keyspace, id: string, state: KeyState) {
    this.keyspace = keyspace
    this.id = id
    this.state = state
  }

  get watched(): boolean {
    return this.state.watch !== undefined
  }

  get fallback(): Copy | undefined {
    const { copy } = this.state
    return copy && fallbackOf(copy, this.keyspace.world())
  }

  run(flight: number): Run | undefined {
    for (const run of this.#runs) if (run.id === flight) return run
    return undefined
  }

  forget(run: Run): void {
    this.#runs = this.#runs.length === 1 ? NONE : this.#runs.filter((other) => other !== run)
  }

  /** Gives whatever is still under way to `waitUntil`. */
  handOver(): void {
    for (const run of this.#runs) run.handOver()
  }

  read(need: Need, boarding: Boarding): Verdict {
    return this.#step({ _tag: 'Read', need, chance: this.keyspace.hub.random() }, boarding) as Verdict
  }

  dispatch(event: Exclude<KeyEvent, { _tag: 'Read' }>): void {
    this.#step(event, undefined)
  }

  hear(news: News): void {
    this.heard++
    this.dispatch({ _tag: 'Heard', news })
  }

  wake(): void {
    this.keyspace.hub.alarms.clear(this.#alarm)
    this.#alarm = undefined
    this.tick()
  }

  tick(): void {
    this.dispatch({ _tag: 'Tick', chance: this.keyspace.hub.random() })
  }

  /** Stops background work and completes the streams. With `error`, it also fails readers and aborts loads. */
  close(error?: CacheError): void {
    const { watcher } = this
    this.watcher = undefined
    this.dispatch(error ? { _tag: 'Closed', error } : { _tag: 'Draining' })
    watcher?.complete()
  }

  restIfIdle(): void {
    if (this.#runs.length === 0 && !this.watched && !this.writes && !this.#effects) this.keyspace.rest(this)
  }

  #step(event: KeyEvent, boarding: Boarding | undefined): Verdict | undefined {
    const world = this.keyspace.world(boarding?.at)
    const before = this.state
    const { state, effects, verdict } = step(before, event, world)
    this.state = state
    if (state.copy !== before.copy) this.keyspace.copies.replace(this.id, before.copy, state.copy)
    for (let id = before.launched; id < state.launched; id++) this.#launch(id, boarding)
    this.#setAlarm(world)
    this.watcher?.show(view(state, world), effects)

    // A callback may dispatch in turn. Its step is taken at once, but its effects wait for the earlier ones.
    if (this.#effects) this.#effects.push(...effects)
    else this.#perform(effects)
    return verdict
  }

  #launch(id: number, boarding: Boarding | undefined): void {
    const party =
      (boarding ? boarding.party : this.watcher?.party) ??
      new Party('caller', this.keyspace.settings.loadMany ? 'many' : 'one')
    const run = new Run(id, this, party, boarding?.lookup)
    this.#runs = this.#runs.length === 0 ? [run] : [...this.#runs, run]
    if (!boarding && this.keyspace.hub.waitUntil) run.handOver()
  }

  #setAlarm(world: World): void {
    const at = wakeAt(this.state, world)
    if (at === (this.#alarm?.at ?? Infinity)) return
    const { alarms } = this.keyspace.hub
    alarms.clear(this.#alarm)
    this.#alarm = alarms.set(at, this)
  }

  #perform(effects: Effect[]): void {
    this.#effects = effects
    for (const effect of effects) {
      if (effect._tag === 'Report') this.keyspace.report(this, effect.what)
      else if (effect._tag !== 'Flash') this.run(effect.flight)?.perform(effect)
    }
    this.#effects = undefined
    this.restIfIdle()
    this.watcher?.flush()
  }
}
