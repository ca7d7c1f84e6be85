// The cache's one way to its store: the session, and what is known about it.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { type Observable, Subject } from 'rxjs'
import { ANY_TAG } from '../../encoding/tags.js'
import type { CacheError } from '../../machine/errors.js'
import type { Change, Draft, NoticeStatus } from '../../machine/model.js'
import { partName, resourceLabel } from '../../machine/parts.js'
import { noticeOf } from '../../store/notice-of.js'
import {
  EVERY_RESOURCE,
  EVERYTHING,
  type Notice,
  type Part,
  type RecordScope,
  type Session,
  type Store,
} from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'
import { AgeCaps } from './age-caps.js'
import { FailoverJournal } from './failover-journal.js'
import { failoverSession } from './failover-session.js'
import { guarded } from './guarded-session.js'
import { Heartbeat } from './heartbeat.js'
import type { Invalidation } from './invalidations.js'
import { type PendingHost, PendingWrites } from './pending-writes.js'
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
      /** The store's time at which their records were deleted or replaced, if that is known. */
      readonly endedAt?: number | undefined
    }
  /** The copies of these keys, and their wholes, must be checked before they are used again. */
  | { readonly _tag: 'Doubted'; readonly parts: readonly Part[] }

const MOST_DOUBTED = 10_000

/** What the write of a part means for a whole. */
const FOR_WHOLES = { set: 'ended', ended: 'ended', marked: 'marked', doubted: 'doubted' } as const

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

