// One scenario on a running fleet. It starts with new caches, an empty Redis and no writes in the database.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../../support/until.js'
import { seededRandom } from '../keys.js'
import { GRACE_MS } from './settings.js'
import { pageAt, PRODUCTS } from './shop.js'
import { drawPages, planRequests, Visitors } from './traffic.js'

const RECONNECT_MS = 8000

const EVENTS = {
  flush: ({ admin }) => admin.flushall(),
  async restart({ redis, admin }, { downMs }) {
    const clients = async () => Number(/connected_clients:(\d+)/.exec(await admin.info('clients'))[1])
    const before = await clients()
    await redis.kill()
    await sleep(downMs)
    await redis.restart()
    // A cache that stayed away would not be playing this scenario.
    await until(async () => (await clients()) >= before, RECONNECT_MS)
  },
}

async function reset({ fleet, admin, database }, expiry) {
  await fleet.askAll('close')
  // An old cache that still listened would cost its contender CPU.
  await until(async () => (await admin.client('LIST', 'TYPE', 'pubsub')) === '')
  await Promise.all([admin.flushall(), database.forgetWrites()])
  await fleet.askAll('open', expiry)
}

/** Each process loads its share of the popular pages, and then reads them all. */
async function holdPopularPages({ fleet, settings }) {
  const pages = Array.from({ length: settings.heldPages }, (_, rank) => pageAt(rank))
  const shareOf = (index) => pages.filter((_, n) => n % settings.processes === index)
  await Promise.all(fleet.servers.map(({ ask }, index) => ask('warm', shareOf(index))))
  await fleet.askAll('warm', pages)
}

/** Warms the fleet with values that expire `atSecond` after this returns. */
async function holdExpiringValues(shop, scenario, allowedMs) {
  const startsOn = Date.now() + allowedMs
  await reset(shop, { of: scenario.expires, startsOn, expiresOn: startsOn + scenario.atSecond * 1000 })
  await holdPopularPages(shop)
  if (Date.now() <= startsOn) return sleep(startsOn - Date.now())
  console.error(`  The warm-up took more than ${allowedMs} ms, so it starts again.`)
  return holdExpiringValues(shop, scenario, 2 * allowedMs)
}

async function prepare(shop, scenario, visitors, random) {
  const { warmUpRequests, warmUpMs } = shop.settings
  if (scenario.expires) return holdExpiringValues(shop, scenario, warmUpMs)
  await reset(shop)
  if (warmUpRequests) await visitors.readAll(drawPages(PRODUCTS, warmUpRequests, random))
  else if (!scenario.isCold) await holdPopularPages(shop)
}

/** Gives all that was seen, with times in milliseconds from the start of the traffic. */
export async function play(shop, scenario, { seed, profiles }) {
  const { fleet, settings } = shop
  const { seconds, atSecond, event } = scenario
  const random = seededRandom(seed)
  const pages = scenario.readsHeldOnly ? settings.heldPages : PRODUCTS
  // In a stampede the writes end early, so that their check need not wait.
  const writesUntilMs = seconds * 1000 - (settings.database ? GRACE_MS : 0)
  const requests = planRequests({ ...settings, seconds, pages, writesUntilMs }, random)
  const visitors = new Visitors(fleet.ports)
  await prepare(shop, scenario, visitors, random)

  await fleet.askAll('measure', { limits: settings.database, profiles })
  const startedOn = Date.now()
  const [times] = await Promise.all([
    visitors.send(requests),
    event && sleep(atSecond * 1000).then(() => EVENTS[event](shop, scenario)),
  ])
  const reports = await fleet.askAll('report')
  await visitors.readWhatWasWritten()
  visitors.leave()

  const since = (time) => time && time - startedOn
  const queries = reports
    .flatMap(({ reads }) => reads)
    .map(({ kind, askedOn, beganOn, endedOn }) => ({
      kind,
      askedMs: since(askedOn),
      beganMs: since(beganOn),
      endedMs: since(endedOn),
    }))
  if (scenario.isCold || scenario.expires === 'hot')
    assert.ok(
      queries.some(({ kind }) => kind === 'bestsellers'),
      'The hot key was never loaded.',
    )
  const cpuMs = reports.reduce((sum, report) => sum + report.cpuMs, 0) / requests.length
  return {
    seen: { times, queries, cpuMs, failures: visitors.failures, wrong: visitors.wrong },
    profiles: reports.flatMap(({ profile }) => profile ?? []),
  }
}
