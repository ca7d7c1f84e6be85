import { FORMAT } from '../../redis/records/format.js'
import { parseUrl } from '../connection.js'
import type { Outcome } from '../outcome.js'
import { checkPrefix } from '../flags.js'
import { currentId } from './format-1.js'
import { inPlaceConverter } from './in-place.js'
import { Renamer } from './renamed.js'
import { DROP } from './scripts.js'
import { type Server, type Servers, withServers } from './servers.js'
import { counted, Tally } from './tally.js'

export interface MigrateOptions {
  readonly prefix: string
  readonly keyPrefix?: string | undefined
  /** What the user vouches for: that this release has not run yet, or that 0.1.0 has run beside it and has stopped. */
  readonly when?: 'before-first-start' | 'after-rolling-deploy' | undefined
  readonly progress?: (step: string) => void
}

const PROGRESS_EVERY_MS = 500
/** A process of 0.1.0 that is in use gives its heartbeat key this TTL every second. */
const OLD_HEARTBEAT_TTL_MS = 600_000
const OLD_HEARTBEAT_EVERY_MS = 1000

const STILL_RUNNING =
  'A process of 0.1.0 was running a moment ago, and its invalidations do not reach a converted record. If it wrote ' +
  'after this began, stop it and run this again with --after-rolling-deploy.'

/** The name that a record's key has now, or nothing if it is not a record's key. `stem` ends before the resource. */
function currentName(key: string, stem: string): string | undefined {
  const idAt = key.indexOf(':', stem.length) + 1
  return idAt > stem.length + 1 ? key.slice(0, idAt) + currentId(key.slice(idAt)) : undefined
}

/** Converts a cache's records from format 1. It passes if none is left. */
export async function migrate(url: string, options: MigrateOptions): Promise<Outcome> {
  const { prefix, keyPrefix = '', when } = options
  checkPrefix(prefix)
  const stem = `${keyPrefix}${prefix}:`
  const tally = new Tally()
  const startMs = performance.now()
  const progress = throttled(options.progress)

  const oldReleaseRunning = await withServers(url, async (servers) => {
    const renamings = new Map<string, Set<string>>()
    let total = 0
    await forEachPage(servers, stem, (server) => async (keys) => {
      for (const key of keys) {
        const name = currentName(key, stem) as string
        if (name !== key) renamings.set(name, (renamings.get(name) ?? new Set<string>()).add(key))
      }
      if (when === 'after-rolling-deploy') await dropCurrentRecords(server, keys, tally)
      progress(`Scanning: ${counted((total += keys.length))} keys`)
    })
    if (when === 'after-rolling-deploy') await askToRecheckCopies(servers, url, prefix, keyPrefix)

    // These come first, because a record that keeps its name must go if a renamed one disputes that name.
    const policy = when === 'before-first-start' ? 'move' : when === undefined ? 'leave' : 'drop'
    await new Renamer(servers, stem, policy, tally).rename([...renamings], (done) =>
      progress(`Keys with new names: ${counted(done)} of ${counted(renamings.size)}`),
    )

    let done = 0
    await forEachPage(servers, stem, (server) => {
      const convert = inPlaceConverter(server, tally)
      return async (keys) => {
        await convert(keys.filter((key) => currentName(key, stem) === key))
        done = Math.min(total, done + keys.length)
        progress(`Converting: ${counted(done)} of ${counted(total)} keys`)
      }
    })

    const heartbeat = `${stem}:pulse`
    const silentMs = OLD_HEARTBEAT_TTL_MS - Number(await servers.of(heartbeat).send('pttl', heartbeat))
    return silentMs < Math.min(performance.now() - startMs + OLD_HEARTBEAT_EVERY_MS, OLD_HEARTBEAT_TTL_MS)
  })

  const elapsedMs = Math.round(performance.now() - startMs)
  const { counts, unreadableKeys } = tally
  const title = `Records under ${stem}*, after ${(elapsedMs / 1000).toFixed(1)} s`
  return {
    ok: tally.left === 0,
    data: { ...counts, unreadableKeys, oldReleaseRunning, elapsedMs },
    text: `${title}\n${tally.describe()}${oldReleaseRunning ? `\n\n${STILL_RUNNING}` : ''}`,
  }
}

/** Gives each server's handler the keys there that could be records. The servers are scanned side by side. */
async function forEachPage(
  servers: Servers,
  stem: string,
  handlerFor: (server: Server) => (keys: string[]) => Promise<void>,
): Promise<void> {
  await Promise.all(
    servers.all.map(async (server) => {
      const handle = handlerFor(server)
      for await (const keys of server.scan(stem))
        await handle(keys.filter((key) => currentName(key, stem) !== undefined))
    }),
  )
}

/** 0.1.0 takes a record of this format for another program's key, so its invalidations have left these alone. */
async function dropCurrentRecords(server: Server, keys: readonly string[], tally: Tally): Promise<void> {
  await Promise.all(
    keys.map(async (key) => {
      if (await server.run(DROP, key, String(FORMAT))) tally.add('overlapping', key)
    }),
  )
}

/** A process that hears a message which it does not know checks all its local copies against Redis. */
async function askToRecheckCopies(servers: Servers, url: string, prefix: string, keyPrefix: string) {
  const { pathname, searchParams } = parseUrl(url)
  const channel = `${prefix}:notices:${Number(pathname.slice(1) || searchParams.get('db'))}:${keyPrefix}`
  await servers.all[0]?.send('publish', channel, '["migrate"]')
}

/** Passes on the first message of each step, and then one now and then. A step's name ends at the colon. */
function throttled(show: MigrateOptions['progress']): (message: string) => void {
  let last = { step: '', atMs: 0 }
  return (message) => {
    const step = message.slice(0, message.indexOf(':'))
    if (step === last.step && performance.now() < last.atMs + PROGRESS_EVERY_MS) return
    last = { step, atMs: performance.now() }
    show?.(message)
  }
}
