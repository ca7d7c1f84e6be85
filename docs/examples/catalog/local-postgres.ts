// Starts a PostgreSQL for the example and for the tests.
import { type ChildProcess, execFile, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFile, chown, mkdtemp, rm } from 'node:fs/promises'
import { type AddressInfo, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { locatePostgres } from './locate-postgres.js'

const LOOPBACK = '127.0.0.1'

/** PostgreSQL refuses to run as root. */
function owner(): { uid?: number; gid?: number } {
  if (process.getuid?.() !== 0) return {}
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody']))
  return { uid: id('-u'), gid: id('-g') }
}

export async function unusedPort() {
  const probe = createServer()
  await once(probe.listen(0, LOOPBACK), 'listening')
  const { port } = probe.address() as AddressInfo
  await once(probe.close(), 'close')
  return port
}

/** A PostgreSQL of the caller's own, on a free loopback port. `ALTER SYSTEM` can override its `settings`. */
export async function launchPostgres(
  settings: Record<string, string | number> = {},
  /** The folder of a stopped server, which this one copies to be its standby. */
  primary?: string,
) {
  const programs = locatePostgres()
  if (!programs)
    throw new Error('Put PostgreSQL 15 or later on PATH. On Debian, run: sudo apt-get install postgresql')
  const folder = await mkdtemp(join(tmpdir(), 'freshet-postgres-'))
  const as = { ...owner(), cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  if (as.uid) await chown(folder, as.uid, as.gid!)
  const port = await unusedPort()
  const all = {
    port,
    listen_addresses: LOOPBACK,
    unix_socket_directories: '',
    wal_level: 'logical',
    max_slot_wal_keep_size: '1GB',
    max_replication_slots: 100,
    fsync: 'off',
    ...settings,
  }
  const initdb = ['-D', folder, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-sync']
  if (primary) await promisify(execFile)('sh', ['-c', 'cp -a "$0"/. . && touch standby.signal', primary], as)
  else await promisify(execFile)(join(programs, 'initdb'), initdb, as)
  const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`)
  await appendFile(join(folder, 'postgresql.conf'), lines.join(''))

  /** Runs one of PostgreSQL's programs, which ends with this process however that ends. */
  function run(program: string, ...args: string[]) {
    // Detached, so that Ctrl-C does not stop it before its clients.
    const child = spawn(resolve(programs!, program), args, {
      ...as,
      detached: true,
      stdio: ['ignore', 'ignore', 'pipe'],
    })
    const guard = spawn('/bin/sh', ['-c', 'read -r done || kill -QUIT "$0"', String(child.pid)], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    })
    guard.stdin.on('error', () => undefined)
    child.once('exit', () => guard.stdin.end('\n'))
    child.stderr.resume()
    return child
  }

  let server: ChildProcess
  let ended: Promise<unknown>
  const start = () =>
    new Promise<void>((resolve, reject) => {
      let log = ''
      server = run('postgres', '-D', folder)
      ended = once(server, 'exit').then(() => reject(new Error(`PostgreSQL did not start:\n${log}`)))
      server.stderr!.on('data', (chunk) => {
        log = (log + chunk).slice(-4000)
        if (/ready to accept (read-only )?connections/.test(log)) resolve()
      })
    })
  /** `crash` ends it without a checkpoint, so that it recovers from its WAL. */
  const stop = async (how: 'cleanly' | 'crash' = 'cleanly') => {
    server.kill(how === 'crash' ? 'SIGQUIT' : 'SIGINT')
    await ended
  }
  const remove = async () => {
    await stop('crash')
    await rm(folder, { recursive: true, force: true, maxRetries: 3 })
  }
  await start().catch((error: unknown) => remove().then(() => Promise.reject(error)))
  const url = (database = 'postgres', user = 'postgres') =>
    `postgres://${user}@${LOOPBACK}:${port}/${database}`
  return { host: LOOPBACK, port, folder, url, start, stop, remove, run }
}
