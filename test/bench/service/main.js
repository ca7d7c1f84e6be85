// `npm run bench:service`: a whole shop on PostgreSQL and Redis, served with each cache in turn.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { parseArgs } from 'node:util'
import { format } from 'prettier'
import { startPostgres } from '../../postgres/server.js'
import { openShop } from '../../postgres/shop.js'
import { cleanUp } from '../../support/cleanup.js'
import { connect } from '../../support/index.js'
import { describeEnvironment } from '../environment.js'
import { replaceBlock } from '../report/publish.js'
import { stopServers } from '../servers.js'
import { figuresOf, markdownOf } from './report.js'
import { SCHEMA } from './shop.js'
import { visit } from './traffic.js'

const CONTENDERS = {
  freshet: { name: 'Freshet', module: 'freshet' },
  follow: { name: 'Freshet with `follow`', module: 'freshet', follows: true },
  bentocache: { name: 'bentocache', module: 'bentocache', isPeer: true },
  'cache-manager': { name: 'cache-manager', module: 'cache-manager', isPeer: true },
}

const { values: given } = parseArgs({
  options: { publish: { type: 'boolean' }, only: { type: 'string' }, rate: { type: 'string' } },
})
const plan = { processes: 4, delayMs: 1, rate: Number(given.rate ?? 300), seconds: 30, flushAtSecond: 20 }
const chosen = given.only?.split(',') ?? Object.keys(CONTENDERS)
assert.ok(Number.isInteger(plan.rate) && plan.rate > 0, '--rate takes a number of requests a second.')
for (const id of chosen)
  assert.ok(CONTENDERS[id], `--only takes some of ${Object.keys(CONTENDERS).join(',')}.`)
if (given.publish) {
  assert.ok(!given.only, 'Only a run of every contender can be published.')
  const page = await readFile(new URL('../../../docs/benchmarks.md', import.meta.url), 'utf8')
  assert.ok(page.includes('<!-- service -->'), 'docs/benchmarks.md has no service block.')
}

/** Starts a process, whose first message is its port. */
async function start(file, settings, execArgv = []) {
  const child = fork(new URL(file, import.meta.url), [JSON.stringify(settings)], { execArgv })
  const exited = once(child, 'exit')
  const stop = () => (child.kill('SIGKILL'), exited)
  const reply = async () =>
    (await Promise.race([once(child, 'message'), exited.then(() => assert.fail(`${file} has ended.`))]))[0]
  cleanUp(stop)
  return { port: await reply(), ask: () => (child.send('report'), reply()), stop }
}

async function run(postgres, contender) {
  const { module, follows } = contender
  const shop = await openShop(postgres, {
    schema: follows ? `${SCHEMA}; ALTER TABLE product REPLICA IDENTITY FULL` : SCHEMA,
    publish: follows ? 'FOR TABLE product' : false,
  })
  const proxy = await start('delay.js', { redis: shop.redis, delayMs: plan.delayMs }, ['--import', 'tsx'])
  const settings = { module, redisPort: proxy.port, databaseUrl: shop.url, slot: follows && shop.slot }
  const servers = await Promise.all(
    Array.from({ length: plan.processes }, () => start('server.js', settings)),
  )
  const reports = () => Promise.all(servers.map(({ ask }) => ask()))
  const admin = connect(shop.redis)
  const seen = await visit(
    servers.map(({ port }) => port),
    plan,
    {
      flush: () => admin.flushall(),
      cpuMs: async () => (await reports()).reduce((sum, { cpu }) => sum + (cpu.user + cpu.system) / 1000, 0),
    },
  )
  const queriedAt = (await reports()).flatMap((report) => report.queriedAt)
  await Promise.all(servers.map(({ stop }) => stop()))
  await proxy.stop()
  for (const message of new Set(seen.failures)) console.error('  A request failed:', message)
  const [{ server_version: version }] = await shop.sql('SHOW server_version')
  return { ...contender, ...figuresOf(seen, queriedAt, plan), version: version.split(' ')[0] }
}

try {
  const postgres = await startPostgres()
  const results = []
  for (const id of chosen) {
    console.error(`${CONTENDERS[id].name}…`)
    results.push(await run(postgres, CONTENDERS[id]))
  }
  const environment = await describeEnvironment()
  environment.versions.PostgreSQL = results[0].version
  const markdown = markdownOf(results, plan, environment)
  console.log(`\n${await format(markdown, { parser: 'markdown' })}`)
  const faulty = results.filter(({ isPeer, failed, wrong }) => !isPeer && failed + wrong > 0)
  assert.equal(faulty.length, 0, 'Freshet must have no failed request and no wrong answer.')
  if (given.publish) await replaceBlock('service', markdown)
} finally {
  await stopServers()
}
