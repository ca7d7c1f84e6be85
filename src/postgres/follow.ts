import { setTimeout as sleep } from 'node:timers/promises'
import type { ClientBase, Pool } from 'pg'
import type { Observable } from 'rxjs'
import { coreOf } from '../cache/core.js'
import { type Cache, CacheError, type Duration } from '../index.js'
import { Options } from '../options/options.js'
import { Bookmark } from './bookmark.js'
import { CatchUp } from './catch-up.js'
import { assertOpen, consume, type Deps, INTERVAL_MS } from './consume.js'
import { Database } from './database.js'
import { databaseError, FeedError, isOutage, storeError } from './errors.js'
import type { FeedEvent, FeedStats } from './events.js'
import { FeedCap } from './feed-cap.js'
import { Invalidator } from './invalidator.js'
import { Monitor } from './monitor.js'
import { type FollowOptions, settingsOf } from './options.js'
import { Reporter } from './reporter.js'
import { Announcer } from './track/announcer.js'
import { DefinitionWatch } from './track/definition-watch.js'
import { PartRecords } from './track/records.js'
import { Tracker } from './track/tracker.js'
import { UnpublishedTables } from './track/unpublished.js'

const CATCH_UP_MS = 5000

/** One process's part in following a database. */
export interface Feed {
  /** Lag, errors and changes of role. While nobody subscribes, each error is given once as a process warning. */
  readonly events$: Observable<FeedEvent>
  readonly stats: () => FeedStats
  /** Makes each query that a loader runs through this `pg` pool or client a dependency of its value. Gives it back. */
  readonly track: <Target extends Pool | ClientBase>(target: Target) => Target
  /**
   * Resolves when everything that was committed before the call has been invalidated, as far as this process can see. After
   * `deadline` (5 s) it rejects with the `CacheError` `DeadlineExceeded`.
   */
  readonly caughtUp: (options?: { readonly deadline?: Duration | undefined }) => Promise<void>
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
  const cap = new FeedCap(core, reporter)
  const monitor = new Monitor(database, settings, invalidator, reporter, cap)
  const records = new PartRecords(core, settings.slot)
  const announcer = new Announcer(database, records, settings)
  const definitions = new DefinitionWatch(database, settings.publication, records, announcer)
  const bookmark = new Bookmark(core)
  const deps = {
    cache,
    settings,
    bookmark,
    database,
    announcer,
    definitions,
    records,
    invalidator,
    monitor,
    reporter,
  }
  const unpublished = new UnpublishedTables(database, settings, reporter)
  const tracker = new Tracker(core, settings, records, (...found) => unpublished.report(...found))
  const catchUp = new CatchUp(core, database, records, settings.slot)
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
      .finally(() => (cap.lift(), catchUp.close(), database.close()))
      .then(() => reporter.complete(), reject)
  })
  reporter.open()
  return {
    events$: reporter.events$,
    stats: () => reporter.stats(),
    track: (target) => (tracker.track(target), target),
    async caughtUp(given) {
      const deadlineMs =
        new Options(given, 'caughtUp', ['deadline']).finiteDuration('deadline') ?? CATCH_UP_MS
      await catchUp.wait(deadlineMs)
    },
    close() {
      closing.abort()
      return stopped
    },
  }
}
