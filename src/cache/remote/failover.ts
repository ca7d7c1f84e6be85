// Keeps acknowledged writes through a failover. Each process repeats the ones in its journal on the new primary. The
// store applies a repeated write only to what is older than it, so repeating costs no load unless the write was lost.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { CacheError } from '../../machine/errors.js'
import {
  EVERY_RESOURCE,
  type Notice,
  type RecordScope,
  type Session,
  type StoreTask,
} from '../../store/port.js'
import { FailoverJournal, type PastWrite } from './failover-journal.js'

/** A task is run no more often than this, however many failovers come while it is under way. */
const MOST_RUNS = 5

type Scopes = readonly { readonly resource: string }[]

const firstError = async (repeats: readonly (Promise<CacheError | undefined> | undefined)[]) =>
  (await Promise.all(repeats.filter((repeat) => repeat !== undefined))).find(Boolean)

export interface FailoverHost {
  scopeOf(resource: string): RecordScope
  /** The write could not be repeated, so the store may hold what it has invalidated. */
  owe(write: PastWrite, error: CacheError): void
  /** Ends the local copies of what the write has invalidated. */
  forget(write: PastWrite): void
}

export class FailoverRecovery {
  /** The store's session. Its writes go into the journal, and it reads nothing that a lost write has invalidated. */
  readonly session: Session
  readonly #store: Session
  readonly #host: FailoverHost
  readonly #journal = new FailoverJournal()
  #failovers = 0
  /** For each resource, the repeats that are under way and the first error among them. Tags are under `EVERY_RESOURCE`. */
  readonly #repeating = new Map<string, Promise<CacheError | undefined>>()

  constructor(store: Session, host: FailoverHost) {
    const write = <A>(task: StoreTask<A>, scopes: Scopes, note: (result: A) => void): StoreTask<A> =>
      this.#afterRepeats(TE.map((result: A) => (note(result), result))(task), scopes)
    this.#store = store
    this.#host = host
    this.session = {
      ...store,
      read: (scope, ids) => this.#afterRepeats(store.read(scope, ids), [scope]),
      acquire: (scope, token, asks) => this.#afterRepeats(store.acquire(scope, token, asks), [scope]),
      history: (keys, keepMs) => this.#afterRepeats(store.history(keys, keepMs), keys),
      checkTags: (...args) => this.#afterRepeats(store.checkTags(...args), []),
      write: (scope, token, ids) =>
        write(store.write(scope, token, ids), [scope], (leases) => {
          const times = leases.map((lease) => (lease instanceof CacheError ? lease : lease.stamp))
          this.#noteKeys('ended', scope, ids, times)
        }),
      invalidate: (scope, how, ids, before) =>
        write(store.invalidate(scope, how, ids, before), [scope], (times) => {
          if (how !== 'refreshed') this.#noteKeys(how, scope, ids, times, before)
        }),
      invalidateAll: (scope, before) =>
        write(store.invalidateAll(scope, before), [scope], (at) =>
          this.#noteOwn('all', scope.resource, [], at, before),
        ),
      invalidateTags: (tags, before) =>
        write(store.invalidateTags(tags, before), [], (at) => {
          if (!before) return this.#noteOwn('tags', EVERY_RESOURCE, tags, at)
          tags.forEach((tag, index) => this.#noteOwn('tags', EVERY_RESOURCE, [tag], at, before[index]))
        }),
    }
  }

  /** Settles when no repeat is under way. */
  get settled(): Promise<unknown> {
    return Promise.all(this.#repeating.values())
  }

  /** Every process announces its repeat of an `invalidateAll`. One that knows of that write has nothing to learn from them. */
  knows(notice: Notice): boolean {
    return notice._tag === 'All' && this.#journal.hasAll(notice.resource, notice.at)
  }

  hear(notice: Notice): void {
    if (notice._tag === 'Failover') return this.#repeat(notice.since, notice.late)
    if (!('at' in notice) || notice.at === undefined) return
    const { at } = notice
    const note = (kind: PastWrite['kind'], resource: string, names: readonly string[]): void =>
      this.#journal.add({ kind, resource, names, at, appliedAt: at, own: false })
    if (notice._tag === 'All') note('all', notice.resource, [])
    else if (notice._tag === 'Tags') note('tags', EVERY_RESOURCE, notice.tags)
    else if (notice.what === 'ended' || notice.what === 'marked')
      note(notice.what, notice.resource, notice.ids)
  }

  /** A repeat that was owed keeps the time `at` of the write that it repeats. */
  #noteOwn(
    kind: PastWrite['kind'],
    resource: string,
    names: readonly string[],
    appliedAt: number,
    at = appliedAt,
  ): void {
    this.#journal.add({ kind, resource, names, at, appliedAt, own: true })
  }

  /** Keys that were written at one time share an entry. */
  #noteKeys(
    kind: 'ended' | 'marked',
    { resource }: RecordScope,
    ids: readonly string[],
    times: readonly (number | CacheError)[],
    before?: readonly number[],
  ): void {
    let start = 0
    times.forEach((at, index) => {
      if (times[index + 1] === at && before?.[index + 1] === before?.[index]) return
      if (typeof at === 'number')
        this.#noteOwn(kind, resource, ids.slice(start, index + 1), at, before?.[index])
      start = index + 1
    })
  }

