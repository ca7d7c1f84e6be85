import { fallbackOf } from '../machine/copy.js'
import type { CacheError } from '../machine/errors.js'
import type { Copy, Effect, KeyEvent, KeyState, Verdict, World } from '../machine/model.js'
import { step } from '../machine/step.js'
import { view } from '../machine/view.js'
import { wakeAt } from '../machine/watching.js'
import type { Alarm } from './alarms.js'
import type { Keyspace } from './keyspace.js'
import type { Lookup } from './lookup.js'
import { Party } from './party.js'
import { Run } from './run.js'
import type { Watcher } from './watcher.js'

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
  /** Settles when this process's writes of the key, so far, have. */
  writing: Promise<unknown> | undefined = undefined
  /** Counts news of the record, so that a write can tell whether anything else happened meanwhile. */
  heard = 0
  readonly #runs: Run[] = []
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
    return fallbackOf(this.state.copy, this.keyspace.world())
  }

  run(flight: number): Run | undefined {
    for (const run of this.#runs) if (run.id === flight) return run
    return undefined
  }

  forget(run: Run): void {
    const last = this.#runs.pop() as Run
    if (last !== run) this.#runs[this.#runs.indexOf(run)] = last
  }

  /** Gives whatever is still under way to `waitUntil`. */
  handOver(): void {
    for (const run of this.#runs) run.handOver()
  }

  /** Steps the machine. Any flight that a `Read` starts belongs to `party`, or else to the current async context.
   * A read that has been a `lookup` so far is stepped as of its time, and its flight adopts the request. */
  dispatch(event: KeyEvent, party?: Party, lookup?: Lookup): Verdict | undefined {
    const world = this.keyspace.world(lookup?.at)
    const before = this.state
    const { state, effects } = step(before, event, world)
    this.state = state
    if (state.copy !== before.copy) this.keyspace.replaceCopy(this.id, before.copy, state.copy)
    for (let id = before.launched; id < state.launched; id++)
      this.#launch(id, event._tag === 'Read', party, lookup)
    this.#setAlarm(world)
    this.watcher?.show(view(state, world), effects)

    // A callback may dispatch in turn. Its step is taken at once, but its effects wait for the earlier ones.
    if (this.#effects) this.#effects.push(...effects)
    else this.#perform(effects)
    return event._tag === 'Read' ? (effects.at(-1) as Verdict) : undefined
  }

  wake(): void {
    this.keyspace.hub.alarms.clear(this.#alarm, this)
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
    if (this.#runs.length === 0 && !this.watched && !this.writing && !this.#effects) this.keyspace.rest(this)
  }

  #launch(id: number, byReader: boolean, party: Party | undefined, lookup: Lookup | undefined): void {
    const run = new Run(id, this, (byReader ? party : this.watcher?.party) ?? new Party(), lookup)
    this.#runs.push(run)
    if (!byReader && this.keyspace.hub.waitUntil) run.handOver()
  }

  #setAlarm(world: World): void {
    const at = wakeAt(this.state, world)
    if (at === (this.#alarm?.at ?? Infinity)) return
    const { alarms } = this.keyspace.hub
    alarms.clear(this.#alarm, this)
    this.#alarm = alarms.set(at, this)
  }

  #perform(first: readonly Effect[]): void {
    const effects = (this.#effects = first.slice())
    for (const effect of effects) {
      if ('flight' in effect) this.run(effect.flight)?.perform(effect)
      else if (effect._tag === 'Report') this.keyspace.report(this, effect.what)
    }
    this.#effects = undefined
    this.restIfIdle()
    this.watcher?.flush()
  }
}
