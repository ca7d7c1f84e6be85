// Adds up what the processes have found.
import type { Difference, Progress, Tally } from '../../control/audit/question.js'

const COUNTS = ['checked', 'differing', 'unrepaired', 'unconfirmed', 'replaced', 'failed'] as const

export interface Findings {
  readonly processes: number
  /** Processes that answered, and could not audit, or that stopped answering. */
  readonly unable: number
  readonly lost: number
  /** Checks that were not over. */
  readonly unfinished: number
  /** The resources whose `audit` is `false`, and all that are defined. */
  readonly refusing: readonly string[]
  readonly defined: readonly string[]
  readonly resources: readonly Tally[]
}

/** A process's latest answer. */
export interface Run {
  readonly process: string
  readonly round: number
  readonly progress: Progress
}

export const totalOf = ({ resources }: Findings, count: (typeof COUNTS)[number]): number =>
  resources.reduce((sum, tally) => sum + tally[count], 0)

/** One for each key, since several processes may find it. One that is confirmed says more, and comes first. */
function distinct(differences: readonly Difference[]): Difference[] {
  const byKey = new Map<string, Difference>()
  for (const each of differences.toSorted((a, b) => Number(b.confirmed) - Number(a.confirmed))) {
    const known = byKey.get(each.key) ?? each
    const isNew = ({ path }: { path: string }): boolean => !known.places.some((place) => place.path === path)
    const added = each.confirmed === known.confirmed ? each.places.filter(isNew) : []
    const places = [...known.places, ...added]
    const placeCount = Math.max(known.placeCount, places.length)
    byKey.set(each.key, { ...known, places, placeCount, repaired: known.repaired || each.repaired })
  }
  return [...byKey.values()]
}

function sumOf(resource: string, tallies: readonly Tally[]): Tally {
  const [checked, differing, unrepaired, unconfirmed, replaced, failed] = COUNTS.map((count) =>
    tallies.reduce((sum, tally) => sum + tally[count], 0),
  ) as [number, number, number, number, number, number]
  const listed = tallies.flatMap(({ differences }) => differences)
  const differences = distinct(listed)
  const repeats = (confirmed: boolean): number =>
    listed.filter((each) => each.confirmed === confirmed).length -
    differences.filter((each) => each.confirmed === confirmed).length
  return {
    resource,
    checked,
    differing: differing - repeats(true),
    unrepaired,
    unconfirmed: unconfirmed - repeats(false),
    replaced,
    failed,
    unstable: [...new Set(tallies.flatMap(({ unstable }) => unstable))],
    differences,
  }
}

/** `live` are the runs that still answer. */
export function findingsOf(
  runs: readonly Run[],
  live: readonly Run[],
  unable: ReadonlySet<string>,
): Findings {
  const countOf = (some: readonly Run[]): number => new Set(some.map(({ process }) => process)).size
  const namesOf = (some: readonly { readonly name: string }[]): string[] =>
    [...new Set(some.map(({ name }) => name))].sort()
  const tallies = runs.flatMap(({ progress }) => progress.tallies)
  const defined = runs.flatMap(({ progress }) => progress.defined)
  return {
    processes: countOf(runs),
    unable: unable.size,
    lost: countOf(runs) - countOf(live),
    unfinished: runs.reduce((sum, { progress }) => sum + progress.pending, 0),
    refusing: namesOf(defined.filter(({ refuses }) => refuses)),
    defined: namesOf(defined),
    resources: [...new Set(tallies.map(({ resource }) => resource))].sort().map((name) =>
      sumOf(
        name,
        tallies.filter(({ resource }) => resource === name),
      ),
    ),
  }
}
