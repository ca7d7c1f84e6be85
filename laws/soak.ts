// `npm run laws:soak`: fleet histories from fresh seeds, until a budget is spent or a law is broken.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { toMs } from '../src/options/duration.js'
import { noCoverage } from './fleet/coverage.js'
import { fleetLaws, judgedShare, noTally } from './fleet/judge.js'
import { planOf } from './search.js'
import type { Outcome, Round } from './soak-worker.js'

const USAGE = `Usage: npm run laws:soak -- [--for 10m] [--histories 100000] [--seed 1] [--jobs 2] [--keep-going]

  --for         Stop after this long. Default: 1m, unless --histories is given.
  --histories   Stop after this many.
  --seed        The seed of the first round; each later round takes the next. Default: a random one.
  --jobs        How many processes run rounds. Default: 1.
  --keep-going  Go on after a failure, and list every history that breaks a law.
  --only        Run only this history of the first round, counted from 1.`
const HISTORIES_PER_ROUND = 500
/** Nearly all that a history allocates dies with it, and other cores are for other workers. */
const WORKER_FLAGS = ['--min-semi-space-size=64', '--max-semi-space-size=64', '--single-threaded-gc']

const numberOf = (given: string | undefined): number | undefined =>
  given === undefined ? undefined : Number(given)

function positive(given: string | undefined, option: string): number | undefined {
  const number = numberOf(given)
  if (number === undefined || (Number.isInteger(number) && number > 0)) return number
  throw new Error(`${option} must be a positive integer.`)
}

/** Runs rounds in a process of its own, for as long as `next` gives one. */
async function work(next: () => Round | undefined, done: (outcome: Outcome) => void): Promise<void> {
  const worker = fork(new URL('soak-worker.js', import.meta.url), { execArgv: WORKER_FLAGS })
  const exited = once(worker, 'exit').then(([code]) =>
    Promise.reject(new Error(`A worker exited with ${code}.`)),
  )
  try {
    for (let round; (round = next());) {
      worker.send(round)
      const [outcome] = await Promise.race([once(worker, 'message'), exited])
      done(outcome as Outcome)
    }
  } finally {
    exited.catch(() => {})
    worker.kill()
  }
}

async function soak(): Promise<void> {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const
  const { values } = parseArgs({
    options: {
      for: text,
      histories: text,
      seed: text,
      jobs: text,
      only: text,
      'keep-going': flag,
      help: flag,
    },
  })
  if (values.help) return console.log(USAGE)
  const budgetMs = toMs(values.for ?? (values.histories ? Infinity : '1m'), '--for')
  const only = positive(values.only, '--only')
  const plan = planOf(
    { runs: only ?? numberOf(values.histories), seed: numberOf(values.seed) },
    Number.MAX_SAFE_INTEGER,
    [],
  )
  const keepGoing = values['keep-going'] ?? false
  const total = { coverage: noCoverage(), tally: noTally(), failures: [] as string[], cpuMs: 0 }
  const start = performance.now()
  let [seed, started] = [plan.seed, 0]

  const next = (): Round | undefined => {
    const stopped = (total.failures.length > 0 && !keepGoing) || performance.now() - start >= budgetMs
    if (stopped || started >= plan.runs) return undefined
    const runs = only ?? Math.min(HISTORIES_PER_ROUND, plan.runs - started)
    started += runs
    return { seed: seed++, runs, skips: only ? only - 1 : 0, keepGoing }
  }
  const done = ({ coverage, tally, failures, cpuMs }: Outcome): void => {
    for (const name of Object.keys(coverage) as (keyof typeof coverage)[])
      total.coverage[name] += coverage[name]
    for (const law of fleetLaws)
      for (const count of ['judged', 'excused'] as const) total.tally[law][count] += tally[law][count]
    total.cpuMs += cpuMs
    total.failures.push(...failures)
    for (const failure of failures) console.error(failure)
    if (process.stderr.isTTY) process.stderr.write(`${total.coverage.histories} histories\r`)
  }
  await Promise.all(Array.from({ length: positive(values.jobs, '--jobs') ?? 1 }, () => work(next, done)))

  const { coverage, tally, failures, cpuMs } = total
  if (failures.length > 0) process.exitCode = 1
  if (failures.length > 0 && !keepGoing) return
  const verdict = failures.length > 0 ? `${failures.length} histories broke a law` : 'No law was broken'
  const seconds = Math.round((performance.now() - start) / 1000)
  const eachMs = (cpuMs / (coverage.histories + failures.length)).toFixed(1)
  console.log(`${verdict} in ${seconds} s, from seed ${plan.seed}. A history took ${eachMs} ms of CPU.\n`)
  const column = (count: number | string): string => count.toLocaleString('en').padStart(12)
  for (const [name, count] of Object.entries(coverage))
    console.log(`${column(count)}  ${name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)}`)
  console.log(`\n${['judged', 'excused', 'share'].map(column).join('')}  law`)
  for (const [law, cases] of Object.entries(tally))
    console.log(
      `${[cases.judged, cases.excused, `${(100 * judgedShare(cases)).toFixed(1)}%`].map(column).join('')}  ${law}`,
    )
}

await soak().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error)
  process.exitCode = 1
})
