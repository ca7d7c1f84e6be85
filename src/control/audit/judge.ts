// Tells a stored value that is wrong from a loader whose results always differ, place by place.
import type { Comparer, Place } from './compare.js'
import { textOfPath } from './paths.js'

export const MOST_PLACES = 10
/** An object that is used as a map can have any number of patterns. */
const MOST_PATTERNS = 1000

export interface Judgement {
  /** The first places at which the stored value is wrong, and how many there are. */
  readonly wrong: readonly Place[]
  readonly wrongCount: number
  /** The patterns of the paths that differ from load to load. */
  readonly unstable: readonly string[]
  /** Whether loads for other readers could show more. */
  readonly isOpen: boolean
}

/** `first` differed from `stored`, and that is still stored. `later` has one load, or two that one read made together. */
export interface Evidence {
  readonly stored: unknown
  readonly first: unknown
  readonly later: readonly unknown[]
  /** Whether all loads were for one reader. Otherwise they may differ because the key lacks something, such as a tenant. */
  readonly isOneReader: boolean
}

type Finding = 'wrong' | 'unstable' | 'right' | 'perhapsRight' | 'perhapsUnstable'

const withoutDigits = (text: string): string => text.replaceAll(/\d+/g, '0')

/** A time or a duration, in any form, changes only in its digits. */
const mayBeClock = (a: unknown, b: unknown, comparer: Comparer): boolean =>
  withoutDigits(comparer.textOf(a)) === withoutDigits(comparer.textOf(b))

function findingAt({ parts }: Place, isOneReader: boolean, comparer: Comparer): Finding {
  const [stored, first, later, twin] = parts
  if (comparer.agree(later, first)) return 'wrong'
  if (comparer.agree(later, stored)) return isOneReader ? 'right' : 'perhapsRight'
  if (isOneReader || mayBeClock(first, later, comparer)) return 'unstable'
  if (parts.length < 4) return 'perhapsUnstable'
  // It is neither a time nor random, so each reader has a value of its own.
  return comparer.agree(later, twin) ? 'wrong' : 'unstable'
}

export function judge({ stored, first, later, isOneReader }: Evidence, comparer: Comparer): Judgement {
  const wrong = new Map<string, { readonly places: Place[]; count: number }>()
  const unstable = new Set<string>()
  let isOpen = false
  for (const place of comparer.differences([stored, first, ...later])) {
    const finding = findingAt(place, isOneReader, comparer)
    const pattern = textOfPath(place.path, 'pattern')
    isOpen ||= finding === 'perhapsRight' || finding === 'perhapsUnstable'
    if (finding === 'unstable' || finding === 'perhapsUnstable') unstable.add(pattern)
    if (finding !== 'wrong' || (wrong.size >= MOST_PATTERNS && !wrong.has(pattern))) continue
    const group = wrong.get(pattern) ?? { places: [], count: 0 }
    if (group.count++ < MOST_PLACES) group.places.push(place)
    wrong.set(pattern, group)
  }
  // In a list whose order is random, some rows of two loads agree by chance.
  const groups = [...wrong].filter(([pattern]) => !unstable.has(pattern)).map(([, group]) => group)
  // Each pattern gets its turn, so that the rows of one list do not hide another field.
  const inTurns = Array.from({ length: MOST_PLACES }, (_, turn) =>
    groups.flatMap(({ places }) => places[turn] ?? []),
  )
  return {
    wrong: inTurns.flat().slice(0, MOST_PLACES),
    wrongCount: groups.reduce((sum, { count }) => sum + count, 0),
    unstable: [...unstable].slice(0, MOST_PLACES),
    isOpen,
  }
}
