import { once } from 'node:events'
import { createServer } from 'node:http'
import { context, SpanStatusCode } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus'
import { MeterProvider } from '@opentelemetry/sdk-metrics'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { expect, test } from 'vitest'
import { createCache, memoryStore } from '../../src/index.js'
import { instrument } from '../../src/otel/index.js'
import { redisStore } from '../../src/redis/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { cleanUp, connect, startRedis, until } from '../support/index.js'

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())

async function telemetry() {
  const prometheus = new PrometheusExporter({ preventServerStart: true })
  const server = createServer((request, response) => prometheus.getMetricsRequestHandler(request, response))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  cleanUp(() => server.close().closeAllConnections())
  const meterProvider = new MeterProvider({ readers: [prometheus] })
  const exporter = new InMemorySpanExporter()
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
  return {
    tracer: tracerProvider.getTracer('test'),
    spans: (name) => exporter.getFinishedSpans().filter((span) => span.name === name),
    /** The samples that Prometheus would get, by name and labels. */
    scrape: async () => {
      const text = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text()
      const samples = text
        .replace(/,?otel_scope_\w+="[^"]*"/g, '')
        .matchAll(/^freshet_(\S+?)(?:\{\})? (\S+)$/gm)
      return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]))
    },
    cache: (store, attributes, options = {}) => {
      const cache = createCache({ store, ...options })
      cleanUp(() => cache.close({ drain: 0 }))
      return Object.assign(cache, { stop: instrument(cache, { meterProvider, tracerProvider, attributes }) })
    },
  }
}

/** A loader that ends when told to. */
function held() {
  const calls = []
  return { calls, load: () => new Promise((resolve) => calls.push(resolve)) }
}

test('counts the values that an audit has compared, and those that differ', async () => {
  const { cache, scrape } = await telemetry()
  const clock = virtualClock()
  const audited = cache(memoryStore({ clock }), {}, { clock, audit: 1 })
  const rows = [1, 1]
  const item = audited.define('item', { load: (id: number) => rows[id], freshFor: '1h' })
  audited.events$.subscribe()
  await item.getMany([0, 1])
  rows[1] = 2
  await item.getMany([0, 1])
  await clock.advance('4s')
  expect(await scrape()).toMatchObject({
    'audited_total{resource="item"}': 2,
    'mismatches_total{resource="item"}': 1,
  })
})

test('counts hits by tier, misses, lease waits and loads, by resource and never by key', async () => {
  const { cache, scrape } = await telemetry()
  const store = memoryStore()
  const { calls, load } = held()
  const [a, b] = ['a', 'b'].map((name) =>
    cache(store, { cache: name }).define('item', { load, freshFor: '1h' }),
  )
  const reads = [a.get('secret-1')]
  await until(() => calls.length)
  reads.push(b.get('secret-1'))
  await until(async () => (await scrape())['lease_waits_total{cache="b",resource="item"}'] === 1)
  calls[0]('value')
  await Promise.all(reads)
  await a.get('secret-1')
  await a.get('secret-1')
  await a.set('secret-2', 'value')
  await b.get('secret-2')

  const samples = await scrape()
  expect(samples).toMatchObject({
    'hits_total{cache="a",resource="item",tier="local"}': 2,
    'hits_total{cache="b",resource="item",tier="store"}': 1,
    'misses_total{cache="a",resource="item"}': 1,
    'loads_total{cache="a",resource="item"}': 1,
    'loads_total{cache="b",resource="item"}': 0,
    'writes_total{cache="a",resource="item"}': 1,
    'load_duration_count{cache="a",resource="item",outcome="loaded"}': 1,
    'local_entries{cache="b"}': 2,
  })
  expect(samples['load_duration_sum{cache="a",resource="item",outcome="loaded"}']).toBeGreaterThan(0)
  expect(Object.keys(samples).join()).not.toContain('secret')
})

