// The cache's one way to its store: the session, and what is known about it.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { type Observable, Subject } from 'rxjs'
import { ANY_TAG } from '../../encoding/tags.js'
import type { CacheError } from '../../machine/errors.js'
import type { Change, Draft, NoticeStatus } from '../../machine/model.js'
import { resourceLabel } from '../../machine/parts.js'
import type { Notice, Part, RecordScope, Session, Store } from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'
import { FailedWrites } from './failed-writes.js'
import { FailoverRecovery } from './failover.js'
import { guarded } from './guarded-session.js'
import { Heartbeat } from './heartbeat.js'
import type { PastWrite } from './failover-journal.js'
import { StoreHealth } from './store-health.js'
import { RecentWrites } from './recent-writes.js'

/** A change that the keys of the cache must hear of. */
export type StoreChange =
  | Exclude<Notice, { _tag: 'Health' | 'Warning' | 'Failover' }>
  | { readonly _tag: 'Recheck' }
  /** For the wholes that were built from these keys. `by` is the scope through which this process wrote them. */
  | {
      readonly _tag: 'Written'
      readonly resource: string
      readonly ids: readonly string[]
      readonly change: Change
      readonly by: RecordScope | undefined
    }
  /** The copies of these keys, and their wholes, must be checked before they are used again. */
  | { readonly _tag: 'Doubted'; readonly parts: readonly Part[] }

/** What the write of a part means for a whole. */
const FOR_WHOLES = { set: 'ended', ended: 'ended', marked: 'marked', refreshed: 'marked' } as const

/** Stands in for the scope of a resource that this process has not defined. */
const UNKNOWN_SCOPE = { version: '', leaseMs: 0, commitWithinMs: 60_000 }

/** A key that has no record cannot remember an `invalidateAll`, so under `originLag` the tag table does that for all. */
const withLag = (session: Session): Session => ({
  ...session,
  invalidateAll: (scope, before) =>
    scope.lagMs && before === undefined
      ? TE.flatMap(session.invalidateTags([resourceLabel(scope.resource)]), () =>
          session.invalidateAll(scope),
        )
      : session.invalidateAll(scope, before),
})

function noticeOf({ kind, resource, names }: PastWrite): Notice {
  if (kind === 'all') return { _tag: 'All', resource }
  if (kind === 'tags') return { _tag: 'Tags', tags: names }
  return { _tag: 'Keys', what: 'ended', resource, version: '', ids: names }
}

export class StoreGateway {
  /** For this folder only. */
  readonly session: Session
  readonly notices: Draft<NoticeStatus>
  readonly changes$: Observable<StoreChange>
  readonly recentWrites = new RecentWrites()
  readonly failedWrites: FailedWrites
  readonly heartbeat: Heartbeat
  readonly health: StoreHealth
  /** The scope of each resource that has been defined. */
  readonly scopes = new Map<string, RecordScope>()
  readonly #recovery: FailoverRecovery | undefined
  readonly #runtime: Runtime
  readonly #changes = new Subject<StoreChange>()
  // Not from the injected `random`: caches that were given equal seeds must still hold different leases.
  readonly #tokenStem = crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)
  #tokens = 0

