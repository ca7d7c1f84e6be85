import { firstValueFrom } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { createCache } from '../../src/index.js'
import { refusal } from '../encoding/refusal.js'
import { collect, define, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()

class Order {
  constructor(lines) {
    this.lines = lines
  }
  get total() {
    return this.lines.reduce((sum, money) => sum + money.cents, 0)
  }
}

class Money {
  #cents
  constructor(cents) {
    this.#cents = cents
  }
  get cents() {
    return this.#cents
  }
  add(cents) {
    this.#cents += cents
  }
}
const money = { is: (x) => x instanceof Money, encode: (x) => x.cents, decode: (cents) => new Money(cents) }
const types = { Order, Money: money }
const order = () => new Order([new Money(1), new Money(2)])
const itemsOf = (cache, load) => cache.define('item', { load, freshFor: '1h' })

test('instances come back at any depth, from the loader, the local tier and the store', async () => {
  const start = memoryFleet({ types })
  const load = vi.fn(() => ({ list: [order()], map: new Map([[order(), new Set([order()])]]) }))
  const [a, b] = [itemsOf(start(), load), itemsOf(start(), load)]
  for (const items of [a, a, b, b]) {
    const { list, map } = await items.get(1)
    const [[key, [member]]] = map
    expect([list[0].total, key.total, member.total]).toEqual([3, 3, 3])
  }
  expect(load).toHaveBeenCalledOnce()
})

test('a URL needs no registration, in a key or in a value', async () => {
  const { items } = define({ load: (url) => ({ next: new URL('2?q=é', url) }) })
  const read = async () => (await items.get(new URL('https://example.com/1'))).next
  ;(await read()).pathname = '/changed'
  expect((await read()).href).toBe('https://example.com/2?q=%C3%A9')
})

test('a property that an instance hides comes back hidden, and its toJSON still applies', async () => {
  class User {
    name = 'ann'
    password = 'secret'
    toJSON() {
      return { name: this.name }
    }
  }
  const load = () => Object.defineProperty(new User(), 'salt', { value: 'pepper' })
  const user = await define({ load }, { types: { User } }).items.get(1)
  expect([JSON.stringify(user), Object.keys(user), user.salt]).toEqual([
    '{"name":"ann"}',
    ['name', 'password'],
    'pepper',
  ])
})

test.each([true, false])("with frozen: %s, nobody can change another reader's instance", async (frozen) => {
  const spoil = (each) => (each.lines[0].add(10), each.lines.push(new Money(100)), true)
  const own = order()
  const load = (_, { previous }) => (previous && spoil(previous), own)
  const { items } = define(
    { load, frozen, shouldCache: spoil, tags: (each) => [String(spoil(each))] },
    { types },
  )
  const watchers = [collect(items.value$(1)), collect(items.value$(1))]
  const reads = [
    ...(await Promise.all([items.get(1), items.get(1)])),
    ...(await items.getMany([1, 1])),
    (await items.task(1)()).right,
    (await firstValueFrom(items.state$(1))).value,
    items.peek(1).value,
    ...watchers.map((watcher) => watcher.items[0]),
    await items.refresh(1),
    own,
  ]
  for (const read of reads) {
    expect(read.total).toBe(3)
    spoil(read)
  }
  expect((await items.get(1)).total).toBe(3)
})

test('value$ tells instances apart by what they hold', async () => {
  const { items } = define({ load: () => new Money(1) }, { types })
  const seen = collect(items.value$(1))
  await pass()
  for (const cents of [1, 2, 2]) await items.set(1, new Money(cents))
  expect(seen.items.map(({ cents }) => cents)).toEqual([1, 2])
})

test.each([
  ['does not know', { Order }],
  ['cannot decode', { Order, Money: { ...money, decode: (data) => data.no.such } }],
])('a stored type that this process %s is a miss', async (_, known) => {
  const start = memoryFleet()
  await itemsOf(start({ types }), order).get(1)
  const cache = start({ types: known })
  const events = collect(cache.events$)
  expect(await itemsOf(cache, () => 'loaded').get(1)).toBe('loaded')
  expect(events.items).toContainEqual(expect.objectContaining({ _tag: 'Undecodable' }))
})

describe('types belong to their cache', () => {
  test('another cache does not have them, and may give a name to another class', async () => {
    class Other {}
    await define({ load: order }, { types }).items.get(1)
    await expect(define({ load: order }).items.get(1)).rejects.toEqual(
      refusal('InvalidValue', 'instance of Order'),
    )
    expect(
      await define({ load: () => new Other() }, { types: { Order: Other } }).items.get(1),
    ).toBeInstanceOf(Other)
  })

  test('each cache has what a shared object held when the cache was made', async () => {
    const growing = { Order }
    const before = define({ load: order }, { types: growing }).items
    growing.Money = money
    expect((await define({ load: order }, { types: growing }).items.get(1)).total).toBe(3)
    await expect(before.get(1)).rejects.toEqual(refusal('InvalidValue', 'instance of Money'))
  })
})

test.each([
  [[Order], '`types` of createCache must be an object'],
  [{ Money }, '`types.Money` is a class with private fields'],
  [{ Index: class extends Map {} }, '`types.Index` is a class with private fields or a built-in base'],
  [{ Money: { ...money, decode: undefined } }, '`types.Money` must be a class, or have three functions'],
  [{ Money: undefined }, '`types.Money` must be a class'],
])('types (%#) that could not bring an instance back are refused', (bad, message) => {
  expect(() => createCache({ types: bad })).toThrow(refusal('InvalidOption', message))
})

describe('the error for an unregistered class', () => {
  const adviceFor = async (value, known) =>
    (
      await define({ load: () => value }, { types: known })
        .items.get(1)
        .catch((error) => error)
    ).message
  class Wallet extends Money {
    owner = 'ann'
  }
  class Token {
    [Symbol('text')] = 'secret'
  }
  class Counter {
    next = () => 1
  }

  test('offers the class alone if its properties are all of it', async () => {
    expect(await adviceFor({ last: new Order([]) })).toMatch(
      /value\.last is an instance of Order.*`types: \{ Order \}`/,
    )
  })

  test.each([new Money(1), new Wallet(1), new Token(), new Counter(), /a/, new Error('no')])(
    'offers only the three functions for %o, and never a spread',
    async (value) => {
      const advice = await adviceFor(value)
      expect(advice).toContain(`${value.constructor.name}: { is:`)
      expect(advice).not.toMatch(/types: \{|\.\.\./)
    },
  )

  test('says so if the name is registered for another class, as happens with two copies of a library', async () => {
    expect(await adviceFor(order(), { Order: class {} })).toContain('`types.Order` does not match')
  })
})

describe("a refusal's path is that of the user's value", () => {
  const bad = () => 1
  class Box {
    constructor(readonly item: unknown) {
      Object.defineProperty(this, 'secret', { value: { item } })
    }
  }
  class Hidden {
    constructor(item: unknown) {
      Object.defineProperty(this, 'secret', { value: [item] })
    }
  }
  class Coded {}
  class Entity {
    _manager = { run: bad }
  }
  const Codec = { is: (x) => x instanceof Coded, encode: () => [1, bad], decode: () => new Coded() }
  const known = { Box, Hidden, Coded: Codec, Entity }

  test.for([
    [[new Box({ a: bad })], '$[0].item.a is a function'],
    [{ a: new Hidden(bad) }, '$.a.secret[0] is a function'],
    [{ a: new Coded() }, 'types.Coded.encode($.a)[1] is a function'],
    [[new Entity()], "If $[0]._manager is a library's own, the class Entity alone cannot work"],
    [[Promise.resolve()], '$[0] is an instance of Promise. Await it first'],
  ] as const)('%#: %s', async ([part, text]) => {
    const { items } = define({ load: () => part }, { types: known })
    await expect(items.get(1)).rejects.toThrow(text.replace('$', 'value'))
    await expect(items.get(part)).rejects.toThrow(text.replace('$', 'key'))
  })

  test('in a Map and a Set', async () => {
    const value = {
      byId: new Map([
        [1, new Set()],
        [2, new Set([0, 1, { bad }])],
      ]),
    }
    await expect(define({ load: () => value }).items.get(1)).rejects.toThrow(
      '[...[...value.byId][1][1]][2].bad is a function',
    )
  })
})
