import { describe } from '../../options/duration.js'
import { CacheError } from '../../machine/errors.js'
import type { LoadWrapper } from '../api/cache.js'
import type { Telemetry } from '../runtime/telemetry.js'

/** The functions that were given to `wrapLoads`. */
export class LoadWrappers {
  readonly #telemetry: Telemetry
  #wrappers: readonly LoadWrapper[] = []

  constructor(telemetry: Telemetry) {
    this.#telemetry = telemetry
  }

  get isEmpty(): boolean {
    return this.#wrappers.length === 0
  }

  /** Returns a function that removes it. */
  add(wrapper: LoadWrapper): () => void {
    if (typeof wrapper !== 'function') throw new CacheError('InvalidOption', '`wrapLoads` takes a function.')
    this.#wrappers = [...this.#wrappers, wrapper]
    return () => void (this.#wrappers = this.#wrappers.filter((other) => other !== wrapper))
  }

  /** Runs `load` inside the wrappers. Once it has been called, its outcome counts, whatever they do afterwards. */
  async around(about: Parameters<LoadWrapper>[0], load: () => Promise<unknown>): Promise<unknown> {
    let outcome: Promise<unknown> | undefined
    let wrapped = (): Promise<unknown> => {
      outcome = load()
      outcome.catch(() => {})
      return outcome
    }
    for (const wrapper of this.#wrappers) {
      const inner = wrapped
      wrapped = async () => wrapper(about, inner)
    }
    try {
      await wrapped()
    } catch (error) {
      if (!outcome) throw error
      await outcome
      const what = error instanceof Error ? String(error) : describe(error)
      this.#telemetry.warn(
        `A function that was given to \`wrapLoads\` threw after a good load: ${what}`,
        'wrapLoads',
      )
    }
    if (!outcome)
      throw new CacheError('InvalidOption', 'A function that was given to `wrapLoads` did not call `load`.')
    return outcome
  }
}
