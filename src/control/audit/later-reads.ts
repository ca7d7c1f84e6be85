// A loader from the call site may only be called while its read is open. So a second load waits for another read of the key.
import type { ReadDeps } from '../../cache/read/read.js'
import { type Handle, handleOf } from '../../cache/local/handle.js'
import type { Loaded, Sample } from './sample.js'

const MOST_WAITERS = 100
/** A waiter holds two values and the first reader's request. */
const PATIENCE_MS = 600_000

export interface Waiter {
  readonly sample: Sample
  /** How many reads it lets pass first. */
  passes: number
  /** How many loads it wants of the read. */
  readonly count: number
  end(loads: readonly Promise<Loaded>[]): void
}

export class LaterReads {
  /** The oldest first. */
  readonly #all = new Set<Waiter>()
  readonly #byHandle = new Map<Handle, readonly Waiter[]>()

  get isEmpty(): boolean {
    return this.#all.size === 0
  }

  find({ keys }: ReadDeps, handle: Handle): Waiter | undefined {
    return this.#byHandle.get(handle)?.find(({ sample }) => sample.deps.keys === keys)
  }

  wait(sample: Sample, passes: number, count: number): Promise<readonly Promise<Loaded>[]> {
    const handle = handleOf(sample.id)
    const others = (): readonly Waiter[] => this.#byHandle.get(handle) ?? []
    return new Promise((resolve) => {
      const waiter: Waiter = {
        sample,
        passes,
        count,
        end: (loads) => {
          const rest = others().filter((other) => other !== waiter)
          if (rest.length > 0) this.#byHandle.set(handle, rest)
          else this.#byHandle.delete(handle)
          this.#all.delete(waiter)
          cancelTimer()
          resolve(loads)
        },
      }
      const cancelTimer = sample.deps.runtime.clock.timer(() => waiter.end([]), PATIENCE_MS, true)
      this.#byHandle.set(handle, [...others(), waiter])
      if (this.#all.add(waiter).size > MOST_WAITERS) this.#all.values().next().value?.end([])
    })
  }

  giveUp(): void {
    for (const waiter of this.#all) waiter.end([])
  }
}
