// Stands in for a deployment: a Redis, a database, the built page and two server processes.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { startServer as startRedis } from '../../../dist/src/cli/server/start.js'
import { launchPostgres } from './local-postgres.js'
import { createPostgresDatabase } from './postgres-database.js'
import type { Settings } from './server.js'
import { createDatabase } from './sqlite-database.js'

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url))

async function spawnServer(settings: Settings) {
  // Arguments would show the URLs' passwords to every user of the machine.
  const env = { ...process.env, SETTINGS: JSON.stringify(settings) }
  const child = fork(here('server.ts'), { env, execArgv: ['--import', 'tsx'] })
  const exited = once(child, 'exit').then(([code]) => code as number | null)
  const [port] = await Promise.race([
    once(child, 'message') as Promise<[number]>,
    exited.then(() =>
      Promise.reject(new Error(`Server ${settings.name} did not start. Is its port taken? Set PORT.`)),
    ),
  ])
  const stop = (signal: NodeJS.Signals) => {
    child.kill(signal)
    return exited
  }
  return { port, stop }
}

async function startServer(settings: Settings) {
  let running = await spawnServer(settings)
  const { port } = running
  return {
    name: settings.name,
    url: `http://127.0.0.1:${port}`,
    /** Resolves with the exit code. */
    stop: (signal: NodeJS.Signals = 'SIGTERM') => running.stop(signal),
    start: async () => void (running = await spawnServer({ ...settings, port })),
  }
}

/**
 * The servers listen on `port` and the next, or on free ports if it is 0. Without a URL, a Redis is started.
 * `postgres` is a URL, or `true` to start one. Without it, the database is an SQLite file.
 */
export async function startFleet(port: number, givenRedisUrl?: string, postgres?: string | boolean) {
  const ends: (() => Promise<unknown>)[] = []
  const stop = async () => {
    const errors: unknown[] = []
    for (const end of ends.splice(0).reverse()) await end().catch((error: unknown) => errors.push(error))
    if (errors.length > 0) throw errors[0]
  }
  try {
    const folder = await mkdtemp(join(tmpdir(), 'freshet-catalog-'))
    ends.push(() => rm(folder, { recursive: true }))

    let postgresUrl = postgres || undefined
    if (postgresUrl === true) {
      const local = await launchPostgres()
      ends.push(local.remove)
      postgresUrl = local.url()
    }
    const sqliteFile = join(folder, 'catalog.db')
    if (postgresUrl) ends.push(await createPostgresDatabase(postgresUrl))
    else createDatabase(sqliteFile)

    const pageFolder = join(folder, 'page')
    await build({
      entryPoints: ['index.html', 'main.tsx', 'style.css'].map((file) => here(`page/${file}`)),
      loader: { '.html': 'copy' },
      bundle: true,
      format: 'esm',
      outdir: pageFolder,
    })

    const redis = givenRedisUrl ? { url: givenRedisUrl, stop: async () => {} } : await startRedis()
    ends.push(redis.stop)

    // Each run has a new database, so it must not read the last run's cached values.
    const shared = {
      redisUrl: redis.url,
      prefix: `catalog-${randomUUID().slice(0, 8)}`,
      postgresUrl,
      sqliteFile,
      pageFolder,
    }
    const a = await startServer({ ...shared, name: 'A', port })
    ends.push(a.stop)
    const b = await startServer({ ...shared, name: 'B', port: port && port + 1 })
    ends.push(b.stop)
    return { a, b, postgresUrl, stop }
  } catch (error) {
    await stop()
    throw error
  }
}