  /** `usage` gives a different number whenever the cache has been in use since the last call. */
  constructor(store: Store, prefix: string, runtime: Runtime, usage: () => number) {
    this.health = new StoreHealth(runtime)
    const opened = guarded(store.open({ prefix, clock: runtime.clock }), this.health)
    const scopeOf = (resource: string): RecordScope =>
      this.scopes.get(resource) ?? { ...UNKNOWN_SCOPE, resource }
    const owe = (write: PastWrite, error: CacheError): void =>
      this.#owe(write, scopeOf(write.resource), error)
    const forget = (write: PastWrite): void => this.#hear(noticeOf(write))
    // A store inside this process has no replica.
    this.#recovery = opened.direct ? undefined : new FailoverRecovery(opened, { scopeOf, owe, forget })
    const session = (this.session = withLag(this.#recovery?.session ?? opened))
    this.#runtime = runtime
    this.changes$ = this.#changes
    this.notices = {
      era: 0,
      listening: true,
      heartbeatEra: 0,
      heartbeatAt: session.direct ? Infinity : -Infinity,
    }
    this.failedWrites = new FailedWrites(session, this.health, runtime)
    this.heartbeat = new Heartbeat(session, this.notices, runtime.clock, usage)
    this.heartbeat.recheck$.subscribe(() => this.#changes.next({ _tag: 'Recheck' }))
    session.notices$.subscribe((notice) => {
      if (this.#recovery?.knows(notice)) return
      this.#recovery?.hear(notice)
      this.#hear(notice)
    })
  }

  /** Whether the store is inside this process. */
  get direct(): boolean {
    return this.session.direct
  }

  token(): string {
    return `${this.#tokenStem}-${(this.#tokens++).toString(36)}`
  }

  /** Tells the wholes that are built from these keys of a write, once the store has answered it. */
  noteWrite(resource: string, ids: readonly string[], kind: keyof typeof FOR_WHOLES, by?: RecordScope): void {
    for (const id of ids) this.recentWrites.addKey(resource, id)
    this.#changes.next({ _tag: 'Written', resource, ids, change: FOR_WHOLES[kind], by })
  }

  doubt(parts: readonly Part[]): void {
    if (parts.length > 0) this.#changes.next({ _tag: 'Doubted', parts })
  }

  // A group's copies end when the store has answered. Ended any sooner, they could be refilled with the old values.

  async invalidateAll(scope: RecordScope): Promise<CacheError | undefined> {
    this.heartbeat.start()
    const result = await this.session.invalidateAll(scope)()
    if (E.isLeft(result)) this.failedWrites.addResource(scope, result.left)
    this.#hear({ _tag: 'All', resource: scope.resource })
    const isOwed = (): boolean => this.failedWrites.owesResource(scope.resource)
    return E.isLeft(result) ? this.failedWrites.outcomeOf(result.left, isOwed) : undefined
  }

  async invalidateTags(given: readonly string[]): Promise<CacheError | undefined> {
    const tags = [...given, ANY_TAG]
    this.heartbeat.start()
    const result = await this.session.invalidateTags(tags)()
    if (E.isLeft(result)) this.failedWrites.addTags(tags, result.left)
    this.#hear({ _tag: 'Tags', tags })
    return E.isLeft(result)
      ? this.failedWrites.outcomeOf(result.left, () => this.failedWrites.owesTags())
      : undefined
  }

  /** Gives the writes that are owed a last try, and releases everything. */
  async close(): Promise<void> {
    await this.#recovery?.settled
    await this.failedWrites.replay()
    this.failedWrites.stop()
    this.heartbeat.stop()
    this.health.stop()
    this.session.close()
  }

  /** A write that could not be repeated after a failover is owed, like one that has failed. It still spares later values. */
  #owe({ kind, names, at }: PastWrite, scope: RecordScope, error: CacheError): void {
    if (kind === 'all') this.failedWrites.addResource(scope, error, at)
    else if (kind === 'tags') this.failedWrites.addTags(names, error, at)
    else for (const id of names) this.failedWrites.addKey(scope, id, error, at)
  }

  #hear(notice: Notice): void {
    if (notice._tag === 'Failover') return
    if (notice._tag === 'Warning') return this.#runtime.telemetry.warn(notice.message)
    if (notice._tag === 'Health') {
      this.health.noteOutage(notice.error)
      if (this.health.reachable) void this.failedWrites.replay()
      return
    }
    if (notice._tag === 'Tags') for (const tag of notice.tags) this.recentWrites.add(tag)
    if (notice._tag === 'All') this.recentWrites.add(resourceLabel(notice.resource))
    if (notice._tag === 'Gap') {
      this.notices.era++
      this.notices.listening = notice.listening
    }
    this.#changes.next(notice)
    if (notice._tag === 'Keys' && notice.what !== 'committed' && notice.what !== 'released')
      this.noteWrite(notice.resource, notice.ids, notice.what)
  }
}
