import { setImmediate } from 'node:timers'
import * as E from 'fp-ts/lib/Either.js'
import { CacheError } from '../machine/errors.js'
import type { Session, RecordScope, StoreTask } from '../store/port.js'
import { Supervisor } from './connections/supervisor.js'
import {
  allNotice,
  beginGroupNotice,
  keysNotice,
  type NoticeBody,
  tagsNotice,
} from './connections/notices.js'
import type { Settings } from './connections/topology.js'
import { tagTableKey } from './records/format.js'
import { histories } from './records/history.js'
import { Records } from './records/records.js'
import { sweep } from './records/sweep.js'
import { ANNOUNCE_NOW } from './scripts/signals.js'
import { CHECK_TAGS, INVALIDATE_TAGS } from './scripts/tags.js'

/** This keeps one script from holding up Redis for long. */
const MOST_TAGS = 1000

export function redisSession(settings: Settings): Session {
  const supervisor = new Supervisor(settings)
  const { topology } = supervisor
  const { prefix, sender } = topology
  const tagsKey = tagTableKey(prefix)
  const known = new WeakMap<RecordScope, Records>()
  const flushes: (() => void)[] = []
  let running = 0

  function recordsOf(scope: RecordScope): Records {
    let records = known.get(scope)
    if (!records) known.set(scope, (records = new Records(topology, scope)))
    return records
  }

  /** The requests of all resources and kinds share one write to each socket. */
  function flushAll(): void {
    const sockets = topology.sockets()
    for (const socket of sockets) socket.cork()
    try {
      for (const flush of flushes) flush()
    } finally {
      flushes.length = 0
      for (const socket of sockets) socket.uncork()
    }
  }

  const task =
    <A>(run: () => Promise<A | CacheError>): StoreTask<A> =>
    async () => {
      const opening = supervisor.opened()
      if (opening) await opening
      running++
      const result = await run()
      running--
      return result instanceof CacheError ? E.left(result) : E.right(result)
    }

  /** A write, of which the restart log may have to hear first. */
  const write = <A>(
    notice: () => NoticeBody,
    isRepeat: boolean,
    run: () => Promise<A | CacheError>,
  ): StoreTask<A> =>
    task(() => {
      const logging = supervisor.restartLog.add(() => JSON.stringify([sender, ...notice()]), isRepeat)
      return logging ? logging.then(run) : run()
    })

  return {
    direct: false,
    notices$: supervisor.notices.asObservable(),
    defer(flush) {
      if (flushes.push(flush) > 1) return
      // An idle connection sends at once. A busy one waits for the turn's I/O, so many HTTP requests share a script.
      if (running === 0) process.nextTick(flushAll)
      else setImmediate(flushAll)
    },
    read: (scope, ids) => task(() => recordsOf(scope).reader.read(ids)),
    acquire: (scope, token, asks) => task(() => recordsOf(scope).acquire(token, asks)),
    renew: (scope, claims) => task(() => recordsOf(scope).renew(claims)),
    commit: (scope, commits) => task(() => recordsOf(scope).commit(commits)),
    release: (scope, releases) => task(() => recordsOf(scope).release(releases)),
    write: (scope, token, ids) =>
      write(
        () => keysNotice(scope, 'ended', ids),
        false,
        () => recordsOf(scope).write(token, ids),
      ),
    invalidate: (scope, how, ids, before) =>
      write(
        () => keysNotice(scope, how, ids, before),
        before !== undefined,
        () => recordsOf(scope).invalidate(how, ids, before),
      ),

    invalidateAll: (scope, before) =>
      write<number>(
        () => allNotice(scope, before),
        false,
        async () => {
          const records = recordsOf(scope)
          const error = await sweep(topology, records, before)
          // Even after a failure, since some records may be gone.
          const notice = beginGroupNotice(sender, ...allNotice(scope, before))
          const at = await topology.runOne(ANNOUNCE_NOW, records.stem, (channel) => [notice, channel])
          return error ?? (at as number | CacheError)
        },
      ),

    history: (...args) => task(() => histories(topology, ...args)),

    checkTags: (token, keepMs, entries) =>
      task(async () => {
        const json = JSON.stringify(entries.map(({ checkpoint, tags }) => [checkpoint, tags]))
        const reply = await topology.runOne(CHECK_TAGS, tagsKey, () => [token, String(keepMs), json])
        if (reply instanceof CacheError) return reply
        const [checkpoint, words] = reply as [string, string]
        const results = entries.length === 0 ? [] : words.split(',')
        const sinceMs = results.map((word) => (word === '' || word === 'x' ? Infinity : Number(word)))
        return { checkpoint, valid: results.map((word) => word !== 'x'), sinceMs }
      }),

    invalidateTags: (tags, before) =>
      write<number>(
        () => tagsNotice(tags, before),
        before !== undefined,
        async () => {
          let firstAt: number | undefined
          for (let start = 0; start < tags.length; start += MOST_TAGS) {
            const some = tags.slice(start, start + MOST_TAGS)
            const times = before ? JSON.stringify(before.slice(start, start + MOST_TAGS)) : ''
            const notice = beginGroupNotice(sender, 'tags', some)
            const at = await topology.runOne(INVALIDATE_TAGS, tagsKey, (channel) => [
              notice,
              channel,
              times,
              ...some,
            ])
            if (at instanceof CacheError) return at
            firstAt ??= at as number
          }
          return firstAt ?? 0
        },
      ),

    heartbeat: () => task(() => supervisor.heartbeat()),
    close: () => supervisor.close(),
  }
}
