import { EventEmitter } from 'node:events'
import { PassThrough } from 'node:stream'
import { stripVTControlCharacters } from 'node:util'
import { expect, test } from 'vitest'
import { type Request, top } from '../../../src/cli/top/command.js'
import type { Snapshot } from '../../../src/cli/top/monitor.js'
import type { Terminal } from '../../../src/cli/top/terminal.js'
import { createCache } from '../../../src/index.js'
import { redisStore } from '../../../src/redis/index.js'
import {
  type Address,
  cleanUp,
  closeNow,
  committed,
  connect,
  startProxy,
  startRedis,
  until,
} from '../../support/index.js'
import { run } from '../run.js'

const urlOf = ({ host, port }: Address, user = '') => `redis://${user}${host}:${port}`
const targetOf = (url: string, prefix = 'shop') => ({ url, prefix, keyPrefix: undefined })

/** A process that reads one key all the time. */
async function busyProcess(address: Address) {
  const cache = createCache({ store: redisStore(urlOf(address)), prefix: 'shop' })
  cache.events$.subscribe()
  const product = cache.define('product', { load: (id: string) => id, freshFor: '1m' })
  await product.get('secret')
  await committed(cache)
  const timer = setInterval(() => void product.get('secret').catch(() => {}), 5)
  cleanUp(() => (clearInterval(timer), closeNow(cache)))
  return cache
}

