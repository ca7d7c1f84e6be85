import { UsageError, type Outcome } from '../outcome.js'
import type { Plan } from './host.js'
import { judge } from './judge.js'
import { measure } from './measure.js'
import { perform } from './perform.js'
import { describeReport, type Report, type Result } from './report.js'
import { scenarios, type Scenario } from './scenarios.js'
import { embeddedStage, redisStage, type Stage } from './stage.js'

export interface RehearseOptions {
  readonly redis: boolean
  /** Is told each step as it begins. */
  readonly progress: (step: string) => void
}

/** Runs a scenario, or `all`. It passes if Freshet keeps every law. */
export async function rehearse(name: string, { redis, progress }: RehearseOptions): Promise<Outcome> {
  const chosen = scenarios.filter((scenario) => name === 'all' || scenario.name === name)
  if (chosen.length === 0) {
    const names = scenarios.map((scenario) => scenario.name).join(', ')
    throw new UsageError(`There is no such scenario. Choose one of: ${names}, all.`)
  }

  const reports: Report[] = []
  let real: Stage | undefined
  try {
    for (const scenario of chosen) {
      const stage = redis || scenario.fault ? (real ??= await redisStage()) : embeddedStage()
      reports.push(await compare(stage, scenario, progress))
    }
  } finally {
    await real?.close()
  }
  return conclude(reports)
}

/** What the command prints, and whether it passes. */
export function conclude(reports: readonly Report[]): Outcome {
  const laws = reports.flatMap((report) => report.results).flatMap((result) => result.laws)
  return {
    ok: laws.every(({ broken }) => broken === null),
    data: { scenarios: reports },
    text: reports.map(describeReport).join('\n\n\n'),
  }
}

async function compare(stage: Stage, scenario: Scenario, progress: (step: string) => void): Promise<Report> {
  const { name, summary, loadMs, hostPools, jitters } = scenario
  const ways: Pick<Plan, 'strategy' | 'jitter'>[] = [
    { strategy: 'cache-aside', jitter: 0 },
    { strategy: 'lock-and-poll', jitter: 0 },
    ...jitters.map((jitter) => ({ strategy: 'freshet' as const, jitter })),
  ]
  const results: Result[] = []
  for (const way of ways) {
    const isFreshet = way.strategy === 'freshet'
    const contender = !isFreshet
      ? way.strategy
      : jitters.length > 1
        ? `Freshet, jitter ${way.jitter}`
        : 'Freshet'
    progress(`${name} ${results.length + 1}/${ways.length}: ${contender}`)
    const run = await perform(stage, scenario, way)
    results.push({ contender, ...measure(run), laws: isFreshet ? judge(run, scenario) : [] })
  }
  return { scenario: name, summary, store: stage.store, loadMs, hostPools, results }
}
