import { inspect } from 'node:util'
import Decimal from 'decimal.js'
import * as t from 'io-ts'
import { firstValueFrom } from 'rxjs'
import { expect, test } from 'vitest'
import { connect } from '../../src/client/index.js'
import { until } from '../support/index.js'
import { backend, client, listen, record } from './rig.js'

class Sku {
  constructor(code) {
    this.code = code
  }
}
const types = {
  Sku,
  Decimal: { is: (x) => Decimal.isDecimal(x), encode: String, decode: (text) => new Decimal(text) },
}

async function setUp({ server = types, page = types, ...define } = {}) {
  const back = backend({ types: server, define: { key: t.unknown, load: (key) => ({ key }), ...define } })
  return { ...client((await listen(back.handler)).url, { types: page }), ...back }
}

test('instances and undefined parts reach authorize and the loader, and come back in the value', async () => {
  const { remote, items, loads, authorized } = await setUp()
  const key = () => [new Sku(new Decimal('1.5')), undefined, new URL('https://example.com/')]
  const values = record(remote.value$(key()))
  await until(() => values.last)
  expect([values.last, loads, authorized]).toStrictEqual([{ key: key() }, [key()], [key()]])
  await items.set(key(), new Decimal(2))
  await until(() => values.all.length === 2)
  expect(remote.peek(key()).value.plus(1).toString()).toBe('3')
})

test('an instance whose toJSON hides a field is not sent, and one whose toJSON hides nothing is', async () => {
  class User {
    constructor(fields) {
      Object.assign(this, fields)
    }
    toJSON() {
      return { name: this.name }
    }
  }
  const load = (id) => [new User(id === 1 ? { name: 'a', hash: 'secret' } : { name: 'b' })]
  const { remote, errors } = await setUp({ server: { User }, page: { User }, load })
  await expect(firstValueFrom(remote.value$(1))).rejects.toMatchObject({ _tag: 'InvalidValue' })
  expect(await firstValueFrom(remote.value$(2))).toStrictEqual([new User({ name: 'b' })])
  expect(inspect(errors[0])).toContain('The toJSON of User leaves out "hash"')
})

test('a resource without a key can be watched', async () => {
  const { remote } = await setUp({ key: t.undefined, load: () => 'settings' })
  expect(await firstValueFrom(remote.value$(undefined))).toBe('settings')
})

test("one subscriber cannot change another's instance, and keeps its own while only the state changes", async () => {
  const load = () => ({ sku: new Sku('tea'), at: new Date(1) })
  const { remote, items } = await setUp({ load, staleFor: '1h' })
  const [vandal, other, states] = [remote.value$(1), remote.value$(1), remote.state$(1)].map(record)
  await until(() => vandal.last)
  for (const value of [vandal.last, remote.peek(1).value]) {
    value.sku.code = 'changed'
    value.at.setTime(2)
  }
  expect([other.last, remote.peek(1).value]).toStrictEqual([load(), load()])
  await items.markStale(1)
  await until(() => states.tags().some((tag) => tag === 'Stale' || tag === 'Refreshing'))
  expect(other.all).toHaveLength(1)
})

test('a value of a type that the page lacks fails its key alone, and names the type', async () => {
  const { remote } = await setUp({ page: {}, load: (id) => (id === 1 ? new Sku('tea') : id) })
  const [bad, good] = [record(remote.value$(1)), record(remote.value$(2))]
  await until(() => bad.error && good.last)
  expect(bad.error).toMatchObject({ _tag: 'InvalidValue', message: expect.stringMatching(/"Sku".*connect/) })
})

const throwing = () => {
  throw new Error('secret')
}

test.each([
  ['the page lacks', { page: {} }, /instance of Sku/],
  ['the server lacks', { server: {} }, /does not have the type "Sku"/],
  [
    'the server cannot decode',
    { server: { Sku: { is: () => true, encode: String, decode: throwing } } },
    /cannot decode\.$/,
  ],
])('a key of a type that %s fails alone', async (_, settings, message) => {
  const { remote, loads } = await setUp(settings)
  const [bad, good] = [record(remote.value$(new Sku('tea'))), record(remote.value$(2))]
  await until(() => bad.error && good.last)
  expect(bad.error).toMatchObject({ _tag: 'InvalidKey', message: expect.stringMatching(message) })
  expect(loads).toEqual([2])
})

test.each([[[Sku]], [{ Sku: 1 }]])('connect refuses %o as types', (bad) => {
  expect(() => connect('/live', { types: bad })).toThrow(/Option `types/)
})
