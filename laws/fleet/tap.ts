import { CacheError, type Claim, type Session, type StoreTask } from '../../src/index.js'
import type { Recorder, StoreStep } from './history.js'
import { sourceIn } from './things.js'

type Details = Omit<StoreStep, '_tag' | 'id' | 'process' | 'start' | 'end'>

/** Records what the store does for a session. Refused items changed nothing, and are left out. */
export function tap(session: Session, process: number, recorder: Recorder): Session {
  const noting =
    <A>(task: StoreTask<A>, describe: (result: A) => readonly Details[]): StoreTask<A> =>
    async () => {
      const start = recorder.now()
      const result = await task()
      if (result._tag === 'Left') return result
      for (const details of describe(result.right)) {
        recorder.update(recorder.begin({ _tag: 'StoreStep', process, ...details }, 0), { start })
      }
      return result
    }
  const each =
    <I, A>(items: readonly I[], describe: (item: I, answer: A) => Details) =>
    (answers: readonly (A | CacheError)[]): Details[] =>
      answers.flatMap((answer, index) =>
        answer instanceof CacheError ? [] : describe(items[index]!, answer),
      )
  const claimed = (op: Details['op'], { id, lease: { token, stamp } }: Claim, answer: unknown): Details => ({
    op,
    key: Number(id),
    answer: String(answer),
    token,
    stamp,
  })
  const whole = (op: Details['op']) => () => [{ op, key: undefined, answer: 'done' }]

  return {
    direct: session.direct,
    notices$: session.notices$,
    defer: (flush) => session.defer(flush),
    read: (...args) => session.read(...args),
    history: (...args) => session.history(...args),
    checkTags: (...args) => session.checkTags(...args),
    heartbeat: () => session.heartbeat(),
    close: () => session.close(),
    acquire: (scope, token, asks) =>
      noting(
        session.acquire(scope, token, asks),
        each(asks, ({ id }, reply) =>
          reply._tag === 'Granted'
            ? claimed('acquire', { id, lease: reply.lease }, reply._tag)
            : { op: 'acquire', key: Number(id), answer: reply._tag },
        ),
      ),
    renew: (scope, claims) =>
      noting(
        session.renew(scope, claims),
        each(claims, (claim, status) => claimed('renew', claim, status)),
      ),
    release: (scope, releases) =>
      noting(
        session.release(scope, releases),
        each(releases, (release, status) => claimed('release', release, status)),
      ),
    commit: (scope, commits) =>
      noting(
        session.commit(scope, commits),
        each(commits, (commit, accepted) => {
          const { text, freshMs, staleMs, errorMs } = commit.content
          const stored = { source: sourceIn(text), freshMs, restMs: staleMs + errorMs }
          return { ...claimed('commit', commit, accepted ? 'accepted' : 'refused'), commit: stored }
        }),
      ),
    write: (scope, token, ids) =>
      noting(
        session.write(scope, token, ids),
        each(ids, (id, lease) => claimed('write', { id, lease }, 'Granted')),
      ),
    invalidate: (scope, how, ids, before) =>
      noting(
        session.invalidate(scope, how, ids, before),
        each(ids, (id) => ({ op: how, key: Number(id), answer: 'done' })),
      ),
    invalidateAll: (...args) => noting(session.invalidateAll(...args), whole('all')),
    invalidateTags: (...args) => noting(session.invalidateTags(...args), whole('tag')),
  }
}
