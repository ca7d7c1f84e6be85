import * as TE from 'fp-ts/lib/TaskEither.js'
import { expect, test } from 'vitest'
import { Heartbeat } from '../../src/cache/remote/heartbeat.js'
import { virtualClock } from '../../src/testing/index.js'
import { times } from './rig.js'

test.each(times(10, (index) => index * 100))(
  'a wait for a peer that lasts %i ms does not put off the checks of unconfirmed copies',
  async (waitMs) => {
    const clock = virtualClock()
    const session = { direct: false, heartbeat: () => TE.right(false) }
    const notices = { era: 0, listening: true, heartbeatEra: 0, heartbeatAt: -Infinity }
    const heartbeat = new Heartbeat(session, notices, clock, () => clock.now())
    const rechecks = []
    heartbeat.recheck$.subscribe(() => rechecks.push(clock.now()))
    heartbeat.start()
    await clock.advance('1s')
    const waiter = { waitsForPeer: true }
    heartbeat.watchOver(waiter)
    await clock.advance(waitMs)
    waiter.waitsForPeer = false
    await clock.advance('3s')
    heartbeat.stop()
    const gaps = rechecks.slice(1).map((at, index) => at - rechecks[index])
    expect(gaps.length).toBeGreaterThan(1)
    expect(Math.max(...gaps)).toBeLessThanOrEqual(1100)
  },
)
