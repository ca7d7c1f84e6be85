import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join, relative } from 'node:path'
import { afterEach, expect, test, vi } from 'vitest'
import { locateServer } from '../../src/cli/server/locate.js'
import { LOOPBACK, startServer } from '../../src/cli/server/start.js'
import { cleanUp, connect, startRedis, until } from '../support/index.js'

afterEach(() => vi.unstubAllEnvs())

async function isFree(port: number) {
  const probe = createServer()
  await once(probe.listen(port, LOOPBACK), 'listening')
  return once(probe.close(), 'close')
}

test('a restart is empty and keeps the port', async () => {
  const server = await startRedis()
  const client = connect(server)
  await client.set('a', 1)
  await client.save()
  await server.restart()
  expect(await client.dbsize()).toBe(0)
})

test('a server does not outlive a parent that is killed with SIGKILL', async () => {
  const module = new URL('../../src/cli/server/start.ts', import.meta.url).href
  const script = `import('${module}').then((m) => m.startServer()).then((s) => console.log(String(s.port)))`
  const parent = spawn(process.execPath, ['--import', 'tsx', '-e', script])
  cleanUp(() => parent.kill('SIGKILL'))
  const port = Number(String(await once(parent.stdout, 'data')))
  await expect(isFree(port)).rejects.toThrow('EADDRINUSE')
  parent.kill('SIGKILL')
  await until(() => isFree(port))
})

test('a server that cannot start says why', async () => {
  await expect(startServer(['--maxmemory-policy', 'nonsense'])).rejects.toThrow(/did not start.*nonsense/s)
})

test('PATH may name a folder relatively, and what cannot be run there is passed over', async () => {
  const { path, env } = await locateServer()
  const folder = await mkdtemp(join(tmpdir(), 'freshet-path-'))
  cleanUp(() => rm(folder, { recursive: true }))
  await mkdir(join(folder, 'sources/redis-server'), { recursive: true })
  await writeFile(join(folder, 'redis-server'), '', { mode: 0o644 })
  vi.stubEnv('LD_LIBRARY_PATH', env.LD_LIBRARY_PATH)
  vi.stubEnv('PATH', [join(folder, 'sources'), folder, relative('.', dirname(path))].join(delimiter))
  expect((await locateServer()).path).toBe(path)
  expect(await connect(await startRedis()).ping()).toBe('PONG')
})

test('with no server and no apt, the error gives the command that installs one', async () => {
  vi.stubEnv('PATH', '')
  await expect(locateServer()).rejects.toThrow(/no redis-server or valkey-server on PATH.\nRun: \w+/)
})
