// The cache comes from one copy of the package, and everything that it is used with from another.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { CacheError, createCache } from 'freshet-cache'
import * as t from 'io-ts'
import { Redis } from 'ioredis'
import { filter, firstValueFrom } from 'rxjs'
import * as second from 'second-copy'
import { connect } from 'second-copy/client'
import { instrument } from 'second-copy/otel'
import { redisStore } from 'second-copy/redis'
import { expose, fetchHandler } from 'second-copy/sse'
import { virtualClock } from 'second-copy/testing'

function counter(context, options) {
  const cache = createCache(options)
  context.after(() => cache.close())
  let loads = 0
  const load = () => ({ loads: ++loads, at: new Date(0) })
  return { cache, items: cache.define('item', { key: t.number, load, freshFor: '1m' }) }
}

await test('an error of either copy is an instance of both classes', () => {
  assert.notEqual(second.CacheError, CacheError)
  assert.ok(new CacheError('Closed', '') instanceof second.CacheError)
  assert.ok(new second.CacheError('Closed', '') instanceof CacheError)
})

await test('nothing else is', () => {
  const lookalike = Object.assign(new Error(), { name: 'CacheError', _tag: 'Closed' })
  for (const other of [lookalike, null, undefined, 'CacheError', CacheError])
    assert.ok(!(other instanceof CacheError))
  class Special extends CacheError {}
  assert.ok(new Special('Closed', '') instanceof Special)
  assert.ok(new Special('Closed', '') instanceof second.CacheError)
  assert.ok(!(new CacheError('Closed', '') instanceof Special))
})

await test('a Redis store shares values, and its refusal of one key is an error', async (context) => {
  const client = new Redis(Number(process.argv[2]), '127.0.0.1')
  const [here, there] = [1, 2].map(
    () => counter(context, { store: redisStore(client), prefix: 'copies' }).items,
  )
  context.after(() => client.quit())
  await here.set(1, 'stored')
  assert.equal(await there.get(1), 'stored')
  await here.set('foreign', 'stored')
  const [key] = await client.keys('copies:*foreign*')
  await client.multi().del(key).lpush(key, 'of another program').exec()
  await assert.rejects(here.set('foreign', 'again'), { _tag: 'StoreRefused' })
  assert.equal((await there.get('foreign')).loads, 1)
})

await test('a memory store shares values', async (context) => {
  const store = second.memoryStore()
  await counter(context, { store }).items.set(1, 'stored')
  assert.equal(await counter(context, { store }).items.get(1), 'stored')
})

await test('a virtual clock expires values', async (context) => {
  const clock = virtualClock()
  const { items } = counter(context, { clock })
  await items.get(1)
  await clock.advance('2m')
  assert.equal((await items.get(1)).loads, 2)
})

await test('a resource streams to a client', async (context) => {
  const { items } = counter(context)
  const handler = fetchHandler({ item: expose(items, { authorize: () => true }) })
  const client = connect('http://127.0.0.1/live', { fetch: (...request) => handler(new Request(...request)) })
  context.after(() => [client, handler].forEach((each) => each.close()))
  const values = client.resource('item').value$(1)
  assert.deepEqual(await firstValueFrom(values), { loads: 1, at: new Date(0) })
  await items.invalidate(1)
  await firstValueFrom(values.pipe(filter(({ loads }) => loads === 2)))
})

await test('a load is traced', async (context) => {
  const { cache, items } = counter(context)
  const spans = []
  const span = { setAttribute: () => span, end() {} }
  const startActiveSpan = (name, _options, work) => spans.push(name) && work(span)
  instrument(cache, { tracerProvider: { getTracer: () => ({ startActiveSpan }) } })
  await items.get(1)
  assert.deepEqual(spans, ['load item'])
})
