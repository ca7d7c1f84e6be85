import {
  CacheError,
  type Claim,
  type Notice,
  type RecordScope,
  type Session,
  type StoreTask,
} from '../../src/index.js'
import type { Recorder, StoreStep } from './history.js'
import { KEYS } from './scenario.js'
import { sourceIn } from './things.js'

type Details = Omit<StoreStep, '_tag' | 'id' | 'process' | 'start' | 'end'>

/** Records what the store does for a session. Refused items and needless repeats changed nothing, and are left out. */
export function tap(
  session: Session,
  process: number,
  recorder: Recorder,
  primary = (): number => 0,
): Session {
  const noting =
    <A>(task: StoreTask<A>, describe: (result: A) => readonly Details[]): StoreTask<A> =>
    async () => {
      const start = recorder.now()
      const result = await task()
      if (result._tag === 'Left') return result
      for (const details of describe(result.right)) {
        recorder.update(recorder.begin({ _tag: 'StoreStep', process, primary: primary(), ...details }, 0), {
          start,
        })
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
  const done = (op: Details['op'], key: number | undefined, time: number | undefined): Details => ({
    op,
    key,
    answer: 'done',
    time,
  })
  const whole = (op: Details['op']) => (time: number) => [done(op, undefined, time)]

  /** The reply to a repeat does not say what it changed, so this looks at the store before and after it. */
  const repeat =
    <A>(
      task: StoreTask<A>,
      look: () => Promise<string[]>,
      describe: (index: number) => Details,
    ): StoreTask<A> =>
    async () => {
      const before = await look()
      const result = await task()
      const changes = (await look()).flatMap((now, index) => (now === before[index] ? [] : describe(index)))
      return noting(
        async () => result,
        () => changes,
      )()
    }
  const repeatOnKeys = <A>(task: StoreTask<A>, op: Details['op'], { resource, version }: RecordScope) => {
    const keys = KEYS.map((key) => ({ resource, version, id: String(key) }))
    const look = async (): Promise<string[]> => {
      const found = await session.history(keys, 0)()
      return found._tag === 'Left'
        ? []
        : found.right.map((one) => JSON.stringify(one, ['createdAt', 'writtenAt']))
    }
    return repeat(task, look, (index) => done(op, KEYS[index], undefined))
  }
  const lookAtTags = async (): Promise<string[]> => [JSON.stringify(await session.checkTags('tap', 0, [])())]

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
        each(ids, (id, lease) => ({ ...claimed('write', { id, lease }, 'Granted'), time: lease.stamp })),
      ),
    invalidate(scope, how, ids, before) {
      const task = session.invalidate(scope, how, ids, before)
      if (before) return repeatOnKeys(task, how, scope)
      return noting(
        task,
        each(ids, (id, time) => done(how, Number(id), time)),
      )
    },
    invalidateAll(scope, before) {
      const task = session.invalidateAll(scope, before)
      return before === undefined ? noting(task, whole('all')) : repeatOnKeys(task, 'ended', scope)
    },
    invalidateTags(tags, before) {
      const task = session.invalidateTags(tags, before)
      return before
        ? repeat(task, lookAtTags, () => done('tag', undefined, undefined))
        : noting(task, whole('tag'))
    },
  }
}

/** Records a notice that has reached a process, if it is of a write. */
export function noteHearing(notice: Notice, process: number, recorder: Recorder): void {
  if (!('at' in notice) || notice.at === undefined) return
  const keys = notice._tag === 'Keys' ? notice.ids.map(Number) : undefined
  const op = notice._tag === 'Keys' ? notice.what : notice._tag === 'All' ? 'all' : 'tag'
  if (op !== 'committed' && op !== 'released')
    recorder.begin({ _tag: 'Hearing', process, op, keys, time: notice.at }, 0)
}
