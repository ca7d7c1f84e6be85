import * as E from 'fp-ts/lib/Either.js'
import { CacheError } from '../../machine/errors.js'
import { isReserved, type RecordScope, type Session, type StoreTask } from '../../store/port.js'
import type { StoreHealth, TaskKind } from './store-health.js'

type TaskName = Exclude<keyof Session, 'direct' | 'notices$' | 'defer' | 'close'>

const rejected = (cause: unknown): E.Either<CacheError, never> =>
  E.left(new CacheError('StoreUnavailable', 'A task of the store threw or rejected; see the cause.', cause))

/**
 * The session with tasks that always settle, and whose refusals count towards `health`. A store of the user's own may
 * throw or reject, which is an outage.
 */
export function guarded(session: Session, health: StoreHealth): Session {
  const guard = <Name extends TaskName>(name: Name, kind?: TaskKind): Session[Name] =>
    ((...args: unknown[]) =>
      async () => {
        try {
          const result = await (session[name] as (...args: unknown[]) => StoreTask<unknown>)(...args)()
          const isExempt = kind === 'storing' && isReserved((args[0] as RecordScope).resource)
          if (kind) health.noteResult(kind, E.toUnion(result), isExempt)
          return result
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
    renew: guard('renew'),
    release: guard('release'),
    acquire: guard('acquire', 'storing'),
    commit: guard('commit', 'storing'),
    write: guard('write', 'storing'),
    invalidate: guard('invalidate', 'invalidating'),
    invalidateAll: guard('invalidateAll', 'invalidating'),
    invalidateTags: guard('invalidateTags', 'invalidating'),
    history: guard('history', 'checking'),
    checkTags: guard('checkTags', 'checking'),
    heartbeat: guard('heartbeat', 'heartbeat'),
  }
}
