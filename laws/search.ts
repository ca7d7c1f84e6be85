import fc from 'fast-check'
import { CacheError } from '../src/index.js'
import { type LawName, LawViolation } from './violation.js'

export interface SearchOptions {
  /** How many generated cases to try. */
  readonly runs?: number | undefined
  /** Decides the cases. Default: a new one each time, which a failure reports. */
  readonly seed?: number | undefined
}

/** How one case broke a law. `explain` is called only for the smallest case. */
export interface Failure {
  readonly law: LawName
  explain(): string
}

export interface Plan {
  readonly runs: number
  readonly seed: number
}

/** Checks the options of a check, which may have `others` besides `runs` and `seed`. */
export function planOf(options: SearchOptions, defaultRuns: number, others: readonly string[]): Plan {
  const { runs = defaultRuns, seed = Math.floor(Math.random() * 2 ** 31) } = options
  const known = ['runs', 'seed', ...others]
  const unknown = Object.keys(options).find((name) => !known.includes(name))
  if (unknown)
    throw new CacheError(
      'InvalidOption',
      `"${unknown}" is not an option. The options are ${known.join(', ')}.`,
    )
  if (!Number.isInteger(runs) || runs < 1)
    throw new CacheError('InvalidOption', 'runs must be a positive integer.')
  if (!Number.isInteger(seed)) throw new CacheError('InvalidOption', 'seed must be an integer.')
  return { runs, seed }
}

interface Strategy<A> {
  /** How much of the plan's runs to use. Default: all. */
  readonly share?: number
  /** Gives the simpler cases, for those that fast-check would shrink badly. */
  readonly simpler?: (example: A) => readonly A[]
}

/**
 * Tries generated cases until one fails, shrinks it to the smallest that breaks the same law, and rejects with
 * that. An exception from `attempt` is no verdict on a law, so it is passed on as it is.
 */
export async function search<A>(
  cases: fc.Arbitrary<A>,
  attempt: (example: A) => Promise<Failure | undefined>,
  { runs, seed }: Plan,
  { share = 1, simpler }: Strategy<A> = {},
): Promise<void> {
  let smallest: Failure | undefined
  let thrown: { readonly error: unknown } | undefined
  const holds = async (example: A): Promise<boolean> => {
    if (thrown) return true
    try {
      const failure = await attempt(example)
      if (!failure || (smallest && failure.law !== smallest.law)) return true
      smallest = failure
    } catch (error) {
      if (smallest) return true
      thrown = { error }
    }
    return false
  }
  const numRuns = Math.ceil(runs * share)
  const { counterexample } = await fc.check(fc.asyncProperty(cases, holds), {
    seed,
    numRuns,
    endOnFailure: !!simpler,
  })
  if (thrown) throw thrown.error
  if (simpler && counterexample) await descend(counterexample[0], simpler, holds)
  if (!smallest) return
  const replay = `Replay it with { seed: ${seed}, runs: ${runs} }.`
  throw new LawViolation(smallest.law, `${smallest.explain()}\n\n${replay}`, seed)
}

/** Moves to any simpler case that still fails, until none does. */
async function descend<A>(
  start: A,
  simpler: (example: A) => readonly A[],
  holds: (example: A) => Promise<boolean>,
): Promise<void> {
  let candidates = simpler(start)
  // The moves before a successful one have just been tried, so they come last in the next round.
  for (let index = 0, untried = candidates.length; untried > 0;) {
    const candidate = candidates[(index %= candidates.length)]!
    if (await holds(candidate)) {
      index++
      untried--
    } else untried = (candidates = simpler(candidate)).length
  }
}
