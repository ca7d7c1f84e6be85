import { spawn, type ChildProcess } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { locateServer } from './locate.js'

export const LOOPBACK = '127.0.0.1'

/** A Redis server that this process started. It keeps nothing on disk and never outlives this process. */
export interface Server {
  readonly host: string
  readonly port: number
  readonly url: string
  /** Suspends it with SIGSTOP: its sockets stay open and nothing answers. */
  readonly freeze: () => void
  readonly thaw: () => void
  /** Crashes it with SIGKILL. */
  readonly kill: () => Promise<void>
  /** Kills it if it runs, and starts it on the same port: empty, or from what `SAVE` last wrote. */
  readonly restart: (from?: 'snapshot') => Promise<void>
  /** Kills it and removes its folder. */
  readonly stop: () => Promise<void>
}

/** Starts a server on a free loopback port. `args` are the server's own, or a function of the port. */
export async function startServer(
  args: readonly string[] | ((port: number) => readonly string[]) = [],
): Promise<Server> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort()
    try {
      return await startOn(port, typeof args === 'function' ? args(port) : args)
    } catch (error) {
      const taken = /already in use|Could not bind|Failed listening/.test(String(error))
      if (!taken || attempt === 5) throw error
    }
  }
}

/**
 * The range lies below the ports that the system hands out, so no outgoing connection takes the port of a
 * server that is restarting. So does the Cluster bus, which is 10,000 higher.
 */
async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 22_000)
    const probe = createServer()
    try {
      await once(probe.listen(port, LOOPBACK), 'listening')
      await once(probe.close(), 'close')
      return port
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error
    }
  }
}

async function startOn(port: number, args: readonly string[]): Promise<Server> {
  const program = await locateServer()
  const folder = await mkdtemp(join(tmpdir(), 'freshet-redis-'))
  const config = join(folder, 'redis.conf')
  await writeFile(config, `bind ${LOOPBACK}\nport ${port}\n`)

  let child: ChildProcess
  let ended: Promise<unknown>
  const launch = async (from?: 'snapshot') => {
    if (from !== 'snapshot') await rm(join(folder, 'dump.rdb'), { force: true })
    const options = args.includes('--sentinel') ? args : ['--save', '', ...args]
    child = spawn(program.path, [config, ...options], { cwd: folder, env: program.env })
    ended = new Promise((resolve) => child.once('close', resolve))
    killWithThisProcess(child, folder)
    await ready(child)
  }
  const kill = async () => {
    child.kill('SIGKILL')
    await ended
  }
  const stop = async () => {
    await kill()
    await rm(folder, { recursive: true, force: true, maxRetries: 3 })
  }

  await launch().catch(async (error: unknown) => {
    await stop()
    throw error
  })
  return {
    host: LOOPBACK,
    port,
    url: `redis://${LOOPBACK}:${port}`,
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT'),
    kill,
    restart: (from) => kill().then(() => launch(from)),
    stop,
  }
}

/** Reads the log and does not try the port, where a stranger's server might answer. */
const ready = (child: ChildProcess) =>
  new Promise<void>((resolve, reject) => {
    let log = ''
    const read = (chunk: Buffer) => {
      log = (log + chunk.toString()).slice(-2000)
      if (/Ready to accept connections|Sentinel ID is/.test(log)) resolve()
    }
    child.stdout?.on('data', read)
    child.stderr?.on('data', read)
    child.once('error', reject)
    child.once('close', () => reject(new Error(`The Redis server did not start:\n${log}`)))
  })

/** An exit handler would miss SIGKILL. The pipe to this shell closes however this process ends. */
function killWithThisProcess(child: ChildProcess, folder: string): void {
  if (child.pid === undefined) return
  const script = 'read -r done || { kill -9 "$0"; /bin/rm -rf "$1"; }'
  const guard = spawn('/bin/sh', ['-c', script, String(child.pid), folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  guard.stdin.on('error', () => undefined)
  child.once('exit', () => guard.stdin.end('\n'))
}
