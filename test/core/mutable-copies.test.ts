import * as t from 'io-ts'
import { firstValueFrom } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { collect, define, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()

const make = () => ({ rows: [{ n: 2 }, { n: 1 }] })

/** It throws if any level is frozen. */
function checkAndChange(value) {
  expect(value).toStrictEqual(make())
  value.rows.sort((a, b) => a.n - b.n)
  value.rows[0].n = 9
  value.extra = true
}

describe.each([
  ['no schema', undefined],
  ['an io-ts codec', t.type({ rows: t.array(t.type({ n: t.number })) })],
  ['a validator', z.object({ rows: z.array(z.object({ n: z.number() })) })],
])('with frozen: false and %s', (_, value) => {
  test.each([
    ['get', (items) => Promise.all([items.get(1), items.get(1)])],
    ['getMany', (items) => items.getMany([1, 1])],
    ['task', async (items) => [(await items.task(1)()).right]],
    ['refresh', (items) => Promise.all([items.refresh(1), items.refresh(1)])],
    ['value$', (items) => Promise.all([1, 1].map((id) => firstValueFrom(items.value$(id))))],
    ['peek', async (items) => [await items.get(1), items.peek(1).value, items.peek(1).value]],
    [
      'state$',
      async (items) => {
        const watchers = [collect(items.state$(1)), collect(items.state$(1))]
        await pass()
        return watchers.map((watcher) => watcher.items.at(-1).value)
      },
    ],
  ])(
    'each reader of %s gets a mutable copy, from the loader, the local tier and the store',
    async (_name, read) => {
      const start = memoryFleet()
      const own = make()
      const options = { load: () => own, value, frozen: false, freshFor: '1h' }
      const [a, b] = [start(), start()].map((cache) => cache.define('item', options))
      for (const items of [a, a, b, b]) (await read(items)).forEach(checkAndChange)
      checkAndChange(own)
    },
  )

  test.each(['load', 'loadMany'])('%s may change `previous`', async (loader) => {
    const previous = []
    const loaders = {
      load: (_id, context) => (previous.push(context.previous), make()),
      loadMany: ([id], context) => (previous.push(context.previous.get(id)), new Map([[id, make()]])),
    }
    const { items } = define({ [loader]: loaders[loader], value, frozen: false })
    await items.get(1)
    await items.refresh(1)
    checkAndChange(previous[1])
    checkAndChange(await items.get(1))
  })

  test("a subscriber's changes are not taken for a new value, and neither are those made after set", async () => {
    const { items } = define({ load: make, value, frozen: false })
    const seen = collect(items.value$(1))
    await pass()
    checkAndChange(seen.items[0])
    await items.refresh(1)
    const given = make()
    const writing = items.set(1, given)
    checkAndChange(given)
    await writing
    expect([seen.items.length, await items.get(1)]).toEqual([1, make()])
  })
})

test('the hundredth copy is as whole and as private as the first, whatever its names', async () => {
  const odd = () => ({
    ['__proto__']: { v: [1] },
    'a"];': new Date(5),
    plain: { ['a"];']: [1], 0: [2], from: [3], v: [4] },
    from: new Map([[1, { toString: 2 }]]),
    0: [[]],
  })
  const items = memoryFleet()().define('item', { load: (_id) => odd(), frozen: false, freshFor: '1h' })
  for (let reads = 0; reads < 100; reads++) {
    const copy = await items.get(1)
    expect(copy).toStrictEqual(odd())
    copy['__proto__'].v.push(2)
    copy['a"];'].setTime(0)
    copy.from.get(1).toString = 3
    copy[0][0].push(1)
    for (const list of Object.values(copy.plain)) list.push(0)
  }
})
