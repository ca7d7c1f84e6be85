import { type Failure, type Plan, search } from '../search.js'
import type { NestedLaw } from '../violation.js'
import { PREDICATES } from './predicates.js'
import { scenarios } from './scenario.js'
import { type History, type Reading, type Replacements, simulate } from './simulate.js'

/** One history with nested loaders is run besides this many of the others. */
export const NESTED_EVERY = 4

export const noNestedCoverage = () => ({
  histories: 0,
  readsOfWholes: 0,
  emissions: 0,
  updates: 0,
  laggingUpdates: 0,
  readsInTransactions: 0,
  circles: 0,
  historiesCutOff: 0,
})
type Coverage = ReturnType<typeof noNestedCoverage>

function count(coverage: Coverage, { readings, updates, scenario, cutOff }: History): void {
  coverage.histories++
  coverage.historiesCutOff += Number(cutOff)
  coverage.updates += updates.length
  if (scenario.lagMs > 0) coverage.laggingUpdates += updates.length
  for (const { kind, name, transaction } of readings) {
    if (kind === 'circle') coverage.circles++
    else if (kind !== 'read') coverage.emissions++
    else if (transaction) coverage.readsInTransactions++
    else if (!name.startsWith('row')) coverage.readsOfWholes++
  }
}

const show = ({ kind, name, process, began, outcome }: Reading): string =>
  `${kind} of ${name} in p${process} at ${began.at} ms, with ${JSON.stringify(outcome) ?? 'no end'},`

function judge(history: History, laws: readonly NestedLaw[]): Failure | undefined {
  const { steps, ...settings } = history.scenario
  for (const law of laws)
    for (const reading of history.readings) {
      const problem = PREDICATES[law](reading, history)
      if (!problem) continue
      const lines = (): string[] =>
        [settings, ...steps, ...history.updates].map((each) => JSON.stringify(each))
      return { law, explain: () => `The ${show(reading)} ${problem}\n\n${lines().join('\n')}` }
    }
  return undefined
}

/** Runs generated histories with nested loaders, circles, transactions and a lagging replica. Rejects with a `LawViolation`. */
export async function checkNestedLaws(
  plan: Plan,
  {
    coverage = noNestedCoverage(),
    laws = Object.keys(PREDICATES) as NestedLaw[],
    share = 1,
    ...replacements
  }: Replacements & { coverage?: Coverage; laws?: readonly NestedLaw[]; share?: number } = {},
): Promise<Coverage> {
  await search(
    scenarios,
    async (scenario) => {
      const history = await simulate(scenario, replacements)
      count(coverage, history)
      return judge(history, laws)
    },
    plan,
    {
      share,
      simpler: (scenario) =>
        scenario.steps.map((_, index) => ({ ...scenario, steps: scenario.steps.toSpliced(index, 1) })),
    },
  )
  return coverage
}
