// `npm run laws:soak`: fleet histories from fresh seeds, until a budget is spent or a law is broken.
import { parseArgs } from 'node:util'
import { toMs } from '../src/options/duration.js'
import { scenarios, settings } from './fleet/arbitraries.js'
import { noCoverage } from './fleet/coverage.js'
import { explore } from './fleet/explore.js'
import { checkNestedLaws, NESTED_EVERY, noNestedCoverage } from './nested/check.js'
import { planOf } from './search.js'

const USAGE = `Usage: npm run laws:soak -- [--for 10m] [--histories 100000] [--seed 1]

  --for        Stop after this long. Default: 1m, unless --histories is given.
  --histories  Stop after this many.
  --seed       The seed of the first round; each later round takes the next. Default: a random one.`
const HISTORIES_PER_ROUND = 500

async function soak(): Promise<void> {
  const text = { type: 'string' } as const
  const { values } = parseArgs({
    options: { for: text, histories: text, seed: text, help: { type: 'boolean' } },
  })
  if (values.help) return console.log(USAGE)
  const budgetMs = toMs(values.for ?? (values.histories ? Infinity : '1m'), '--for')
  const numberOf = (given: string | undefined): number | undefined =>
    given === undefined ? undefined : Number(given)
  const plan = planOf(
    { runs: numberOf(values.histories), seed: numberOf(values.seed) },
    Number.MAX_SAFE_INTEGER,
    [],
  )
  const coverage = noCoverage()
  const nested = noNestedCoverage()
  const start = performance.now()
  for (let seed = plan.seed; coverage.histories < plan.runs && performance.now() - start < budgetMs; seed++) {
    const runs = Math.min(HISTORIES_PER_ROUND, plan.runs - coverage.histories)
    await explore(scenarios(settings), { seed, runs }, { coverage })
    await checkNestedLaws({ seed, runs: Math.ceil(runs / NESTED_EVERY) }, { coverage: nested })
    if (process.stderr.isTTY) process.stderr.write(`${coverage.histories} histories\r`)
  }
  const seconds = Math.round((performance.now() - start) / 1000)
  console.log(`No law was broken in ${seconds} s, from seed ${plan.seed}.\n`)
  printCounts(coverage)
  console.log('\nWith nested loaders, transactions and a replica:\n')
  printCounts(nested)
}

function printCounts(coverage: Readonly<Record<string, number>>): void {
  for (const [name, count] of Object.entries(coverage))
    console.log(
      `${count.toLocaleString('en').padStart(12)}  ${name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)}`,
    )
}

await soak().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error)
  process.exitCode = 1
})
