import { fallbackOf } from '../../machine/copy.js'
import type { CacheError } from '../../machine/errors.js'
import type {
  Copy,
  Effect,
  KeyEvent,
  KeyState,
  Need,
  ReadDecision,
  Seen,
  StepContext,
} from '../../machine/model.js'
import { step } from '../../machine/step.js'
import { MOST_LOADS_AT_ONCE } from '../../machine/transition.js'
import { view, withEarlyCopy } from '../../machine/view.js'
import { wakeAt } from '../../machine/watching.js'
import { CallerContext, type LoadCaller } from '../load/caller-context.js'
import type { LoadScope } from '../load/load-scope.js'
import type { Waiter } from '../remote/heartbeat.js'
import type { Barrier } from '../runtime/barrier.js'
import type { PendingTimer, Timers, TimerTarget } from '../runtime/timers.js'
import { type FlightDeps, type FlightOwner, FlightRunner } from './flight-runner.js'
import type { WatchedKey, Watcher } from './watcher.js'

export interface KeyDeps extends FlightDeps {
  readonly timers: Timers
}

/** The table that holds an active key. */
export interface KeyHolder {
  context(): StepContext
  copyChanged(id: string, before: Copy | undefined, after: Copy | undefined): void
  /** The key has nothing left to do. */
  rest(key: ActiveKey): void
}

/** Whose async context a load runs in. It is asked only if the read starts a flight. */
export interface Caller {
  readonly context: LoadCaller
}

const NONE: readonly never[] = []

/**
 * The interpreter of one key's machine. It exists while its key has a flight, a watcher or a write. A key at rest is
 * only its copy in the local tier.
 */
export class ActiveKey implements FlightOwner, WatchedKey, TimerTarget, Waiter {
  readonly id: string
  state: KeyState
  /** A private copy of the key, for the loader. */
  key: unknown = undefined
  watcher: Watcher | undefined = undefined
  /** This process's writes of the key, once it has had any. */
  writes: Barrier | undefined = undefined
  readonly #holder: KeyHolder
  readonly #deps: KeyDeps
  #runners: readonly FlightRunner[] = NONE
  #effects: Effect[] | undefined
  #timer: PendingTimer | undefined

  constructor(id: string, state: KeyState, holder: KeyHolder, deps: KeyDeps) {
    this.id = id
    this.state = state
    this.#holder = holder
    this.#deps = deps
  }

  get watched(): boolean {
    return this.state.watch !== undefined
  }

  get fallback(): Copy | undefined {
    const { copy } = this.state
    return copy && fallbackOf(copy, this.#holder.context())
  }

  get waitsForPeer(): boolean {
    return this.state.flights.some(({ needs, round }) => needs !== 'nothing' && round !== undefined)
  }

  runner(flight: number): FlightRunner | undefined {
    for (const runner of this.#runners) if (runner.flight === flight) return runner
    return undefined
  }

  /** The flight that is about to call this caller's own loader, if there is one. */
  runnerAboutToCall(caller: LoadCaller): FlightRunner | undefined {
    return this.#runners.find((runner) => runner.caller === caller && runner.waitForCall)
  }

  /** The key's running loader calls, if it has reached `MOST_LOADS_AT_ONCE`. Otherwise it is empty. */
  get blockingScopes(): LoadScope[] {
    const scopes = this.#runners.flatMap(({ call }) => call?.scope ?? [])
    return scopes.length < MOST_LOADS_AT_ONCE ? [] : scopes
  }

  /** The state for a look that cannot wait for a commit. */
  peek(): KeyState {
    for (const runner of this.#runners) runner.missedWrites.catchUpOnCommit()
    return withEarlyCopy(this.state)
  }

  writesSettled(): Promise<void> | undefined {
    return this.writes?.settled()
  }

  /** Gives whatever is still under way to `waitUntil`. */
  handOver(): void {
    for (const runner of this.#runners) runner.handOver()
  }

  read(need: Need, seen: Seen | undefined, caller: Caller): ReadDecision {
    return this.#step(
      { _tag: 'Read', need, seen, random: this.#deps.runtime.random() },
      caller,
    ) as ReadDecision
  }

  dispatch(event: Exclude<KeyEvent, { _tag: 'Read' }>): void {
    this.#step(event, undefined)
  }

  onTimer(): void {
    this.#timer = undefined
    this.tick()
  }

  tick(): void {
    this.dispatch({ _tag: 'Tick', random: this.#deps.runtime.random() })
  }

  /** Stops background work and completes the streams. With `error`, it also fails readers and aborts loads. */
  close(error?: CacheError): void {
    const { watcher } = this
    this.watcher = undefined
    this.dispatch(error ? { _tag: 'Closed', error } : { _tag: 'Draining' })
    watcher?.complete()
  }

  #step(event: KeyEvent, caller: Caller | undefined): ReadDecision | undefined {
    const context = this.#holder.context()
    const before = this.state
    const { state, effects, decision } = step(before, event, context)
    this.state = state
    if (state.copy !== before.copy) this.#holder.copyChanged(this.id, before.copy, state.copy)
    for (let flight = before.launched; flight < state.launched; flight++)
      this.#launch(flight, caller, event._tag === 'Read' ? event.seen : undefined)
    this.#setTimer(wakeAt(state, context))
    this.watcher?.show(view(state, context), effects)

    // A callback may dispatch in turn. Its step is taken at once, but its effects wait for the earlier ones.
    if (this.#effects) this.#effects.push(...effects)
    else this.#perform(effects)
    return decision
  }

  #launch(flight: number, caller: Caller | undefined, seen: Seen | undefined): void {
    const context = (caller ?? this.watcher)?.context ?? new CallerContext()
    const runner = new FlightRunner(flight, this, context, this.#deps)
    runner.endedStamp = seen?.endedStamp
    // V8 would come to allocate a literal in the old generation; see `docs/design.md`.
    this.#runners = this.#runners.length === 0 ? Array(runner) : [...this.#runners, runner]
    if (!caller) runner.handOver()
  }

  #setTimer(at: number): void {
    const before = this.#timer
    if (at === (before?.at ?? Infinity)) return
    this.#timer = this.#deps.timers.set(at, this)
    this.#deps.timers.clear(before)
  }

  #perform(effects: Effect[]): void {
    this.#effects = effects
    for (const effect of effects) {
      if (effect._tag === 'Report') {
        this.#deps.meter.note(effect.what, this.id)
        if (effect.what === 'LeaseWait') this.#deps.gateway.heartbeat.watchOver(this)
      } else if (effect._tag !== 'ShowOnce') {
        const runner = this.runner(effect.flight)
        if (effect._tag === 'Answer' && effect.answer.final && runner)
          this.#runners =
            this.#runners.length === 1 ? NONE : this.#runners.filter((other) => other !== runner)
        runner?.perform(effect)
      }
    }
    this.#effects = undefined
    if (this.#runners.length === 0 && !this.state.watch && !this.state.writes) this.#holder.rest(this)
    this.watcher?.flush()
  }
}
