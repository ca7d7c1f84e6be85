// The store's session, made safe against a failover. Its writes go into the journal, and it reads nothing that a lost
// write has invalidated.
import * as E from 'fp-ts/lib/Either.js'
import { ANY_TAG } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import { EVERY_RESOURCE, type Session, type StoreTask } from '../../store/port.js'
import type { FailoverJournal } from './failover-journal.js'
import type { Outcome } from './invalidations.js'
import type { PendingWrites } from './pending-writes.js'

/** A task is run no more often than this, however many failovers come while it is under way. */
const MOST_RUNS = 5

type Repeating = Promise<CacheError | undefined> | undefined

export function failoverSession(
  store: Session,
  journal: FailoverJournal,
  pending: () => PendingWrites,
): Session {
  /** Runs the task after the repeats that concern it. It starts again after a failover, as its reply may be the old primary's. */
  const afterRepeats =
    <A>(task: StoreTask<A>, repeat?: () => Repeating, onResult?: (result: A) => void): StoreTask<A> =>
    async () => {
      for (let runs = 0; runs < MOST_RUNS; runs++) {
        const { failovers } = journal
        const repeating = repeat && pending().hasRepeats ? repeat() : undefined
        const error = repeating && (await repeating)
        const result = error ? E.left(error) : await task()
        if (E.isLeft(result)) return result
        onResult?.(result.right)
        if (failovers === journal.failovers) return result
      }
      return E.left(
        new CacheError('StoreUnavailable', 'The store keeps losing its connection or its primary.'),
      )
    }

  const write = <A>(task: StoreTask<A>, remember: (result: A) => void): StoreTask<A> =>
    afterRepeats(task, undefined, remember)

  /** Keys that were written at one time share an entry. */
  function rememberKeys(
    kind: 'ended' | 'marked',
    resource: string,
    ids: readonly string[],
    times: readonly Outcome[],
  ): void {
    let start = 0
    times.forEach((at, index) => {
      if (times[index + 1] === at) return
      if (typeof at === 'number') journal.add(kind, resource, ids.slice(start, index + 1), at, true)
      start = index + 1
    })
  }

  return {
    ...store,
    read: (scope, ids) =>
      afterRepeats(store.read(scope, ids), () =>
        pending().repeatKeys(ids.map((id) => ({ resource: scope.resource, id }))),
      ),
    acquire: (scope, token, asks) =>
      afterRepeats(store.acquire(scope, token, asks), () =>
        pending().repeatKeys(asks.map(({ id }) => ({ resource: scope.resource, id }))),
      ),
    history: (keys, ...rest) => afterRepeats(store.history(keys, ...rest), () => pending().repeatKeys(keys)),
    // Every `invalidateTag` writes `ANY_TAG`. Its repeat changes the checkpoint, so that entries get a second look.
    checkTags: (token, keepMs, entries) =>
      afterRepeats(store.checkTags(token, keepMs, entries), () =>
        pending().repeatTags([ANY_TAG, ...entries.flatMap(({ tags }) => tags)]),
      ),

    write: (scope, token, ids) =>
      write(store.write(scope, token, ids), (leases) => {
        const times = leases.map((lease) => (lease instanceof CacheError ? lease : lease.stamp))
        rememberKeys('ended', scope.resource, ids, times)
      }),
    invalidate: (scope, how, ids, before) =>
      write(store.invalidate(scope, how, ids, before), (times) => {
        if (!before) rememberKeys(how, scope.resource, ids, times)
      }),
    invalidateAll: (scope, before) =>
      write(store.invalidateAll(scope, before), (at) => {
        if (before === undefined) journal.add('all', scope.resource, [], at, true)
      }),
    invalidateTags: (tags, before) =>
      write(store.invalidateTags(tags, before), (at) => {
        if (!before) journal.add('tags', EVERY_RESOURCE, tags, at, true)
      }),
  }
}
