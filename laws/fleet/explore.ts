import type fc from 'fast-check'
import { type Plan, search } from '../search.js'
import type { FleetLaw } from '../violation.js'
import { addCoverage, type Coverage, noCoverage } from './coverage.js'
import { Evidence } from './evidence.js'
import { judge, type Tally } from './judge.js'
import type { Scenario } from './scenario.js'
import { simpler } from './shrink.js'
import { type Parts, simulate } from './simulate.js'
import { timeline } from './timeline.js'

export interface Exploration extends Parts {
  /** Default: every law. */
  readonly laws?: readonly FleetLaw[] | undefined
  /** What a failure may be simplified in. Default: everything. */
  readonly shrinks?: 'everything' | 'allButSettings' | 'nothing' | undefined
  /** Both are added to. */
  readonly coverage?: Coverage | undefined
  readonly tally?: Tally | undefined
}

/** Simulates generated scenarios and judges their histories. Rejects with the smallest that breaks a law. */
export async function explore(
  scenarios: fc.Arbitrary<Scenario>,
  plan: Plan,
  { laws, shrinks, coverage = noCoverage(), tally, ...parts }: Exploration = {},
): Promise<Coverage> {
  await search(
    scenarios,
    async (scenario) => {
      const history = await simulate(scenario, parts)
      const evidence = new Evidence(history)
      const verdict = judge(evidence, laws, tally)
      if (!verdict) addCoverage(coverage, evidence)
      return verdict && { law: verdict.law, explain: () => timeline(history, verdict) }
    },
    plan,
    { simpler: (scenario) => (shrinks === 'nothing' ? [] : simpler(scenario, shrinks === 'allButSettings')) },
  )
  return coverage
}
