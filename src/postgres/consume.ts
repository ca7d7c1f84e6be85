// One turn of this process as the reader of the slot. Any failure ends the turn, and the next turn, here or in
// another process, begins again at the last confirmed position.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type pg from 'pg'
import type { Cache } from '../index.js'
import type { Bookmark, Place } from './bookmark.js'
import { ANSWER_KEPT_MS, isMarkOf } from './catch-up.js'
import type { Database, Server, Slot } from './database.js'
import { databaseError, storeError } from './errors.js'
import type { Invalidator } from './invalidator.js'
import type { Monitor } from './monitor.js'
import type { Settings } from './options.js'
import type { Reporter } from './reporter.js'
import { replicationError } from './setup.js'
import { type Peer, Stream } from './stream.js'
import type { Announcer } from './track/announcer.js'
import type { DefinitionWatch } from './track/definition-watch.js'
import type { PartRecords } from './track/records.js'
import { onceVisible } from './visibility.js'

/** How often a process looks at the slot, and how often its reader confirms. */
export const INTERVAL_MS = 1000
/** In a bookmark, it has the next reader invalidate all tracked values. */
const UNKNOWN = '?'
const OBJECT_IN_USE = '55006'

export interface Deps {
  readonly cache: Cache
  readonly settings: Settings
  readonly bookmark: Bookmark
  readonly database: Database
  readonly announcer: Announcer
  readonly definitions: DefinitionWatch
  readonly records: PartRecords
  readonly invalidator: Invalidator
  readonly monitor: Monitor
  readonly reporter: Reporter
}

/** Rejects with `Closed` if the cache is closed. It sends nothing to the store. */
export const assertOpen = (cache: Cache): Promise<void> => cache.invalidateTag([])

/** Resolves if another process took the slot first, or `closing` is aborted. Otherwise it rejects in the end. */
export async function consume(
  deps: Deps,
  { server, slot }: { server: Server; slot: Slot },
  closing: AbortSignal,
  onStart: () => void,
): Promise<void> {
  const { settings, bookmark, definitions, monitor, reporter } = deps
  const turn = new AbortController()
  const end = (reason?: unknown): void => turn.abort(reason)
  const ended = once(turn.signal, 'abort')
  const failed = (cause: unknown): void =>
    end((cause as pg.DatabaseError).code === OBJECT_IN_USE ? null : replicationError(cause, server, settings))
  const leave = (): void => end(null)
  let start!: (started: true) => void
  const started = new Promise<true>((resolve) => (start = resolve))
  const stream = new Stream(settings, { started: () => start(true), failed })
  void ended.then(() => stream.close())
  closing.addEventListener('abort', leave)
  try {
    const peer = (await Promise.race([stream.connect().catch(failed), ended])) as Peer
    if (!turn.signal.aborted) {
      await bookmark.open(`${peer.system}/${settings.slot}`)
      await definitions.resume(bookmark.definitions)
      const place = placeOf(deps, server)
      if (!(await monitor.coverIfNew(slot))) await coverIfMissed(deps, place)
      await bookmark.move(place)
    }
    if (!turn.signal.aborted) stream.start()
    await Promise.race([started, ended])
    if (!turn.signal.aborted) {
      reporter.emit({ _tag: 'Consuming', consuming: true })
      onStart()
      const progress = { handled: 0n }
      // Apart from the confirmations, since those can wait for a long `invalidateAll`.
      const alive = setInterval(() => stream.report(), INTERVAL_MS)
      await Promise.all([
        handle(deps, stream, progress, turn.signal).catch(end),
        confirm(deps, stream, progress, peer.pid, turn.signal).catch(end),
      ])
      clearInterval(alive)
      if (progress.handled > BigInt(slot.confirmed ?? 0)) monitor.noteRead()
      reporter.emit({ _tag: 'Consuming', consuming: false })
    }
  } catch (error) {
    end(error)
  }
  closing.removeEventListener('abort', leave)
  if (turn.signal.reason !== null) throw turn.signal.reason
}

const placeOf = ({ monitor, definitions }: Deps, { slot, publication }: Server): Place => ({
  position: BigInt(slot?.confirmed ?? 0),
  publication: publication?.revision ?? '',
  schema: monitor.schema,
  definitions: definitions.digest,
})

async function coverIfMissed({ bookmark, invalidator }: Deps, place: Place): Promise<void> {
  const reason = bookmark.missedBy(place)
  if (reason) await invalidator.invalidateAll(reason)
}

interface Progress {
  /** Every change before this position has been through its handlers. */
  handled: bigint
}

async function handle(deps: Deps, stream: Stream, progress: Progress, signal: AbortSignal): Promise<void> {
  const { database, announcer, invalidator } = deps
  for (let batch; (batch = await stream.next());) {
    for await (const visible of onceVisible(database, batch.changes, signal)) {
      await announcer.announce(visible)
      await invalidator.apply(visible, signal)
    }
    if (batch.end > progress.handled) progress.handled = batch.end
    // Later changes do not wait for it. If it fails, the mark is written again.
    answer(deps, batch.marks).catch(() => undefined)
  }
}

/** Tells the callers of `caughtUp` that everything before their marks has been invalidated. */
async function answer(
  { cache, settings, definitions, records }: Deps,
  marks: readonly string[],
): Promise<void> {
  const own = marks.filter((mark) => isMarkOf(settings.slot, mark))
  if (own.length === 0) return
  await definitions.look()
  if (cache.stats().store.pendingWrites === 0) await records.take(own, ANSWER_KEPT_MS)
}

async function confirm(
  deps: Deps,
  stream: Stream,
  progress: Progress,
  pid: number,
  signal: AbortSignal,
): Promise<never> {
  const { cache, bookmark, definitions, monitor, reporter } = deps
  for (;;) {
    await sleep(INTERVAL_MS, undefined, { signal })
    // Taken first: the checks that follow vouch only for what was handled before them.
    const { handled } = progress
    const { server, slot } = await monitor.look(pid)
    if (slot.pid !== pid) throw databaseError(new Error('The server has closed the replication connection.'))
    await assertOpen(cache)
    await definitions.lookIfDue()
    const place = placeOf(deps, server)
    await coverIfMissed(deps, place)
    const { pendingWrites, healthy } = cache.stats().store
    // Another process may still reach the store, so this one gives up the slot.
    if (pendingWrites > 0 && !healthy) throw storeError()
    if (pendingWrites > 0) reporter.emit({ _tag: 'Error', error: storeError() })
    // While it catches up, the server reports positions that were confirmed before.
    const position = pendingWrites === 0 && handled > place.position ? handled : place.position
    const isMarked = await bookmark
      .move({ ...place, position, ...(pendingWrites > 0 && { definitions: UNKNOWN }) })
      .then(
        () => true,
        () => false,
      )
    stream.confirm(isMarked ? position : place.position)
  }
}
