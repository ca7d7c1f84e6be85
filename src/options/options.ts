import { CacheError } from '../machine/errors.js'
import { describe, toMs } from './duration.js'

/** Any iterable but a string. */
export const isList = (given: unknown): given is Iterable<unknown> =>
  typeof given === 'object' && given !== null && Symbol.iterator in given

/** One options object. Each reader refuses a bad setting by name. */
export class Options {
  readonly #given: Record<string, unknown>
  readonly #owner: string

  constructor(given: unknown, owner: string, known: readonly string[]) {
    if (given !== undefined && (typeof given !== 'object' || given === null)) {
      throw new CacheError(
        'InvalidOption',
        `The options of ${owner} must be an object; they are ${describe(given)}.`,
      )
    }
    this.#given = (given ?? {}) as Record<string, unknown>
    this.#owner = owner
    for (const name in this.#given) {
      if (!known.includes(name)) throw this.refusal(name, `is unknown. The options are ${known.join(', ')}`)
    }
  }

  refusal(name: string, problem: string): CacheError {
    return new CacheError('InvalidOption', `Option \`${name}\` of ${this.#owner} ${problem}.`)
  }

  raw(name: string): unknown {
    return this.#given[name]
  }

  get<A>(name: string, expected: string, accepts: (setting: unknown) => boolean): A | undefined {
    const setting = this.#given[name]
    if (setting === undefined || accepts(setting)) return setting as A | undefined
    throw this.refusal(name, `must be ${expected}; it is ${describe(setting)}`)
  }

  callback<F>(name: string): F | undefined {
    return this.get(name, 'a function', (setting) => typeof setting === 'function')
  }

  flag(name: string): boolean {
    return this.get(name, 'true or false', (setting) => typeof setting === 'boolean') ?? false
  }

  count(name: string, least: number): number | undefined {
    const accepts = (n: unknown): boolean => n === Infinity || (Number.isInteger(n) && (n as number) >= least)
    return this.get(name, `a whole number, ${least} or more`, accepts)
  }

  /** Something with all of these methods. */
  instance<A>(name: string, expected: string, ...methods: string[]): A | undefined {
    const has = (setting: unknown, method: string): boolean => typeof Object(setting)[method] === 'function'
    return this.get(name, expected, (setting) => methods.every((method) => has(setting, method)))
  }

  /** Whole milliseconds, which may be `Infinity`. */
  duration(name: string): number | undefined {
    const setting = this.#given[name]
    return setting === undefined
      ? undefined
      : Math.floor(toMs(setting, `Option \`${name}\` of ${this.#owner}`))
  }

  finiteDuration(name: string, leastMs = 0): number | undefined {
    const ms = this.duration(name)
    if (ms === Infinity) throw this.refusal(name, 'must be finite')
    if (ms !== undefined && ms < leastMs) throw this.refusal(name, `must be at least ${leastMs} ms`)
    return ms
  }
}
