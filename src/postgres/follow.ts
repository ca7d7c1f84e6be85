import { setTimeout as sleep } from 'node:timers/promises'
import type { Observable } from 'rxjs'
import { coreOf } from '../cache/core.js'
import { type Cache, CacheError } from '../index.js'
import { Bookmark } from './bookmark.js'
import { assertOpen, consume, type Deps, INTERVAL_MS } from './consume.js'
import { Database } from './database.js'
import { databaseError, FeedError, isOutage, storeError } from './errors.js'
import type { FeedEvent, FeedStats } from './events.js'
import { Invalidator } from './invalidator.js'
import { Monitor } from './monitor.js'
import { type FollowOptions, settingsOf } from './options.js'
import { Reporter } from './reporter.js'

/** One process's part in following a database. */
export interface Feed {
  /** Lag, errors and changes of role. While nobody subscribes, each error is given once as a process warning. */
  readonly events$: Observable<FeedEvent>
  readonly stats: () => FeedStats
  /** Gives up the slot, waits for running handlers and disconnects. The slot itself stays. */
  readonly close: () => Promise<void>
}

function feedErrorOf(cause: unknown): FeedError {
  if (cause instanceof FeedError) return cause
  if (!(cause instanceof CacheError)) return databaseError(cause)
  return cause._tag === 'Closed'
    ? new FeedError('Closed', 'The cache is closed, so its feed has stopped. Close the feed first.', {
        cause,
      })
    : storeError(cause)
}

/** Reads the slot if it is free, until something fails. */
async function takeTurn(deps: Deps, closing: AbortSignal, onReady: () => void): Promise<void> {
  await assertOpen(deps.cache)
  const found = await deps.monitor.look()
  if (found.slot.pid !== null || closing.aborted) return
  const { pendingWrites, healthy } = deps.cache.stats().store
  if (pendingWrites > 0 && !healthy) throw storeError()
  await consume(deps, found, closing, onReady)
}

/**
 * Invalidates from PostgreSQL's log, whoever made the write. Every process may call it: one reads the slot, and
 * another takes over when that one dies. It rejects for a wrong option, or with the SQL that sets PostgreSQL up.
 * While PostgreSQL, the slot or the store is unavailable, it resolves, reports that and goes on trying.
 */
export async function follow(cache: Cache, options: FollowOptions): Promise<Feed> {
  const core = coreOf(cache)
  if (!core)
    throw new CacheError(
      'InvalidOption',
      'The first argument of `follow` must be a cache from `createCache`.',
    )
  const settings = settingsOf(options)
  const database = new Database(settings)
  const reporter = new Reporter(settings.slot)
  const invalidator = new Invalidator(cache, database, settings, reporter)
  const monitor = new Monitor(database, settings, invalidator, reporter)
  const deps = { cache, settings, bookmark: new Bookmark(core), database, invalidator, monitor, reporter }
  const closing = new AbortController()
  let isReady = false

  async function run(resolve: () => void): Promise<void> {
    const ready = (): void => {
      isReady = true
      resolve()
    }
    while (!closing.signal.aborted) {
      try {
        await takeTurn(deps, closing.signal, ready)
      } catch (cause) {
        const error = feedErrorOf(cause)
        if (!isReady && !isOutage(error)) throw error
        reporter.emit({ _tag: 'Error', error })
        if (error._tag === 'Closed') return
      }
      ready()
      await sleep(INTERVAL_MS, undefined, { signal: closing.signal }).catch(() => undefined)
    }
  }

  let stopped!: Promise<void>
  await new Promise<void>((resolve, reject) => {
    stopped = run(resolve)
      .finally(() => database.close())
      .then(() => reporter.complete(), reject)
  })
  reporter.open()
  return {
    events$: reporter.events$,
    stats: () => reporter.stats(),
    close() {
      closing.abort()
      return stopped
    },
  }
}
