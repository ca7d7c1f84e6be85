// One process of the soak. It runs the rounds that it is sent.
import fc from 'fast-check'
import { scenarios, settings } from './fleet/arbitraries.js'
import { type Coverage, noCoverage } from './fleet/coverage.js'
import { explore } from './fleet/explore.js'
import { noTally, type Tally } from './fleet/judge.js'
import { LawViolation } from './violation.js'

/** The first `runs` histories of a seed, except for the first `skips`. */
export interface Round {
  readonly seed: number
  readonly runs: number
  readonly skips: number
  /** With it, a failure is one line. Without it, the round ends at a failure, which is shrunk and shown in full. */
  readonly keepGoing: boolean
}

export interface Outcome {
  readonly coverage: Coverage
  readonly tally: Tally
  readonly failures: readonly string[]
  readonly cpuMs: number
}

async function run({ seed, runs, skips, keepGoing }: Round): Promise<Outcome> {
  const before = process.cpuUsage()
  const counts = { coverage: noCoverage(), tally: noTally() }
  const failures: string[] = []
  for (const [index, scenario] of fc.sample(scenarios(settings), { seed, numRuns: runs }).entries()) {
    if (index < skips) continue
    try {
      await explore(
        fc.constant(scenario),
        { seed, runs: 1 },
        { ...counts, shrinks: keepGoing ? 'nothing' : 'everything' },
      )
    } catch (error) {
      const text =
        error instanceof LawViolation
          ? error.message.replace(/\n\nReplay it .*$/, '')
          : String((error as Error).stack)
      failures.push(`--seed ${seed} --only ${index + 1}  ${keepGoing ? text.split('\n')[0] : text}`)
      if (!keepGoing) break
    }
  }
  const { user, system } = process.cpuUsage(before)
  return { ...counts, failures, cpuMs: (user + system) / 1000 }
}

process.on('message', (round: Round) => void run(round).then((outcome) => process.send?.(outcome)))
