import { setImmediate } from 'node:timers'
import * as E from 'fp-ts/lib/Either.js'
import { CacheError } from '../machine/errors.js'
import type { Session, Space, StoreTask } from '../store/port.js'
import { runOne } from './batches.js'
import { Link } from './link.js'
import { writeNotice } from './notices.js'
import { tagTableKey } from './record.js'
import { Records } from './records.js'
import { ANNOUNCE } from './scripts/signals.js'
import { CHECK_TAGS, INVALIDATE_TAG } from './scripts/tags.js'
import { sweep } from './sweep.js'
import type { Client } from './topology.js'

export function redisSession(client: Client, prefix: string): Session {
  const link = new Link(client, prefix)
  const { topology, channel, sender } = link
  const tagsKey = tagTableKey(prefix)
  const known = new WeakMap<Space, Records>()

  let running = 0

  function recordsOf(space: Space): Records {
    let records = known.get(space)
    if (!records) known.set(space, (records = new Records(link, space)))
    return records
  }

  const task =
    <A>(run: () => Promise<A | CacheError>): StoreTask<A> =>
    async () => {
      const opening = link.opened()
      if (opening) await opening
      running++
      const result = await run()
      running--
      return result instanceof CacheError ? E.left(result) : E.right(result)
    }

  async function errorOf(reply: Promise<unknown>): Promise<CacheError | undefined> {
    const result = await reply
    return result instanceof CacheError ? result : undefined
  }

  return {
    direct: false,
    notices$: link.notices.asObservable(),
    // An idle connection sends at once. A busy one waits for the turn's I/O, so many HTTP requests share a script.
    defer: (flush) => (running === 0 ? process.nextTick(flush) : void setImmediate(flush)),
    acquire: (space, token, asks) => task(() => recordsOf(space).acquire(token, asks)),
    renew: (space, claims) => task(() => recordsOf(space).renew(claims)),
    commit: (space, commits) => task(() => recordsOf(space).commit(commits)),
    release: (space, releases) => task(() => recordsOf(space).release(releases)),
    write: (space, token, ids) => task(() => recordsOf(space).write(token, ids)),
    invalidate: (space, how, ids) => task(() => recordsOf(space).invalidate(how, ids)),

    invalidateAll: (space) =>
      task<void>(async () => {
        const records = recordsOf(space)
        const error = await sweep(topology, records)
        // Even after a failure, since some records may be gone.
        const notice = writeNotice(sender, 'all', space.resource)
        const unannounced = await errorOf(runOne(topology, ANNOUNCE, records.stem, [channel, notice]))
        return error ?? unannounced
      }),

    checkTags: (token, keepMs, entries) =>
      task(async () => {
        const json = JSON.stringify(entries.map(({ mark, tags }) => [mark, tags]))
        const reply = await runOne(topology, CHECK_TAGS, tagsKey, [token, String(keepMs), json])
        if (reply instanceof CacheError) return reply
        const [mark, verdicts] = reply as [string, string]
        return { mark, valid: entries.map((_, index) => verdicts[index] === '1') }
      }),

    invalidateTag: (tag) =>
      task<void>(() =>
        errorOf(runOne(topology, INVALIDATE_TAG, tagsKey, [channel, writeNotice(sender, 'tag', tag), tag])),
      ),

    pulse: () => task(() => link.pulse()),
    close: () => link.close(),
  }
}
