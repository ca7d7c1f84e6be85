// The application starts the feed with a function of its own, so this entry needs neither pg nor its types.
import type { Observable } from 'rxjs'
import { type Cache, CacheError, type Duration } from '../index.js'
import type { FeedEvent, FeedStats } from '../postgres/events.js'

/** What `follow` gave the module's `feed` option. Name it as the type of a constructor's parameter, and Nest injects it. */
export abstract class FreshetFeed {
  abstract readonly events$: Observable<FeedEvent>
  abstract stats(): FeedStats
  /** Makes each query that a cached method runs through this `pg` pool or client a dependency of its value. Gives it back. */
  abstract track<Target extends object>(target: Target): Target
  /** Resolves when everything that was committed before the call has been invalidated. */
  abstract caughtUp(options?: { readonly deadline?: Duration | undefined }): Promise<void>
  abstract close(): Promise<void>
}

export type StartFeed = (cache: Cache) => Promise<Omit<FreshetFeed, 'track'>>

const FORM = '(cache) => follow(cache, { connection, slot })'

function refuse(): never {
  throw new CacheError('InvalidOption', `FreshetFeed needs an option of FreshetModule: \`feed: ${FORM}\`.`)
}

const MISSING: FreshetFeed = {
  get events$() {
    return refuse()
  },
  stats: refuse,
  track: refuse,
  caughtUp: async () => refuse(),
  close: async () => undefined,
}

/** Nest runs no shutdown hooks for an application that does not start, so a failure closes the cache. */
export async function startFeed(cache: Cache, start: StartFeed | undefined): Promise<FreshetFeed> {
  if (start === undefined) return MISSING
  try {
    const feed = typeof start === 'function' ? await start(cache) : undefined
    if (typeof feed?.close === 'function') return feed as FreshetFeed
    throw new CacheError(
      'InvalidOption',
      `The \`feed\` of FreshetModule must be a function that gives a feed: \`${FORM}\`.`,
    )
  } catch (error) {
    await cache.close({ drain: 0 }).catch(() => undefined)
    throw error
  }
}
