import * as E from 'fp-ts/lib/Either.js'
import { Subject } from 'rxjs'
import { Options } from '../options/options.js'
import type { Clock } from '../time/clock.js'
import { type MemoryRecord, MemoryRecords } from './memory-records.js'
import { MemoryTags } from './memory-tags.js'
import { Time } from './memory-time.js'
import {
  type Claim,
  EVERY_RESOURCE,
  isReserved,
  type Notice,
  type RecordScope,
  type Session,
  type Store,
  type StoreTask,
} from './port.js'
import { Sieve } from '../collections/sieve.js'

export interface MemoryStoreOptions {
  /** The store's own time. Default: the clock of the first cache that opens it. */
  readonly clock?: Clock | undefined
  /** Default: 100,000 records. */
  readonly maxEntries?: number | undefined
  /** Default: 64 MiB of encoded values. */
  readonly maxBytes?: number | undefined
}

/** What the caches of one prefix share. */
interface Namespace {
  readonly resources: Map<string, MemoryRecords>
  readonly tags: MemoryTags
  readonly listeners: Set<Subject<Notice>>
}

/** A store inside this process. Caches that are given the same one behave as a fleet. */
export function memoryStore(given?: MemoryStoreOptions): Store {
  const options = new Options(given, 'memoryStore', ['clock', 'maxEntries', 'maxBytes'])
  const ownClock = options.instance<Clock>('clock', 'an object with `now`', 'now')
  const maxEntries = options.count('maxEntries', 1) ?? 100_000
  const maxBytes = options.count('maxBytes', 1) ?? 64 * 1024 * 1024
  const sieve = new Sieve<string, MemoryRecord>({ maxEntries, maxBytes })
  const namespaces = new Map<string, Namespace>()
  let time: Time | undefined

  return {
    open({ prefix, clock }) {
      time ??= new Time(ownClock ?? clock)
      const namespace = namespaces.get(prefix) ?? {
        resources: new Map(),
        tags: new MemoryTags(time),
        listeners: new Set(),
      }
      namespaces.set(prefix, namespace)
      return memorySession(namespace, sieve, time)
    },
  }
}

function memorySession(
  { resources, tags, listeners }: Namespace,
  sieve: Sieve<string, MemoryRecord>,
  time: Time,
): Session {
  const notices = new Subject<Notice>()
  listeners.add(notices)

  const task =
    <A>(run: () => A): StoreTask<A> =>
    async () => {
      time.advance()
      return E.right(run())
    }
  const publish = (notice: Notice): void => {
    const toSelf = notice._tag === 'Keys' && notice.what === 'released'
    for (const listener of listeners) if (toSelf || listener !== notices) listener.next(notice)
  }
  const announce = (
    { resource, version }: RecordScope,
    what: Extract<Notice, { _tag: 'Keys' }>['what'],
    ids: readonly string[],
    at?: number,
  ) => {
    if (ids.length > 0) publish({ _tag: 'Keys', what, resource, version, ids, at })
  }
  const recordsOf = ({ resource }: Pick<RecordScope, 'resource'>): MemoryRecords => {
    const records = resources.get(resource) ?? new MemoryRecords(sieve, time)
    resources.set(resource, records)
    return records
  }
  const idsOf = (claims: readonly Claim[]): string[] => claims.map(({ id }) => id)

  return {
    direct: true,
    notices$: notices.asObservable(),
    defer: (flush) => void Promise.resolve().then(flush),
    read: (scope, ids) =>
      task(() => {
        const records = recordsOf(scope)
        return ids.map((id) => records.read(scope, id))
      }),
    acquire: (scope, token, asks) =>
      task(() => {
        const records = recordsOf(scope)
        return asks.map((ask, index) => records.acquire(scope, `${token}.${index}`, ask))
      }),
    renew: (scope, claims) => task(() => claims.map((claim) => recordsOf(scope).renew(scope, claim))),
    commit: (scope, commits) =>
      task(() => {
        const records = recordsOf(scope)
        const outcomes = commits.map((commit) => records.commit(scope, commit))
        if (listeners.size > 1) {
          const idsWith = (...wanted: typeof outcomes): string[] =>
            idsOf(commits.filter((_, index) => wanted.includes(outcomes[index] ?? false)))
          announce(scope, 'refreshed', idsWith('refreshed'))
          announce(scope, 'committed', idsWith('refreshed', true))
          announce(scope, 'released', idsWith(false))
        }
        return outcomes.map((outcome) => outcome === 'quiet' || outcome)
      }),
    release: (scope, releases) =>
      task(() => {
        const statuses = releases.map((release) => recordsOf(scope).release(scope, release))
        announce(scope, 'released', idsOf(releases))
        return statuses
      }),
    write: (scope, token, ids) =>
      task(() => {
        const leases = ids.map((id) => recordsOf(scope).write(scope, token, id))
        announce(scope, 'ended', ids, leases[0]?.stamp)
        return leases
      }),
    invalidate: (scope, how, ids, before) =>
      task(() => {
        const records = recordsOf(scope)
        const at = time.stamp()
        const changed = before
          ? ids.filter((id, index) => records.isOlder(id, how, before[index] as number))
          : ids
        for (const id of changed) records.invalidate(scope, how, id)
        announce(scope, how, changed, at)
        return ids.map(() => at)
      }),
    invalidateAll: (scope, before) =>
      task(() => {
        const at = time.stamp()
        // A name that starts with a colon is reserved, and its records are no cached values.
        const every = [...resources.keys()].filter((name) => !isReserved(name))
        for (const resource of scope.resource === EVERY_RESOURCE ? every : [scope.resource])
          recordsOf({ resource }).endAll(before)
        publish({ _tag: 'All', resource: scope.resource, at: before ?? at })
        return at
      }),
    history: (keys, keepMs, create) =>
      task(() => keys.map((key) => recordsOf(key).history(key.version, key.id, keepMs, create))),
    checkTags: (_token, _keepMs, entries) => task(() => tags.check(entries)),
    invalidateTags: (ended, before) =>
      task(() => {
        const at = time.stamp()
        const changed = before
          ? ended.filter((tag, index) => tags.isOlder(tag, before[index] as number))
          : ended
        for (const tag of changed) tags.invalidate(tag)
        if (changed.length > 0) publish({ _tag: 'Tags', tags: changed, at })
        return at
      }),
    heartbeat: () => task(() => true),
    close() {
      listeners.delete(notices)
      notices.complete()
    },
  }
}
