// What the audit of a command has found in this process. All of it is sent to the store, so it is bounded.
import { Comparer, type Place } from './compare.js'
import { ageOf } from './auditor.js'
import type { Verdict } from './check.js'
import { type Judgement, MOST_PLACES } from './judge.js'
import { shortened, textOfPath } from './paths.js'
import type { Difference, Tally } from './question.js'
import type { Sample } from './sample.js'

/** For each resource. */
const MOST_LISTED = { confirmed: 50, unconfirmed: 10 }

function describe({ path, parts }: Place, comparer: Comparer | undefined): Difference['places'][number] {
  if (!comparer) return { path: textOfPath(path, 'names') }
  const [stored, loaded] = [shortened(comparer.textOf(parts[0])), shortened(comparer.textOf(parts[1]))]
  return { path: textOfPath(path, 'data'), stored, loaded }
}

export class Tallies {
  readonly #byResource = new Map<string, Tally>()
  readonly #withValues: boolean

  constructor(withValues: boolean) {
    this.#withValues = withValues
  }

  get all(): Tally[] {
    return [...this.#byResource.values()]
  }

  of({ deps }: Sample): Tally {
    const resource = deps.settings.name
    const counts = { checked: 0, differing: 0, unrepaired: 0, unconfirmed: 0, replaced: 0, failed: 0 }
    const tally = this.#byResource.get(resource) ?? { resource, ...counts, unstable: [], differences: [] }
    this.#byResource.set(resource, tally)
    return tally
  }

  /** Gives the difference, if the verdict is one. */
  add(sample: Sample, verdict: Verdict, isRepeat: boolean): Difference | undefined {
    const tally = this.of(sample)
    if (verdict._tag === 'Skipped') {
      tally[verdict.reason]++
      return undefined
    }
    const { judgement } = verdict
    if (verdict._tag === 'Unconfirmed') {
      const isKnown = ({ path }: Place): boolean => tally.unstable.includes(textOfPath(path, 'pattern'))
      const isExplained = judgement.wrong.every(isKnown)
      if (!isExplained) tally.unconfirmed++
      else if (!isRepeat) tally.checked++
      return isExplained ? undefined : this.#list(sample, judgement, false)
    }
    if (!isRepeat) tally.checked++
    tally.unstable = [...new Set([...tally.unstable, ...judgement.unstable])].slice(0, MOST_PLACES)
    if (judgement.wrongCount === 0) return undefined
    tally.differing++
    return this.#list(sample, judgement, true)
  }

  #list(sample: Sample, { wrong, wrongCount }: Judgement, confirmed: boolean): Difference {
    const comparer = this.#withValues ? new Comparer(sample.deps.types) : undefined
    const places = wrong.map((place) => describe(place, comparer))
    const difference = {
      key: sample.id,
      ageMs: ageOf(sample),
      places,
      placeCount: wrongCount,
      confirmed,
      repaired: false,
    }
    const { differences } = this.of(sample)
    const listed = differences.filter((other) => other.confirmed === confirmed).length
    if (listed < MOST_LISTED[confirmed ? 'confirmed' : 'unconfirmed']) differences.push(difference)
    return difference
  }
}
