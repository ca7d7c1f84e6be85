import * as TE from 'fp-ts/lib/TaskEither.js'
import { BehaviorSubject, filter, merge, type Observable, Subject, switchMap } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../store/clock.js'
import type { Ask, Reply, Session, RecordScope, Store } from '../store/port.js'

type Opening = Parameters<Store['open']>[0]
type Create = (clock: Clock) => Store

/** A part of the server's data that can be lost as a whole. Sessions move to its empty successor. */
class Table {
  readonly #create: () => Store
  readonly #sessions = new Map<BehaviorSubject<Session>, Opening>()
  #store: Store

  constructor(create: Create, world: Clock) {
    let generations = 0
    // A store mints generations from its time, so each starts a millisecond ahead of the last to repeat none.
    this.#create = () => {
      const aheadMs = ++generations
      return create({ now: () => world.now() + aheadMs, timer: (...args) => world.timer(...args) })
    }
    this.#store = this.#create()
  }

  open(opening: Opening): BehaviorSubject<Session> {
    const session$ = new BehaviorSubject(this.#store.open(opening))
    this.#sessions.set(session$, opening)
    return session$
  }

  close(session$: BehaviorSubject<Session>): void {
    if (this.#sessions.delete(session$)) session$.value.close()
  }

  lose(): void {
    this.#store = this.#create()
    for (const [session$, opening] of this.#sessions) {
      const old = session$.value
      session$.next(this.#store.open(opening))
      old.close()
    }
  }
}

const refusal = (): CacheError => new CacheError('StoreRefused', 'The simulated store is full.')

/** What a full store answers where it would have granted a lease. */
function denied(reply: Reply | CacheError, { take, after }: Ask): Reply | CacheError {
  if (reply instanceof CacheError || reply._tag !== 'Free' || take === 'never') return reply
  const { entry } = reply
  const servable = entry !== undefined && entry.freshMs + entry.staleMs > 0
  return take === 'miss' && servable && after === undefined
    ? reply
    : { _tag: 'Denied', entry, error: refusal() }
}

/** The far end of every link: a store, and the things that happen to a Redis server unannounced. */
export class Server {
  /** While this is set, leases and values are refused. Invalidations still work. */
  full = false
  readonly #clock: Clock
  readonly #records: Table
  readonly #tags: Table
  readonly #flushed$ = new Subject<void>()
  #muted = false

  constructor(create: Create, clock: Clock) {
    this.#clock = clock
    this.#records = new Table(create, clock)
    this.#tags = new Table(create, clock)
  }

  get flushed$(): Observable<void> {
    return this.#flushed$
  }

  open(prefix: string): Session {
    const opening = { prefix, clock: this.#clock }
    const records$ = this.#records.open(opening)
    const tags$ = this.#tags.open(opening)
    const heard = [records$, tags$].map((session$) => session$.pipe(switchMap((to) => to.notices$)))
    return {
      direct: true,
      notices$: merge(...heard).pipe(filter(() => !this.#muted)),
      defer: (flush) => records$.value.defer(flush),
      read: (scope, ids) => records$.value.read(scope, ids),
      acquire: (scope, token, asks) =>
        this.full ? lookOnly(records$.value, scope, token, asks) : records$.value.acquire(scope, token, asks),
      renew: (scope, claims) => records$.value.renew(scope, claims),
      commit: (scope, commits) =>
        this.full ? TE.right(commits.map(refusal)) : records$.value.commit(scope, commits),
      release: (scope, releases) => records$.value.release(scope, releases),
      write: (scope, token, ids) =>
        this.full ? TE.right(ids.map(refusal)) : records$.value.write(scope, token, ids),
      invalidate: (...args) => records$.value.invalidate(...args),
      invalidateAll: (...args) => records$.value.invalidateAll(...args),
      history: (keys, keepMs) => records$.value.history(keys, keepMs),
      checkTags: (token, keepMs, entries) => tags$.value.checkTags(token, keepMs, entries),
      invalidateTags: (...args) => tags$.value.invalidateTags(...args),
      heartbeat: () => TE.right(true),
      close: () => {
        this.#records.close(records$)
        this.#tags.close(tags$)
      },
    }
  }

  flush(): void {
    this.#records.lose()
    this.#tags.lose()
    this.#flushed$.next()
  }

  evictTags(): void {
    this.#tags.lose()
  }

  /** To the store, an eviction is an invalidation of which nobody hears. */
  async evict(prefix: string, scope: RecordScope, id: string): Promise<void> {
    const session = this.open(prefix)
    this.#muted = true
    await session.invalidate(scope, 'ended', [id])()
    this.#muted = false
    session.close()
  }
}

function lookOnly(session: Session, scope: RecordScope, token: string, asks: readonly Ask[]) {
  const looks = asks.map((ask): Ask => ({ ...ask, take: 'never' }))
  return TE.map((replies: readonly (Reply | CacheError)[]) =>
    replies.map((reply, index) => denied(reply, asks[index]!)),
  )(session.acquire(scope, token, looks))
}