export class StoreGateway implements PendingHost {
  /** For this folder only. */
  readonly session: Session
  readonly notices: Draft<NoticeStatus>
  readonly changes$: Observable<StoreChange>
  readonly recentWrites = new RecentWrites()
  readonly caps = new AgeCaps((resource) => this.#hear({ _tag: 'All', resource }))
  readonly pendingWrites: PendingWrites
  readonly heartbeat: Heartbeat
  readonly health: StoreHealth
  /** The scope of each resource that has been defined. */
  readonly scopes = new Map([[EVERY_RESOURCE, EVERYTHING]])
  readonly #journal = new FailoverJournal()
  #noticedLate = false
  readonly #runtime: Runtime
  /** The invalid values whose copies and wholes have been doubted. */
  readonly #doubted = new Set<string>()
  readonly #changes = new Subject<StoreChange>()
  // Not from the injected `random`: caches that were given equal seeds must still hold different leases.
  readonly #tokenStem = crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)
  #tokens = 0

  /** `usage` gives a different number whenever the cache has been in use since the last call. */
  constructor(store: Store, prefix: string, runtime: Runtime, usage: () => number) {
    this.health = new StoreHealth(runtime)
    const opened = guarded(store.open({ prefix, clock: runtime.clock }), this.health)
    // A store inside this process has no replica.
    const safe = opened.direct ? opened : failoverSession(opened, this.#journal, () => this.pendingWrites)
    const session = (this.session = withLag(safe))
    this.#runtime = runtime
    this.changes$ = this.#changes
    this.notices = {
      era: 0,
      listening: true,
      heartbeatEra: 0,
      heartbeatAt: session.direct ? Infinity : -Infinity,
      restart: undefined,
    }
    this.pendingWrites = new PendingWrites(this, runtime)
    this.heartbeat = new Heartbeat(session, this.notices, runtime.clock, usage)
    this.heartbeat.recheck$.subscribe(() => this.#changes.next({ _tag: 'Recheck' }))
    session.notices$.subscribe((notice) => {
      if (this.#journal.knows(notice)) return
      if (!session.direct) this.#journal.hear(notice)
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
  noteWrite(
    resource: string,
    ids: readonly string[],
    kind: keyof typeof FOR_WHOLES,
    by?: RecordScope,
    at?: number,
  ): void {
    for (const id of ids) this.recentWrites.addKey(resource, id)
    const change = FOR_WHOLES[kind]
    this.#changes.next({
      _tag: 'Written',
      resource,
      ids,
      change,
      by,
      endedAt: change === 'ended' ? at : undefined,
    })
  }

  /** Tells the wholes that are built from these keys that a load has given them different values. */
  noteRefreshed(resource: string, ids: readonly string[]): void {
    for (const id of ids) this.recentWrites.addRefreshed(resource, id)
    this.#changes.next({ _tag: 'Written', resource, ids, change: 'outdated', by: undefined })
  }

  doubt(invalid: readonly Part[], when: 'always' | 'once'): void {
    const parts = new Map<string, Part>()
    for (const part of invalid) {
      const value = `${part.stamp} ${partName(part)}`
      if (when === 'always' || !this.#doubted.has(value)) parts.set(partName(part), part)
      if (this.#doubted.size >= MOST_DOUBTED) this.#doubted.clear()
      this.#doubted.add(value)
    }
    if (parts.size > 0) this.#changes.next({ _tag: 'Doubted', parts: [...parts.values()] })
  }

  // A group's copies end when the store has answered. Ended any sooner, they could be refilled with the old values.

  async invalidateAll(scope: RecordScope): Promise<CacheError | undefined> {
    this.heartbeat.start()
    const result = await this.session.invalidateAll(scope)()
    if (E.isLeft(result)) this.pendingWrites.addFailed('all', scope.resource, [''], result.left)
    this.#hear({ _tag: 'All', resource: scope.resource })
    const isOwed = (): boolean => this.pendingWrites.owesResource(scope.resource)
    return E.isLeft(result) ? this.pendingWrites.outcomeOf(result.left, isOwed) : undefined
  }

  async invalidateTags(given: readonly string[]): Promise<CacheError | undefined> {
    const tags = [...given, ANY_TAG]
    this.heartbeat.start()
    const result = await this.session.invalidateTags(tags)()
    if (E.isLeft(result)) this.pendingWrites.addFailed('tags', EVERY_RESOURCE, tags, result.left)
    this.#hear({ _tag: 'Tags', tags })
    return E.isLeft(result)
      ? this.pendingWrites.outcomeOf(result.left, () => this.pendingWrites.owesTags())
      : undefined
  }

  /** Gives the writes that are owed a last try, and releases everything. */
  async close(): Promise<void> {
    await this.pendingWrites.close()
    this.heartbeat.stop()
    this.health.stop()
    this.session.close()
  }

  scopeOf(resource: string): RecordScope {
    return this.scopes.get(resource) ?? { ...UNKNOWN_SCOPE, resource }
  }

  onRepeated(at: number): void {
    this.#noticedLate = false
    this.#journal.noteRepeated(at)
  }

  /** Only a failover that was noticed late can have put an old value in a copy, which could now not be checked. */
  onRepeatFailed(repeat: Invalidation): void {
    if (this.#noticedLate) this.#hear(noticeOf(repeat))
  }

  #hear(notice: Notice): void {
    if (notice._tag === 'Failover') {
      this.notices.restart = undefined
      this.#noticedLate ||= notice.late === true
      return this.pendingWrites.addRepeats(this.#journal.repeatsFor(notice))
    }
    if (notice._tag === 'Warning') return this.#runtime.telemetry.warn(notice.message)
    if (notice._tag === 'Health') {
      this.health.noteOutage(notice.error)
      if (this.health.reachable) void this.pendingWrites.retry()
      return
    }
    if (notice._tag === 'Tags') for (const tag of notice.tags) this.recentWrites.addTag(tag)
    if (notice._tag === 'All') this.recentWrites.addResource(notice.resource)
    if (notice._tag === 'Gap') {
      const { notices } = this
      if (!notice.restarted) notices.restart = undefined
      else notices.restart ??= { at: Math.floor(this.#runtime.clock.now()), before: { ...notices } }
      notices.era++
      notices.listening = notice.listening
    }
    this.#changes.next(notice)
    if (notice._tag !== 'Keys') return
    if (notice.what === 'refreshed') this.noteRefreshed(notice.resource, notice.ids)
    else if (notice.what === 'ended' || notice.what === 'marked')
      this.noteWrite(notice.resource, notice.ids, notice.what, undefined, notice.at)
  }
}
