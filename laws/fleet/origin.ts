import type { Clock } from '../../src/index.js'
import type { Load, Recorder } from './history.js'
import { recipeOf } from './keys.js'
import type { Behaviour } from './scenario.js'
import { inspect, isTampered, tagOf, tamper, type Thing, thing } from './things.js'

/** The loader's own error. Readers must get this very object. */
export class OriginError extends Error {
  readonly id: `error-${string}`

  constructor(id: string) {
    super('The origin failed.')
    this.id = `error-${id}`
  }
}

class Unstorable {
  readonly tag = 0
}

/** What a process needs of its surroundings, be they simulated or real. */
export interface Surroundings {
  readonly process: number
  readonly recorder: Recorder
  readonly clock: Clock
  /** What the origin does with the next call. */
  behaviour(): Behaviour
  /** Keeps the event loop busy. */
  block(durationMs: number): void
}

export interface Request extends Pick<Load, 'context' | 'transaction' | 'broughtBy'> {
  readonly keys: readonly number[]
  readonly signal: AbortSignal
  readonly previous: (key: number) => unknown
}

/** Between the nested reads of a whole's loader. */
const LONGEST_PAUSE_MS = 700

type Result = Thing | undefined | OriginError

/** The origin as one process reaches it. It reads its data when a load begins, which is the worst case. */
export class Origin {
  readonly #around: Surroundings
  readonly #made: Thing[] = []
  readonly #running = new Set<Load>()
  #turn = 0

  constructor(around: Surroundings) {
    this.#around = around
  }

  /** A value for a load or a `set`. The origin keeps it, to see later whether it was left alone. */
  make(source: Parameters<typeof thing>[0]): Thing {
    const made = thing(source)
    this.#made.push(made)
    return made
  }

  nextTag(key: number): number {
    return tagOf(key, this.#turn++)
  }

  /** Changes the values made so far, as their owner may. It gives whether they were all still as they were made. */
  reclaim(): boolean {
    return this.#made.splice(0).every((made) => !isTampered(made) && !Object.isFrozen(made) && tamper(made))
  }

  /** A batch has one signal, so only the cache's events tell that it gave up one key of it, after `durationMs`. */
  givenUp(key: number, durationMs: number): void {
    const startedAt = this.#around.recorder.now() - durationMs
    for (const load of this.#running)
      if (load.key === key && Math.abs(load.start - startedAt) < 0.5) return this.#abort(load)
  }

  #abort(load: Load): void {
    const { recorder } = this.#around
    if (this.#running.delete(load)) recorder.update(load, { abortedAt: recorder.now() })
  }

  #begin({ keys, signal, previous, ...about }: Request): Load[] {
    const { process, recorder } = this.#around
    const call = `${process}.${this.#turn}`
    const loads = keys.map((key) => {
      const before = previous(key)
      const seen = before === undefined ? undefined : inspect(before, key)
      return recorder.begin({
        _tag: 'Load',
        process,
        key,
        call,
        tag: this.nextTag(key),
        previous: seen,
        ...about,
      })
    })
    const aborted = (): void => loads.forEach((load) => this.#abort(load))
    for (const load of loads) this.#running.add(load)
    if (signal.aborted) aborted()
    signal.addEventListener('abort', aborted)
    return loads
  }

  #end(load: Load, result: NonNullable<Load['result']>): void {
    this.#running.delete(load)
    this.#around.recorder.end(load, { result })
  }

  /** Loads a whole. `read` makes a nested read, and says whether that gave values. */
  async assemble(
    request: Request,
    read: (keys: readonly number[], load: Load) => Promise<boolean>,
  ): Promise<Thing> {
    const [load] = this.#begin(request) as [Load]
    const [first, last] = recipeOf(load.key)
    const pauseMs = Math.min(this.#around.behaviour().durationMs, LONGEST_PAUSE_MS)
    const pause = () =>
      new Promise<boolean>((resume) =>
        this.#around.clock.timer(() => resume(!request.signal.aborted), pauseMs),
      )
    if ((await read(first, load)) && (await pause()) && (await read([last], load))) {
      this.#end(load, 'value')
      return this.make(load)
    }
    const error = new OriginError(load.id)
    this.#end(load, error.id)
    throw error
  }

  /** Loads things. The results are in the order of the keys. */
  load(request: Request): Promise<Result[]> {
    const { clock } = this.#around
    const { durationMs, manner, results } = this.#around.behaviour()
    const loads = this.#begin(request)
    if (manner === 'throws') {
      const error = new OriginError(loads[0]!.call)
      for (const load of loads) this.#end(load, error.id)
      throw error
    }
    const finish = (load: Load, index: number): Result => {
      const result = results[index % results.length] ?? 'value'
      const error = result === 'error' ? new OriginError(load.id) : undefined
      this.#end(load, error?.id ?? (result as 'value' | 'missing' | 'invalid'))
      if (result === 'invalid') return new Unstorable() as unknown as Thing
      return result === 'value' ? this.make(load) : error
    }
    if (manner === 'blocks') this.#around.block(durationMs)
    return new Promise((resolve) => {
      if (manner !== 'hangs')
        clock.timer(() => resolve(loads.map(finish)), manner === 'blocks' ? 0 : durationMs)
    })
  }
}
