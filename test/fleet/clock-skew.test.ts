import { fork } from 'node:child_process'
import { expect, test } from 'vitest'
import { exchangeCalls } from '../../src/cli/rehearse/calls.js'
import { cleanUp, startRedis, until } from '../support/index.js'
import type { SkewedHost } from './skewed-host.js'

test('hosts whose clocks are 15 minutes off read, write and expire values as any other does', async () => {
  const server = await startRedis()
  let loads = 0
  const start = async (skewMs: number) => {
    const program = new URL('skewed-host.ts', import.meta.url)
    const child = fork(program, [server.url, String(skewMs)], { execArgv: ['--import', 'tsx'] })
    cleanUp(() => child.kill())
    const call = await new Promise<ReturnType<typeof exchangeCalls<SkewedHost>>>((resolve) => {
      const call = exchangeCalls<SkewedHost>(child, {
        load: async () => ++loads,
        ready: async () => resolve(call),
      })
    })
    expect(Math.abs((await call('now')) - Date.now() - skewMs)).toBeLessThan(5000)
    return call
  }
  const hosts = await Promise.all([-900_000, 0, 900_000].map(start))
  const allRead = (value: number) =>
    until(
      async () => (await Promise.all(hosts.map((host) => host('get')))).every((got) => got === value),
      3300,
    )

  await allRead(1)
  for (const [i, host] of hosts.entries()) {
    await host('set', -1 - i)
    await allRead(-1 - i)
    for (const write of ['invalidate', 'invalidateTag', 'invalidateAll'] as const) {
      const next = loads + 1
      await host(write)
      expect(await host('get')).toBe(next)
      await allRead(next)
    }
  }

  const lifetimes = hosts.map(async (loader, i) => {
    const startMs = performance.now()
    const first = await loader('getShort', `k${i}`)
    const reader = hosts[(i + 1) % 3]!
    await until(async () => (await reader('getShort', `k${i}`)) !== first)
    return performance.now() - startMs
  })
  for (const lifetimeMs of await Promise.all(lifetimes)) {
    expect(lifetimeMs).toBeGreaterThan(950)
    expect(lifetimeMs).toBeLessThan(1600)
  }
})
