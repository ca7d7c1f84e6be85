import type { Clock } from '../../src/index.js'
import type { Load, Recorder } from './history.js'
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

interface Request {
  readonly keys: readonly number[]
  readonly signal: AbortSignal
  readonly context: Load['context']
  readonly previous: (key: number) => unknown
}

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

  /** The results in the order of the keys. */
  load({ keys, signal, context, previous }: Request): Promise<Result[]> {
    const { process, recorder, clock } = this.#around
    const { durationMs, manner, results } = this.#around.behaviour()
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
        context,
      })
    })
    const aborted = (): void => loads.forEach((load) => this.#abort(load))
    if (manner !== 'throws') for (const load of loads) this.#running.add(load)
    if (signal.aborted) aborted()
    signal.addEventListener('abort', aborted)

    if (manner === 'throws') {
      const error = new OriginError(call)
      for (const load of loads) recorder.end(load, { result: error.id })
      throw error
    }
    const finish = (load: Load, index: number): Result => {
      this.#running.delete(load)
      const result = results[index % results.length] ?? 'value'
      const error = result === 'error' ? new OriginError(load.id) : undefined
      recorder.end(load, { result: error?.id ?? (result as 'value' | 'missing' | 'invalid') })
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
