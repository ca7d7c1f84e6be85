// What each primary of a history knew, and what each failover lost.
import type { Fact, Fault, StoreStep } from './history.js'

type Lineage = readonly (StoreStep | Fault)[]

export interface Loss {
  readonly failover: Fault
  /** What the old primary did and the new one lacks. */
  readonly steps: readonly StoreStep[]
}

/** For each primary in turn, what it got from the one before it, and then what happened to it. */
export function lineagesOf(facts: readonly Fact[]): Lineage[] {
  const lineages: (StoreStep | Fault)[][] = [[]]
  for (const fact of facts) {
    if (fact._tag === 'StoreStep') lineages[fact.primary ?? 0]!.push(fact)
    if (fact._tag !== 'Fault') continue
    const { since } = fact
    const latest = lineages.at(-1)!
    if (since === undefined) latest.push(fact)
    // The simulator never loses a flush.
    else
      lineages.push(
        latest.filter((old) => old.start < since || (old._tag === 'Fault' && old.kind === 'flush')),
      )
  }
  return lineages
}

export const lossesOf = (lineages: readonly Lineage[], faults: readonly Fault[]): Loss[] =>
  faults
    .filter(({ kind }) => kind === 'failover')
    .map((failover, index) => {
      const kept = new Set(lineages[index + 1])
      const steps = lineages[index]!.filter(
        (fact): fact is StoreStep => fact._tag === 'StoreStep' && !kept.has(fact),
      )
      return { failover, steps }
    })
