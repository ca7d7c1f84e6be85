import * as TE from 'fp-ts/lib/TaskEither.js'
import { describe, expect, test } from 'vitest'
import { collect } from './rig.js'
import { shop } from './simulated-rig.js'

const SCOPE = { resource: 'price', version: '1', leaseMs: 1000, commitWithinMs: 1000 }

/** A process with a copy of key 7. `checks` has each later answer of the store about it. */
async function holding() {
  const rig = shop()
  const checks = []
  const noting = ({ resource }, entryOf) =>
    TE.map((answers: any[]) => {
      if (resource !== ':switch') checks.push({ at: rig.clock.now(), text: entryOf(answers[0])?.text })
      return answers
    })
  const process = rig.start((session) => ({
    read: (...args) => noting(args[0], (entry) => entry)(session.read(...args)),
    acquire: (...args) => noting(args[0], (reply) => reply.entry)(session.acquire(...args)),
  }))
  await process.get(7)
  await rig.clock.advance('2ms')
  checks.length = 0
  return { ...rig, ...process, checks }
}

/** Each keeps key 7 in use for some seconds, and gives the values that it saw. */
const uses = {
  async read({ clock, prices }, seconds, within = 0) {
    const seen = []
    for (let second = 0; second < seconds; second++) {
      await clock.advance('1s')
      // It rejects if the read has to wait longer.
      seen.push(await clock.run(prices.get(7), { within }))
    }
    return seen
  },
  async watched({ clock, prices }, seconds) {
    const states = collect<any>(prices.state$(7))
    await clock.advance(seconds * 1000)
    return states.items.map((state) => state._tag === 'Fresh' && state.value)
  },
}

describe.each(Object.entries(uses))('a copy that is %s', (_, use) => {
  test('is checked every 25 to 30 s, without its value being sent or anybody waiting', async () => {
    const rig = await holding()
    expect(new Set(await use(rig, 125))).toEqual(new Set([100]))
    const { checks } = rig
    const gaps = checks.map(({ at }, index) => at - (checks[index - 1]?.at ?? 0))
    expect(gaps).toHaveLength(4)
    expect(gaps.filter((ms) => ms < 25_000 || ms > 30_000)).toEqual([])
    expect([checks.filter(({ text }) => text !== undefined), rig.origin.loads]).toEqual([[], 1])
  })

  test('follows a change that sent no notice within 30 s', async () => {
    const rig = await holding()
    rig.origin.price = 444
    await rig.server.evict(rig.prefix, SCOPE, '7')
    const seen = await use(rig, 29, 10)
    expect([seen[0], seen.at(-1)]).toEqual([100, 444])
  })
})

test('a copy that nobody uses is not checked, until a read after 30 s waits for that', async () => {
  const { clock, origin, server, prefix, cache, get, checks } = await holding()
  origin.price = 444
  await server.evict(prefix, SCOPE, '7')
  // Reads of another resource keep the heartbeat going.
  const others = cache.define('other', { load: () => 1, freshFor: '1h' })
  await clock.run(others.get(1))
  checks.length = 0
  for (let second = 0; second < 31; second++) await clock.advance('1s').then(() => clock.run(others.get(1)))
  expect(checks).toHaveLength(1)
  expect(await get(7)).toBe(444)
})