function terminal({ isTTY = true, colored = false } = {}) {
  const rows: string[] = []
  const state = { raw: false, written: '' }
  const stdin = Object.assign(new PassThrough(), {
    isTTY,
    setRawMode: (raw: boolean) => ((state.raw = raw), stdin),
  })
  const stdout = Object.assign(new EventEmitter(), {
    isTTY,
    columns: 80,
    rows: 24,
    hasColors: () => colored,
    write(text: string) {
      state.written += text
      for (const part of text.split(/(?=.\[\d+H)/)) {
        const row = /^.\[(\d+)H/.exec(part)?.[1]
        if (row) rows[Number(row) - 1] = stripVTControlCharacters(part)
      }
    },
  })
  const host = Object.assign(new EventEmitter(), { stdin, stdout, env: {} })
  const shows = (pattern: RegExp) =>
    until(() => pattern.test(rows.join('\n'))).catch(() => expect(rows.join('\n')).toMatch(pattern))
  return { host, state, rows, shows }
}

function start(url: string, screen = terminal(), request: Partial<Request> = {}, prefix?: string) {
  const outcome = top(
    targetOf(url, prefix),
    { filter: '', every: '100ms', ...request },
    screen.host as unknown as Terminal,
  )
  cleanUp(() => (screen.host.emit('SIGTERM'), outcome.catch(() => {})))
  return { ...screen, outcome }
}

async function once(url: string, request: Partial<Request> = {}, prefix?: string) {
  const { ok, text, data } = await start(
    url,
    terminal({ isTTY: false }),
    { every: '800ms', ...request },
    prefix,
  ).outcome
  return { ok, text, data: data as Snapshot }
}

test('with --json it prints the figures of the fleet, and no key', async () => {
  const redis = await startRedis()
  await Promise.all([busyProcess(redis), busyProcess(redis)])
  const { code, stdout } = await run(['top', urlOf(redis), '--prefix', 'shop', '--json'])
  expect(code).toBe(0)
  expect(stdout).not.toContain('secret')
  const { processes, resources, unheard, redis: contents } = JSON.parse(stdout) as Snapshot
  expect(processes).toMatchObject([{ health: 'ok' }, { health: 'ok' }])
  expect(resources).toMatchObject([{ name: 'product', processes: 2, hitRatio: 1, loadsPerSecond: 0 }])
  expect(resources[0].readsPerSecond).toBeGreaterThan(0)
  expect(contents?.shares).toContainEqual({ name: 'product', keys: 1, bytes: expect.any(Number) })
  expect(unheard).toBe(0)
})

test('into a pipe it prints once, as plain text, and splits getOrSet only on request', async () => {
  const redis = await startRedis()
  const cache = await busyProcess(redis)
  for (let id = 0; id < 12; id++) await cache.getOrSet(['basket', id], () => id, { freshFor: '1m' })
  const [plain, split] = await Promise.all([
    once(urlOf(redis)),
    once(urlOf(redis), { kinds: true, filter: 'GET' }),
  ])
  expect(plain.text).toMatch(/^product +\d/m)
  expect(plain.text).not.toContain('\x1b')
  expect(JSON.stringify(plain)).not.toContain('basket')
  expect(split.data.resources.map(({ name }) => name)).toEqual([
    'getOrSet',
    'getOrSet:basket',
    'getOrSet:other',
  ])
})

test('it fails, and says why, with a wrong prefix or a user without channels, and works on a full Redis', async () => {
  const redis = await startRedis()
  const client = connect(redis)
  const cache = await busyProcess(redis)
  await client.acl('SETUSER', 'deaf', 'on', '>word', '~*', 'resetchannels', '+@all')
  const [wrong, deaf] = await Promise.all([
    once(urlOf(redis), {}, 'freshet'),
    once(urlOf(redis, 'deaf:word@')),
  ])
  expect(wrong).toMatchObject({ ok: false, text: expect.stringContaining('Did you mean --prefix shop?') })
  expect(deaf).toMatchObject({ ok: false, text: expect.stringContaining('No answer can arrive') })
  expect(JSON.stringify(deaf)).not.toContain('word')

  await client.config('SET', 'maxmemory', '1')
  for (const id of [1, 2, 3]) await cache.getOrSet(['basket', id], () => id, { freshFor: '1m' })
  // Its answers are stored, which must not pass for a recovery.
  const full = await once(urlOf(redis), { every: '1.5s', filter: 'product' })
  expect(full).toMatchObject({
    ok: true,
    data: { resources: [{ name: 'product' }], processes: [{ health: 'unhealthy' }] },
  })
})

test('it follows a process that stops answering, one that closes, and a Redis that goes away and returns', async () => {
  const redis = await startRedis()
  const proxy = await startProxy(redis)
  const cutOff = await startProxy(redis)
  const [, , closing] = await Promise.all([busyProcess(redis), busyProcess(cutOff), busyProcess(redis)])
  const { shows, rows } = start(urlOf(proxy))
  await shows(/ 3 processes[^]*Every process is healthy[^]*›product +[▁-▇]{2}/)

  proxy.silence()
  await shows(/Cannot ask the processes[^]* unknown /)
  expect(rows.join()).not.toMatch(/silent/i)
  proxy.heal()
  await shows(/Every process is healthy/)

  await closing.close()
  await shows(/· 2 processes[^]*Every process is healthy/)
  cutOff.silence()
  await shows(/1 of 2 processes[^]*! Silent[^]* silent \d+s[^]* ok /)
  cutOff.heal()
})

test('it shows what is disabled, also when no process is left to say so', async () => {
  const redis = await startRedis()
  const cache = await busyProcess(redis)
  const { shows } = start(urlOf(redis))
  await cache.disable('product')
  await shows(/! Caching is disabled: product[^]*›product .* off +off /)
  await cache.disable()
  await cache.enable('product')
  await shows(/! Caching is disabled for every resource except: product[^]*›product .*% /)
  await cache.close()
  expect((await once(urlOf(redis))).data.disabled).toEqual({ all: true, resources: [], except: ['product'] })
})

test.for(['q', '\x03', 'SIGTERM', 'an error'])('it gives the terminal back after %j', async (ending) => {
  const { host, state, shows, outcome } = start(urlOf(await startRedis()))
  await shows(/q quit/)
  expect(state.raw).toBe(true)
  if (ending === 'SIGTERM') host.emit(ending)
  else if (ending === 'an error')
    Object.defineProperty(host.stdout, 'columns', { get: () => expect.fail('broken') })
  else host.stdin.write(ending)
  expect(await outcome.then(({ ok }) => ok, String)).toEqual(
    ending === 'an error' ? expect.stringContaining('broken') : true,
  )
  expect(state.raw).toBe(false)
  expect(state.written.endsWith('\x1b[?7h\x1b[?25h\x1b[?1049l')).toBe(true)
  expect(host.eventNames()).toEqual([])
})

test.for([true, false])('it follows keys and resizes (colour: %s)', async (colored) => {
  const redis = await startRedis()
  await busyProcess(redis)
  const { host, state, rows, shows } = start(urlOf(redis), terminal({ colored }))
  await shows(/›product/)
  host.stdin.write('\r')
  await shows(/define · version 1/)
  Object.assign(host.stdout, { columns: 50, rows: 30 }).emit('resize')
  expect(Math.max(...rows.map(({ length }) => length))).toBe(50)
  expect(rows[29]).toContain('q quit')
  expect(/\[\d+m/.test(state.written)).toBe(colored)
})

test.for([{ sort: 'size' }, { every: '5' }, { every: '2h' }])('%j is refused', (request) =>
  expect(start('redis://127.0.0.1:0', terminal(), request).outcome).rejects.toThrow(/^--(sort|every) /),
)
