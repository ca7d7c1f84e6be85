// A real application, compiled by tsc with Nest's settings, as two processes on one Redis.
import { execFile, fork } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { promisify } from 'node:util'
import { beforeAll, expect, test } from 'vitest'
import { cleanUp, startRedis, until } from '../support/index.js'

const database = { name: 'kettle', queries: 0, answering: Promise.resolve<unknown>(undefined) }
const origin = createServer((request, response) => {
  const name = new URL(request.url!, 'http://database').searchParams.get('name')
  if (name) database.name = name
  else database.queries++
  void database.answering.then(() => response.end(database.name))
}).listen(0, '127.0.0.1')
cleanUp(() => origin.close())

async function startShop(redisUrl: string) {
  const databaseUrl = `http://127.0.0.1:${(origin.address() as AddressInfo).port}`
  const child = fork('.cache/nest/test/nest/shop.js', [redisUrl, databaseUrl], { execArgv: [] })
  cleanUp(() => child.kill('SIGKILL'))
  const [url] = await once(child, 'message')
  const send = (path: string, init?: RequestInit) => fetch(`${url}/${path}`, init)
  return { child, send, get: async (path: string, init?: RequestInit) => (await send(path, init)).text() }
}

let shops: Awaited<ReturnType<typeof startShop>>[]
beforeAll(async () => {
  // This also checks `types.ts`.
  const compiled = promisify(execFile)('node_modules/.bin/tsc', ['-p', 'test/nest']).catch((error) => error)
  const [{ stdout }, redis] = await Promise.all([
    compiled,
    startRedis(['--maxmemory', '50mb', '--maxmemory-policy', 'allkeys-lru']),
  ])
  expect(stdout).toBe('')
  shops = await Promise.all([startShop(redis.url), startShop(redis.url)])
})

test('a hundred requests to two processes make one query', async () => {
  database.answering = until(async () =>
    (await Promise.all(shops.map((shop) => shop.get('lease-waits')))).some(Number),
  )
  const names = await Promise.all(Array.from({ length: 100 }, (_, n) => shops[n % 2].get('products/1')))
  await database.answering
  expect([new Set(names), database.queries]).toEqual([new Set(['kettle']), 1])
})

test.each(['above', 'below'])('routes, pipes and guards work %s @Cached', async (route) => {
  const staff = { headers: { role: 'staff' } }
  const first = await shops[0].get(`${route}/5`, staff)
  expect(first).toMatch(/^\[5,\d]$/)
  expect(await shops[1].get(`${route}/5`, staff)).toBe(first)
  expect((await shops[0].send(`${route}/5`)).status).toBe(403)
})

test("one process streams another's write, and an open stream does not hold up a shutdown", async () => {
  const streams = await Promise.all(
    shops.map(async (shop) => {
      const { body } = await shop.send('products/7/live')
      const stream = { text: '', ended: Promise.resolve() }
      const write = (text: string) => void (stream.text += text)
      stream.ended = body!.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write }))
      // The process that is left is killed with its stream open.
      stream.ended.catch(() => {})
      return stream
    }),
  )
  const shown = () => streams.map(({ text }) => text.match(/(?<=data: ).*/g)?.join())
  await expect.poll(shown, { timeout: 15_000 }).toEqual(['kettle', 'kettle'])

  const put = { method: 'PUT', headers: { 'content-type': 'application/json' }, body: '{"name":"pan"}' }
  expect(await shops[0].get('products/7', put)).toBe('pan')
  await expect.poll(shown, { timeout: 15_000 }).toEqual(['kettle,pan', 'kettle,pan'])

  shops[0].child.kill('SIGTERM')
  expect(await once(shops[0].child, 'exit')).toEqual([null, 'SIGTERM'])
  await streams[0].ended
  await expect.poll(shown, { timeout: 15_000 }).toEqual(['kettle,pan', 'kettle,pan,closed'])
})
