// `npm run bench:service`: a whole shop on PostgreSQL and Redis, served with each cache in turn.
import { execFileSync } from 'node:child_process'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { locatePostgres } from '../../postgres/locate.js'
import { startPostgres } from '../../postgres/server.js'
import { positive, readResults, runCommand, UsageError } from '../command.js'
import { describeEnvironment } from '../environment.js'
import { hottestFunctions } from '../profile.js'
import { emptyServers } from '../servers.js'
import { createDatabase } from './database.js'
import { startFleet, startRelay } from './fleet.js'
import { chartOf, describe, faultsOf, publish } from './report.js'
import { play } from './scenario.js'
import { CONTENDERS, POOL_SIZE, QUIET_FLEET, RUNS, SCENARIOS, SEED, STAMPEDE_FLEET } from './settings.js'

const STAMPEDES = Object.keys(SCENARIOS).filter((id) => id !== 'quiet')

const USAGE = `npm run bench:service -- [scenario ...] [options]

The scenarios are quiet and stampedes, which is ${STAMPEDES.join(', ')}. With none, all run.

  --only A,B    Run only these contenders: ${Object.keys(CONTENDERS).join(', ')}.
  --runs N      The runs of each contender. Default: ${RUNS}.
  --rate N      Requests a second.
  --profile     Take CPU profiles of the HTTP processes in one run of one scenario. Default: quiet, with Freshet.
  --out FILE    Where the results go, with the chart beside them. Default: .cache/bench/service.json.
  --from FILE   Run nothing, and take the results from this file.
  --publish     Write the results into docs. It needs quiet, all stampedes or both, and none of the first four options.`

const OPTIONS = Object.fromEntries([
  ...['profile', 'publish'].map((name) => [name, { type: 'boolean' }]),
  ...['only', 'runs', 'rate', 'out', 'from'].map((name) => [name, { type: 'string' }]),
])

const UNFIT = 'Only quiet, all stampedes or both can be published, and only with the default settings.'

/** The known names that were asked for, in their own order. */
function choose(kind, known, names = known) {
  for (const name of names) if (!known.includes(name)) throw new UsageError(`No ${kind} is called ${name}.`)
  return known.filter((name) => names.includes(name))
}

function planOf(names, { only, runs, rate, profile, out = '.cache/bench/service.json' }) {
  const asked = names.flatMap((name) => (name === 'stampedes' ? STAMPEDES : name))
  const scenarios = choose(
    'scenario',
    Object.keys(SCENARIOS),
    names.length > 0 ? asked : profile && ['quiet'],
  )
  const contenders = choose(
    'contender',
    Object.keys(CONTENDERS),
    only?.split(',') ?? (profile && ['freshet']),
  )
  if (profile && (scenarios.length * contenders.length > 1 || runs !== undefined))
    throw new UsageError('--profile takes one run of one scenario and one contender.')
  const stampedes = scenarios.filter((id) => STAMPEDES.includes(id))
  const overrides = rate === undefined ? {} : { rate: positive('rate', rate) }
  const fleets = [
    { settings: QUIET_FLEET, scenarios: scenarios.filter((id) => id === 'quiet'), contenders },
    {
      settings: STAMPEDE_FLEET,
      scenarios: stampedes,
      contenders: contenders.filter((id) => !CONTENDERS[id].follows),
    },
  ]
    .filter((fleet) => fleet.scenarios.length > 0 && fleet.contenders.length > 0)
    .map((fleet) => ({ ...fleet, settings: { ...fleet.settings, ...overrides } }))
  if (fleets.length === 0) throw new UsageError('These contenders run only in the quiet scenario.')
  const isDefault = [only, runs, rate, profile].every((option) => option === undefined)
  return {
    fleets,
    runs: profile ? 1 : positive('runs', runs ?? RUNS),
    profiles: profile,
    out: resolve(out),
    complete: isDefault && [0, STAMPEDES.length].includes(stampedes.length),
  }
}