  /** Runs the task when no repeat for its resources is under way, and runs it again if a failover comes meanwhile. */
  #afterRepeats<A>(task: StoreTask<A>, scopes: Scopes): StoreTask<A> {
    return async () => {
      for (let runs = 0; runs < MOST_RUNS; runs++) {
        const failovers = this.#failovers
        const error = this.#repeating.size > 0 && (await this.#repeatsOf(scopes))
        const result = error ? E.left(error) : await task()
        if (failovers === this.#failovers || E.isLeft(result)) return result
      }
      return E.left(
        new CacheError('StoreUnavailable', 'The store keeps losing its connection or its primary.'),
      )
    }
  }

  #repeatsOf(scopes: Scopes): Promise<CacheError | undefined> {
    const resources = new Set([EVERY_RESOURCE, ...scopes.map(({ resource }) => resource)])
    return firstError([...resources].map((resource) => this.#repeating.get(resource)))
  }

  #repeat(since: number, late = false): void {
    this.#failovers++
    const groups = new Map<string, PastWrite[]>()
    for (const write of this.#journal.after(since)) {
      const name = `${write.kind}:${write.resource}`
      if (groups.get(name)?.push(write) === undefined) groups.set(name, [write])
    }
    for (const writes of groups.values()) {
      const { resource } = writes[0] as PastWrite
      const repeating = firstError([this.#repeating.get(resource), this.#repeatGroup(writes, late)]).finally(
        () => {
          if (this.#repeating.get(resource) === repeating) this.#repeating.delete(resource)
        },
      )
      this.#repeating.set(resource, repeating)
    }
  }

  /** The writes are of one kind and one resource. */
  async #repeatGroup(writes: readonly PastWrite[], late: boolean): Promise<CacheError | undefined> {
    const { kind, resource } = writes[0] as PastWrite
    const scope = this.#host.scopeOf(resource)
    const latest = new Map<string, number>()
    for (const { names, at } of writes)
      for (const name of kind === 'all' ? [resource] : names)
        latest.set(name, Math.max(at, latest.get(name) ?? 0))
    const [names, before] = [[...latest.keys()], [...latest.values()]]
    const task: StoreTask<number | readonly (number | CacheError)[]> =
      kind === 'all'
        ? this.#store.invalidateAll(scope, before[0])
        : kind === 'tags'
          ? this.#store.invalidateTags(names, before)
          : this.#store.invalidate(scope, kind, names, before)
    const results = [E.toUnion(await task())].flat()
    const resultOf = new Map(names.map((name, index) => [name, results[index] ?? results[0]]))
    for (const write of writes) {
      for (const name of kind === 'all' ? [resource] : write.names) {
        const result = resultOf.get(name) as number | CacheError
        if (typeof result === 'number') write.appliedAt = result
        else this.#fail({ ...write, names: [name] }, result, late)
      }
    }
    return results.find((result) => result instanceof CacheError)
  }

  #fail(write: PastWrite, error: CacheError, late: boolean): void {
    this.#host.owe(write, error)
    // Only a failover that was noticed late can have put an old value in a copy, which could now not be checked.
    if (late) this.#host.forget(write)
  }
}
