import { expect, test } from 'vitest'
import { connect, drivers, startSentinel } from '../support/index.js'
import { expectEveryFeature } from './features.js'
import { Database, openShop } from './shop.js'
import { startWorkload } from './workload.js'

test('a Sentinel failover fails no read, and every feature works on the new primary', async () => {
  const sentinel = await startSentinel()
  const database = new Database()
  const [a, b] = drivers.map((driver) => openShop(sentinel.connect({}, driver), database))
  await expectEveryFeature(a!, b!, database, 'before')
  const workload = startWorkload((driver) => sentinel.connect({}, driver))
  await workload.warmUp()

  const admin = connect(sentinel.primary)
  // A failover may lose the last writes, which the laws allow and this test would take for a fault.
  await workload.betweenWrites(async () => {
    await admin.set('barrier', 1)
    expect(await admin.wait(1, 5000)).toBe(1)
    workload.declare('partition')
    await sentinel.primary.kill()
  })
  await workload.runFor(500)
  await workload.finish()

  expect(await connect(sentinel.replica).info('replication')).toContain('role:master')
  await Promise.all([a!.recovered(), b!.recovered()])
  expect(await b!.prices.get('before-one')).toBe(4)
  await expectEveryFeature(a!, b!, database, 'after')
})