async function saveProfiles(profiles, out) {
  const files = profiles.map((_, n) => join(dirname(out), `service-${n + 1}.cpuprofile`))
  await Promise.all(files.map((file, n) => writeFile(file, JSON.stringify(profiles[n]))))
  const nodes = profiles
    .flatMap(({ nodes }) => nodes)
    .filter(({ callFrame }) => callFrame.functionName !== '(idle)')
  console.log(
    `Profiles:\n${files.join('\n')}\n\nAll of them, without idle time:\n${hottestFunctions({ nodes }).join('\n')}\n`,
  )
}

/** One contender's new processes play the scenarios one after another. */
async function runFleet({ postgres, relay, redis }, { settings, scenarios }, contender, options) {
  const { module, follows, name } = CONTENDERS[contender]
  const database = await createDatabase(postgres, settings, follows)
  const { url: databaseUrl, slot } = database
  const fleet = await startFleet({ ...settings, module, follows, redisPort: relay.port, databaseUrl, slot })
  const shop = { settings, fleet, database, redis, admin: redis.admin }
  const played = []
  for (const id of scenarios) {
    console.error(`${Math.round(performance.now() / 1000)} s: ${id}, ${name}…`)
    const { seen, profiles } = await play(shop, SCENARIOS[id], options)
    for (const message of new Set(seen.failures)) console.error('  A request failed:', message)
    played.push({ id, seen, profiles })
  }
  await fleet.stop()
  return played
}

async function bench({ fleets, runs, profiles, out, complete }) {
  await mkdir(dirname(out), { recursive: true })
  const postgres = await startPostgres({ max_connections: 2 * POOL_SIZE * STAMPEDE_FLEET.processes })
  const [redis] = await emptyServers('redis')
  const servers = { postgres, redis, relay: await startRelay({ host: redis.host, port: redis.port }) }
  const results = {
    date: new Date().toISOString().slice(0, 10),
    ...(await describeEnvironment()),
    scenarios: {},
  }
  const postgresVersion = execFileSync(join(locatePostgres(), 'postgres'), ['-V'], { encoding: 'utf8' })
  results.versions.PostgreSQL = /\d\S*/.exec(postgresVersion)[0]

  // The contenders take turns, so that a slow minute of the machine does not fall on one of them.
  for (const fleet of fleets)
    for (let run = 0; run < runs; run++)
      for (const contender of fleet.contenders) {
        for (const played of await runFleet(servers, fleet, contender, {
          seed: SEED * (run + 1),
          profiles,
        })) {
          const { title, seconds, atSecond } = SCENARIOS[played.id]
          results.scenarios[played.id] ??= { title, seconds, atSecond, fleet: fleet.settings, runs: {} }
          ;(results.scenarios[played.id].runs[contender] ??= []).push(played.seen)
          if (profiles) await saveProfiles(played.profiles, out)
        }
        await writeFile(out, JSON.stringify(results))
      }

  results.complete = complete
  await writeFile(out, JSON.stringify(results))
  console.error(`${Math.round(performance.now() / 1000)} s: the results are in ${out}\n`)
  return results
}

async function main(names, options) {
  const plan = planOf(names, options)
  if (options.publish && !plan.complete) throw new UsageError(UNFIT)
  const results = options.from ? await readResults(options.from, 'scenarios') : await bench(plan)
  console.log(describe(results))
  const svg = chartOf(results)
  if (svg) await writeFile(`${(options.from ?? plan.out).replace(/\.json$/, '')}.svg`, svg)
  for (const fault of faultsOf(results)) {
    console.error(`FAILED: ${fault}`)
    process.exitCode = 1
  }
  if (!options.publish) return
  if (!results.complete) throw new UsageError(UNFIT)
  if (faultsOf(results, ['wrong']).length > 0)
    console.error('Nothing was published: Freshet gave a wrong answer.')
  else await publish(results)
}

await runCommand(USAGE, OPTIONS, main)
