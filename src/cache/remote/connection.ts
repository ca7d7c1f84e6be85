// The cache's one session with its store, and what is known about it.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { type Observable, Subject } from 'rxjs'
import { ANY_TAG } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import type { Change, Draft, NoticeStatus } from '../../machine/model.js'
import { resourceLabel } from '../../machine/parts.js'
import type { Notice, Part, RecordScope, Session, Store, StoreTask } from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'
import { FailedWrites } from './failed-writes.js'
import { Heartbeat } from './heartbeat.js'
import { WriteLog } from './write-log.js'

/** A change that the keys of the cache must hear of. */
export type StoreChange =
  | Exclude<Notice, { _tag: 'Health' | 'Warning' }>
  | { readonly _tag: 'HeartbeatMissed' }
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

type TaskName = Exclude<keyof Session, 'direct' | 'notices$' | 'defer' | 'close'>

const rejected = (cause: unknown): E.Either<CacheError, never> =>
  E.left(new CacheError('StoreUnavailable', 'A task of the store threw or rejected; see the cause.', cause))

/** The session with tasks that always settle. A store of the user's own may throw or reject, which is an outage. */
function guarded(session: Session): Session {
  const guard = <Name extends TaskName>(name: Name): Session[Name] =>
    ((...args: unknown[]) =>
      async () => {
        try {
          return await (session[name] as (...args: unknown[]) => StoreTask<unknown>)(...args)()
        } catch (cause) {
          return rejected(cause)
        }
      }) as Session[Name]
  return {
    direct: session.direct,
    notices$: session.notices$,
    defer: (flush) => session.defer(flush),
    close: () => session.close(),
    read: guard('read'),
    acquire: guard('acquire'),
    renew: guard('renew'),
    commit: guard('commit'),
    release: guard('release'),
    write: guard('write'),
    invalidate: guard('invalidate'),
    // A key that has no record cannot remember the write, so under `originLag` the tag table does that for all of them.
    invalidateAll: (scope) =>
      scope.lagMs
        ? TE.flatMap(guard('invalidateTags')([resourceLabel(scope.resource)]), () =>
            guard('invalidateAll')(scope),
          )
        : guard('invalidateAll')(scope),
    history: guard('history'),
    checkTags: guard('checkTags'),
    invalidateTags: guard('invalidateTags'),
    heartbeat: guard('heartbeat'),
  }
}

export class Connection {
  /** For this folder only. */
  readonly session: Session
  readonly notices: Draft<NoticeStatus>
  readonly changes$: Observable<StoreChange>
  readonly writeLog = new WriteLog()
  readonly failedWrites: FailedWrites
  readonly heartbeat: Heartbeat
  healthy = true
  readonly #runtime: Runtime
  readonly #changes = new Subject<StoreChange>()
  // Not from the injected `random`: caches that were given equal seeds must still hold different leases.
  readonly #tokenStem = crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)
  #tokens = 0

  /** `usage` gives a different number whenever the cache has been in use since the last call. */
  constructor(store: Store, prefix: string, runtime: Runtime, usage: () => number) {
    const session = (this.session = guarded(store.open({ prefix, clock: runtime.clock })))
    this.#runtime = runtime
    this.changes$ = this.#changes
    this.notices = {
      era: 0,
      listening: true,
      heartbeatEra: 0,
      heartbeatAt: session.direct ? Infinity : -Infinity,
    }
    this.failedWrites = new FailedWrites(session, runtime)
    this.heartbeat = new Heartbeat(session, this.notices, runtime.clock, usage)
    this.heartbeat.missed$.subscribe(() => this.#changes.next({ _tag: 'HeartbeatMissed' }))
    session.notices$.subscribe((notice) => this.#hear(notice))
  }

  /** Whether the store is inside this process. */
  get direct(): boolean {
    return this.session.direct
  }

  token(): string {
    return `${this.#tokenStem}-${(this.#tokens++).toString(36)}`
  }

  /** Takes note of a request that failed, although the read goes on. */
  noteFailure(error: CacheError): void {
    this.heartbeat.noteFailure()
    if (error._tag === 'StoreRefused') this.#runtime.telemetry.warn(error.message)
  }

  /** Tells the wholes that are built from these keys of a write, once the store has answered it. */
  noteWrite(resource: string, ids: readonly string[], kind: keyof typeof FOR_WHOLES, by?: RecordScope): void {
    for (const id of ids) this.writeLog.addKey(resource, id)
    this.#changes.next({ _tag: 'Written', resource, ids, change: FOR_WHOLES[kind], by })
  }

  doubt(parts: readonly Part[]): void {
    if (parts.length > 0) this.#changes.next({ _tag: 'Doubted', parts })
  }

  // A group's copies end when the store has answered. Ended any sooner, they could be refilled with the old values.

  async invalidateAll(scope: RecordScope): Promise<CacheError | undefined> {
    const result = await this.session.invalidateAll(scope)()
    if (E.isLeft(result)) this.failedWrites.addResource(scope, result.left)
    this.#hear({ _tag: 'All', resource: scope.resource })
    return E.isLeft(result) ? result.left : undefined
  }

  async invalidateTags(given: readonly string[]): Promise<CacheError | undefined> {
    const tags = [...given, ANY_TAG]
    const result = await this.session.invalidateTags(tags)()
    if (E.isLeft(result)) this.failedWrites.addTags(tags, result.left)
    this.#hear({ _tag: 'Tags', tags })
    return E.isLeft(result) ? result.left : undefined
  }

  async close(): Promise<void> {
    await this.failedWrites.replay()
    this.failedWrites.stop()
    this.heartbeat.stop()
    this.session.close()
  }

  #hear(notice: Notice): void {
    const { telemetry } = this.#runtime
    if (notice._tag === 'Warning') return telemetry.warn(notice.message)
    if (notice._tag === 'Health') {
      this.healthy = notice.error === undefined
      telemetry.emit({ _tag: 'StoreHealth', healthy: this.healthy, error: notice.error })
      if (this.healthy) void this.failedWrites.replay()
      return
    }
    if (notice._tag === 'Tags') for (const tag of notice.tags) this.writeLog.add(tag)
    if (notice._tag === 'All') this.writeLog.add(resourceLabel(notice.resource))
    if (notice._tag === 'Gap') {
      this.notices.era++
      this.notices.listening = notice.listening
    }
    this.#changes.next(notice)
    if (notice._tag === 'Keys' && notice.what !== 'committed' && notice.what !== 'released')
      this.noteWrite(notice.resource, notice.ids, notice.what)
  }
}