test('shows the queue, and commits that a write overtook', async () => {
  const { cache, scrape } = await telemetry()
  const { calls, load } = held()
  const items = cache().define('item', { load, freshFor: '1h', maxConcurrentLoads: 1 })
  for (const key of [1, 2, 3]) items.get(key).catch(() => {})
  await until(() => calls.length)
  expect(await scrape()).toMatchObject({
    'running_loads{resource="item"}': 1,
    'queued_loads{resource="item"}': 2,
  })
  await items.invalidate(1)
  calls[0]('old')
  await until(async () => (await scrape())['refused_commits_total{resource="item"}'] === 1)
})

test('shows which resources are disabled, also one that this process has not defined', async () => {
  const { cache, scrape } = await telemetry()
  const shop = cache()
  for (const name of ['price', 'stock']) shop.define(name, { load: () => 1, freshFor: '1h' })
  await Promise.all([shop.disable('price'), shop.disable('sql.shop')])
  expect(await scrape()).toMatchObject({
    'disabled{resource="price"}': 1,
    'disabled{resource="stock"}': 0,
    'disabled{resource="sql.shop"}': 1,
  })
  await shop.enable()
  expect(await scrape()).toMatchObject({ 'disabled{resource="price"}': 0 })
})

test('store health follows a real Redis', async () => {
  const { cache, scrape } = await telemetry()
  const redis = await startRedis()
  const items = cache(redisStore(connect(redis))).define('item', { load: (id) => id, freshFor: '1h' })
  let key = 0
  const health = async () => (await items.get(key++), (await scrape()).store_healthy)
  expect(await health()).toBe(1)
  await redis.kill()
  await until(async () => (await health()) === 0)
  await redis.restart()
  await until(async () => (await health()) === 1)
})

test("each load is a span under its own caller's, and the loader's spans fall under it", async () => {
  const { cache, tracer, spans } = await telemetry()
  const items = cache().define('item', {
    load: async (id: number) => (tracer.startSpan(`query ${id}`).end(), id),
    freshFor: '1h',
  })
  const request = (id) =>
    tracer.startActiveSpan(`request ${id}`, (span) => items.get(id).finally(() => span.end()))
  await Promise.all([request(1), request(2)])
  await items.get(1)

  expect(spans('load item')).toHaveLength(2)
  for (const id of [1, 2]) {
    const [query] = spans(`query ${id}`)
    const load = spans('load item').find(
      (span) => span.spanContext().spanId === query.parentSpanContext.spanId,
    )
    expect(load.parentSpanContext.spanId).toBe(spans(`request ${id}`)[0].spanContext().spanId)
    expect(load.attributes).toEqual({
      'freshet.resource': 'item',
      'freshet.keys': 1,
      'freshet.background': false,
      'freshet.outcome': 'loaded',
    })
  }
})

test("a watched key's later refreshes do not pile up in the trace that first watched it", async () => {
  const { cache, tracer, spans } = await telemetry()
  const items = cache().define('item', { load: (id) => id, freshFor: 100, staleFor: '1m' })
  const request = tracer.startActiveSpan('request', (span) => (items.state$(1).subscribe(), span))
  const first = await until(() => spans('load item')[0])
  expect(first.parentSpanContext.spanId).toBe(request.spanContext().spanId)
  request.end()
  const next = spans('load item').length + 1
  const later = await until(() => spans('load item')[next])
  expect(later.spanContext().traceId).not.toBe(request.spanContext().traceId)
  expect(later.links).toMatchObject([{ context: request.spanContext() }])
})

test("a failed load marks its span, and the caller still gets the loader's error", async () => {
  const { cache, spans, scrape } = await telemetry()
  const error = new RangeError('no')
  const items = cache().define('item', { load: () => Promise.reject(error), freshFor: '1h' })
  await expect(items.get(1)).rejects.toBe(error)
  expect(spans('load item')).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, events: [{ attributes: { 'exception.type': 'RangeError' } }] },
  ])
  expect(await scrape()).toMatchObject({ 'load_duration_count{resource="item",outcome="failed"}': 1 })
})

