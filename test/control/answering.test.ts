import * as t from 'io-ts'
import { expect, test } from 'vitest'
import { createCore } from '../../src/cache/create-core.js'
import { answerQuestions, handler } from '../../src/control/channel/answering.js'
import { Asking } from '../../src/control/channel/asking.js'
import { Mailbox } from '../../src/control/channel/mailbox.js'
import { memoryStore } from '../../src/index.js'
import { virtualClock } from '../../src/testing/index.js'

const COUNT = { kind: 'count', params: t.type({ from: t.number }), answer: t.number }

function setUp() {
  const clock = virtualClock()
  const store = memoryStore()
  const timers: (boolean | undefined)[] = []
  const begun: AbortSignal[] = []
  const timer: typeof clock.timer = (action, ms, weak) => (timers.push(weak), clock.timer(action, ms, weak))
  const join = () => {
    const { cache, core } = createCore({ store, clock: { now: () => clock.now(), timer } })
    const counting = handler(COUNT, ({ from }, ended) => {
      if (from < 0) throw new Error('secret')
      let count = from
      begun.push(ended)
      return () => count++
    })
    answerQuestions(core, [counting])
    return cache
  }
  const { core } = createCore({ store, clock })
  const round = async (asking: Asking<any, unknown>) => {
    const answers = asking.round({ waitMs: 100 })
    await clock.advance(100)
    return (await answers).map(({ answer, problem }) => problem ?? answer)
  }
  return { clock, core, join, round, begun, timers }
}

test('a handler begins once and answers each round, and a later process joins', async () => {
  const { core, join, round } = setUp()
  const asking = new Asking(core, COUNT, { from: 7 })
  join()
  expect(await round(asking)).toEqual([7])
  join()
  expect(await round(asking)).toEqual([8, 7])
})

test('a question ends when its asker says so, stops renewing it, or the cache is closed', async () => {
  const { clock, core, join, round, begun } = setUp()
  const cache = join()
  const [ended, dropped, renewed] = [0, 1, 2].map(() => new Asking(core, COUNT, { from: 0 }))
  const aborted = () => begun.map((signal) => signal.aborted)
  for (const asking of [ended, dropped, renewed]) await round(asking)
  await ended.end()
  await clock.advance(3000)
  expect(aborted()).toEqual([true, false, false])
  await round(renewed)
  await clock.advance(3000)
  expect(aborted()).toEqual([true, true, false])
  await cache.close()
  expect(aborted()).toEqual([true, true, true])
  expect(await round(renewed)).toEqual([])
})

test('a process has no timer until it is asked, and then none that keeps it alive', async () => {
  const { clock, core, join, round, timers } = setUp()
  join()
  await clock.advance(60_000)
  expect(timers).toEqual([])
  await round(new Asking(core, COUNT, { from: 0 }))
  expect(new Set(timers)).toEqual(new Set([true]))
})

test('a process says why it gives no answer', async () => {
  const { core, join, round } = setUp()
  join()
  expect(await round(new Asking(core, { ...COUNT, kind: 'constructor' }, { from: 0 }))).toEqual(['unknown'])
  expect(await round(new Asking(core, { ...COUNT, params: t.string }, 'seven'))).toEqual(['unknown'])
  expect(await round(new Asking(core, { ...COUNT, answer: t.string }, { from: 0 }))).toEqual(['unknown'])
  expect(await round(new Asking(core, COUNT, { from: -1 }))).toEqual(['failed'])
  const outcomes = []
  while (outcomes.length < 30) outcomes.push(...(await round(new Asking(core, COUNT, { from: 0 }))))
  expect(outcomes.slice(27)).toEqual([0, 'busy', 'busy'])
})

test('a malformed question, or one that would last too long, begins nothing', async () => {
  const { clock, core, join, begun } = setUp()
  const mailbox = new Mailbox(core, ':questions', t.unknown)
  const good = { asking: 'a', round: 1, kind: 'count', params: { from: 0 }, lastsMs: 1000 }
  const bad = [
    null,
    'text',
    [],
    { ...good, lastsMs: 1e9 },
    { ...good, asking: '{a}' },
    { ...good, round: '1' },
  ]
  join()
  for (const [index, message] of bad.entries()) await mailbox.post(`bad${index}`, message)
  await clock.advance(1)
  expect(begun).toHaveLength(0)
  await mailbox.post('good', good)
  await clock.advance(1)
  expect(begun).toHaveLength(1)
})

test('a process that is being asked says goodbye when it closes', async () => {
  const { clock, core, join, round } = setUp()
  const asking = new Asking(core, COUNT, { from: 0 })
  const cache = join()
  await round(asking)
  const heard: unknown[] = []
  asking.answers$.subscribe(({ problem }) => heard.push(problem))
  await cache.close()
  await clock.advance(1)
  expect(heard).toEqual(['closed'])
})
