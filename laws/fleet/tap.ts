import {
  CacheError,
  type Claim,
  type Notice,
  type RecordScope,
  type Session,
  type StoreTask,
} from '../../src/index.js'
import { EVERY_RESOURCE } from '../../src/store/port.js'
import type { Recorder, StoreStep } from './history.js'
import { KEYS, type ResourceName, resourceOf } from './keys.js'
import { sourceIn } from './things.js'

type Details = Omit<StoreStep, '_tag' | 'id' | 'process' | 'start' | 'end'>

const isJudged = (resource: string): resource is ResourceName => ['thing', 'list', 'page'].includes(resource)

/** Records what the store does for a session, with `keys`. Refused items and needless repeats changed nothing, and are left out. */
export function tap(
  session: Session,
  process: number,
  recorder: Recorder,
  primary = (): number => 0,
  keys = KEYS,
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
  const repeatOnKeys = <A>(
    task: StoreTask<A>,
    op: Details['op'],
    { version }: RecordScope,
    among: readonly number[],
  ) => {
    const records = among.map((key) => ({ resource: resourceOf(key), version, id: String(key) }))
    const look = async (): Promise<string[]> => {
      const found = await session.history(records, 0)()
      return found._tag === 'Left'
        ? []
        : found.right.map((one) => JSON.stringify(one, ['createdAt', 'writtenAt']))
    }
    return repeat(task, look, (index) => done(op, among[index], undefined))
  }
  const lookAtTags = async (): Promise<string[]> => [JSON.stringify(await session.checkTags('tap', 0, [])())]

  const tapped: Pick<Session, 'acquire' | 'renew' | 'release' | 'commit' | 'write' | 'invalidate'> = {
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
          const { text, freshMs } = commit.content
          const stored = { source: sourceIn(text), freshMs, empty: text === '' }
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
      if (before) return repeatOnKeys(task, how, scope, ids.map(Number))
      return noting(
        task,
        each(ids, (id, time) => done(how, Number(id), time)),
      )
    },
  }
  const about = ({ resource }: RecordScope) => (isJudged(resource) ? tapped : session)

  return {
    direct: session.direct,
    notices$: session.notices$,
    defer: (flush) => session.defer(flush),
    read: (...args) => session.read(...args),
    history: (...args) => session.history(...args),
    checkTags: (...args) => session.checkTags(...args),
    heartbeat: () => session.heartbeat(),
    close: () => session.close(),
    acquire: (...args) => about(args[0]).acquire(...args),
    renew: (...args) => about(args[0]).renew(...args),
    release: (...args) => about(args[0]).release(...args),
    commit: (...args) => about(args[0]).commit(...args),
    write: (...args) => about(args[0]).write(...args),
    invalidate: (...args) => about(args[0]).invalidate(...args),
    invalidateAll(scope, before) {
      const task = session.invalidateAll(scope, before)
      const resource = isJudged(scope.resource) ? scope.resource : undefined
      if (!resource && scope.resource !== EVERY_RESOURCE) return task
      if (before === undefined) return noting(task, (time) => [{ ...done('all', undefined, time), resource }])
      return repeatOnKeys(
        task,
        'ended',
        scope,
        keys.filter((key) => !resource || resourceOf(key) === resource),
      )
    },
    invalidateTags(tags, before) {
      const task = session.invalidateTags(tags, before)
      return before
        ? repeat(task, lookAtTags, () => done('tag', undefined, undefined))
        : noting(task, (time) => [done('tag', undefined, time)])
    },
  }
}

/** Records a notice that has reached a process, if it is of a write. */
export function noteHearing(notice: Notice, process: number, recorder: Recorder): void {
  if (!('at' in notice) || notice.at === undefined) return
  if ('resource' in notice && notice.resource !== EVERY_RESOURCE && !isJudged(notice.resource)) return
  const keys = notice._tag === 'Keys' ? notice.ids.map(Number) : undefined
  const op = notice._tag === 'Keys' ? notice.what : notice._tag === 'All' ? 'all' : 'tag'
  if (op !== 'committed' && op !== 'released')
    recorder.begin({ _tag: 'Hearing', process, op, keys, time: notice.at }, 0)
}