test.for([
  [new RangeError('no'), 'RangeError'],
  [new (class QueryFailed extends Error {})('no'), 'QueryFailed'],
  [new DOMException('no', 'TimeoutError'), 'TimeoutError'],
  ['no', '_OTHER'],
])('the span of a load that fails with %s has the error.type %s', async ([error, type]) => {
  const { cache, spans } = await telemetry()
  const items = cache().define('item', { load: () => Promise.reject(error), freshFor: '1h' })
  await expect(items.get(1)).rejects.toBe(error)
  expect(spans('load item')[0].attributes['error.type']).toBe(type)
})

test('the span of a loader that never settles ends at loadTimeout', async () => {
  const { cache, spans } = await telemetry()
  const items = cache().define('item', { load: held().load, freshFor: '1h', loadTimeout: 20 })
  await expect(items.get(1, { deadline: '10s' })).rejects.toMatchObject({ _tag: 'LoadTimedOut' })
  expect((await until(() => spans('load item')[0], 2000)).attributes).toMatchObject({
    'freshet.outcome': 'timedOut',
    'error.type': 'LoadTimedOut',
  })
})

test('a loader that passes on the abort of a read of its own has failed, and one that is given up was aborted', async () => {
  const { cache, spans } = await telemetry()
  const instrumented = cache()
  const inner = instrumented.define('inner', { load: held().load, freshFor: '1h', onAbandon: 'abort' })
  const leaving = new AbortController()
  const load = () => inner.get(1, { signal: leaving.signal })
  const reading = instrumented.define('outer', { load, freshFor: '1h' }).get(1)
  await until(() => instrumented.stats().resources.inner.runningLoads === 1)
  leaving.abort()
  await expect(reading).rejects.toMatchObject({ _tag: 'Aborted' })
  expect(spans('load outer')[0].attributes['freshet.outcome']).toBe('failed')
  expect((await until(() => spans('load inner')[0])).attributes['freshet.outcome']).toBe('aborted')
})

test.each([{ meterProvider: {} }, { tracerProvider: 'global' }, { labels: {} }])(
  'refuses the option %o by name',
  (options) => expect(() => instrument(createCache(), options)).toThrow(`\`${Object.keys(options)[0]}\``),
)

test('a batch is one span, and stopping ends spans and observations', async () => {
  const { cache, spans, scrape } = await telemetry()
  const instrumented = cache()
  const items = instrumented.define('item', {
    loadMany: (ids) => new Map(ids.map((id) => [id, id])),
    freshFor: '1h',
  })
  await items.getMany([1, 2, 3])
  expect((await scrape())['loads_total{resource="item"}']).toBe(3)
  instrumented.stop()
  await items.get(4)
  expect(spans('load item').map(({ attributes }) => attributes['freshet.keys'])).toEqual([3])
  expect((await scrape())['loads_total{resource="item"}']).not.toBe(4)
})

test('reports getOrSet by kind of key, and never by id', async () => {
  const { cache, scrape } = await telemetry()
  const own = cache(memoryStore(), {})
  for (let id = 0; id < 15; id++) await own.getOrSet(['user', `secret-${id}`], () => id, { freshFor: '1h' })
  await own.getOrSet(['user', 'secret-0'], () => 0, { freshFor: '1h' })
  await own.getOrSet('secret:profile', () => 'profile', { freshFor: '1h' })

  const samples = await scrape()
  const loadsOf = (kind) => samples[`loads_total{resource="getOrSet",kind="${kind}"}`]
  expect([loadsOf('user'), loadsOf('other')]).toEqual([6, 10])
  expect(samples['hits_total{resource="getOrSet",kind="user",tier="local"}']).toBe(1)
  expect(Object.keys(samples).join()).not.toContain('secret')
})
