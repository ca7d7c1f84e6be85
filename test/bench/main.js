import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { CELLS, SOAK } from './cells.js'
import { positive, readResults, runCommand, UsageError } from './command.js'
import { describeEnvironment } from './environment.js'
import { hottestFunctions } from './profile.js'
import { compare } from './report/compare.js'
import { failuresOf } from './report/judge.js'
import { objectionTo, publish } from './report/publish.js'
import { describeCell, summarize } from './report/terminal.js'
import { PEERS, ROSTER } from './roster.js'
import { contendersOf, runCell } from './run.js'

const USAGE = `npm run bench -- [cell or group ...] [options]

A cell's name may hold *, as in 'redis-hit*' or '*/cluster'. With none, every cell runs.

  --list           Show the cells and groups.
  --only A,B       Run only these contenders: peers, ${Object.keys(ROSTER).join(', ')}.
  --rounds N       The number of rounds that count.
  --ms N           The length of a round, unless it is a fixed amount of work. It also caps the warm-up, at twice that.
  --stock          Set the peers up as their READMEs first show, and not for speed. By default it runs the main cells.
  --profile        Take a CPU profile of one cell's timed part, for Freshet or the contender in --only.
  --soak           Run the five-minute soak and nothing else.
  --out FILE       Where the results go. Default: .cache/bench/latest.json, or soak.json.
  --compare A B    Run nothing, and show the cells of two result files side by side, the older first.
  --publish FILE   Run nothing, and write docs/benchmarks.* from a full run, a stock run or a soak.`

const OPTIONS = Object.fromEntries([
  ...['list', 'stock', 'profile', 'soak', 'compare'].map((name) => [name, { type: 'boolean' }]),
  ...['only', 'rounds', 'ms', 'out', 'publish'].map((name) => [name, { type: 'string' }]),
])

const STOCK_CELLS = ['headline', 'get-many/redis', 'get-many/cold']

function selectCells(patterns) {
  const matches = (pattern, { id, group }) =>
    pattern === group || new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`).test(id)
  for (const pattern of patterns)
    if (!CELLS.some((cell) => matches(pattern, cell))) throw new UsageError(`No cell matches ${pattern}.`)
  return CELLS.filter((cell) => patterns.length === 0 || patterns.some((pattern) => matches(pattern, cell)))
}

function selectContenders(list) {
  const names = list?.split(',').flatMap((name) => (name === 'peers' ? PEERS : name)) ?? Object.keys(ROSTER)
  for (const name of names) if (!(name in ROSTER)) throw new UsageError(`No contender is called ${name}.`)
  return names
}

const readRun = (file) => readResults(file, 'cells')

async function bench(patterns, options) {
  const cells = options.soak
    ? [SOAK]
    : selectCells(options.stock && patterns.length === 0 ? STOCK_CELLS : patterns)
  const wanted = selectContenders(options.only ?? (options.profile && 'freshet'))
  if (options.profile && cells.length * wanted.length > 1)
    throw new UsageError('--profile takes one cell and one contender.')
  const overrides = {
    ...(options.profile && { rounds: 1, roundMs: 4000 }),
    ...(options.rounds !== undefined && { rounds: positive('rounds', options.rounds) }),
    ...(options.ms !== undefined && { roundMs: positive('ms', options.ms) }),
  }
  const out = resolve(options.out ?? `.cache/bench/${options.soak ? 'soak' : 'latest'}.json`)
  const profile = options.profile && resolve(dirname(out), `${cells[0].id.replaceAll('/', '-')}.cpuprofile`)
  await mkdir(dirname(out), { recursive: true })

  const { stock = false, soak = false } = options
  const run = {
    command: `npm run bench${soak ? ' -- --soak' : stock ? ' -- --stock' : ''}`,
    stock,
    complete: patterns.length === 0 && options.only === undefined && Object.keys(overrides).length === 0,
    date: new Date().toISOString().slice(0, 10),
    ...(await describeEnvironment()),
    cells: [],
  }
  for (const cell of cells) {
    const names = contendersOf(cell).filter((name) => wanted.includes(name))
    if (names.length === 0) continue
    const began = performance.now()
    const warmUpMs = Math.min(cell.warmUpMs, 2 * (overrides.roundMs ?? Infinity))
    const results = await runCell({ ...cell, ...overrides, warmUpMs }, names, { stock, profile })
    const { id, title, group, tier, metric, extras = [], targets } = cell
    const seconds = Math.round((performance.now() - began) / 100) / 10
    run.cells.push({ id, title, group, tier, metric, extras, targets, seconds, results })
    console.log(describeCell(run.cells.at(-1)))
  }
  run.seconds = Math.round(performance.now() / 1000)
  await writeFile(out, JSON.stringify(run))
  console.log(`${summarize(run)}\nResults: ${out}`)

  if (run.cells.flatMap(failuresOf).length > 0) process.exitCode = 1
  else if (profile) {
    const lines = hottestFunctions(JSON.parse(await readFile(profile, 'utf8')))
    console.log(`Profile: ${profile}\n\n${lines.join('\n')}`)
  }
}

await runCommand(USAGE, OPTIONS, async (positionals, values) => {
  if (values.list)
    for (const { group, id, title } of CELLS) console.log(group.padEnd(15) + id.padEnd(26) + title)
  else if (values.compare) {
    if (positionals.length !== 2) throw new UsageError('--compare takes two result files, the older first.')
    console.log(compare(await readRun(positionals[0]), await readRun(positionals[1])))
  } else if (values.publish) {
    const run = await readRun(values.publish)
    const objection = objectionTo(run)
    if (objection) throw new UsageError(objection)
    await publish(run)
  } else await bench(positionals, values)
})
