// The part of the store port that lets a write survive a failover: the times of writes and replies, and repeats.
import type { Notice } from '../../src/index.js'
import { type Case, expectSame, type Handle, HOUR_MS, succeed, succeedAll } from './bench.js'

type Write = 'ended' | 'marked' | 'all'

/** Makes the write, or repeats the one that had the time `before`. It gives the store's time. */
async function send({ session, scope, id }: Handle, how: Write, before?: number): Promise<number> {
  if (how === 'all') return succeed(session.invalidateAll(scope, before))
  const times = before === undefined ? undefined : [before]
  return (await succeedAll(session.invalidate(scope, how, [id], times), 1))[0]!
}

/** A time that no write of the key has had, as that of a lost write. */
async function lostTime({ bench, mine }: Case): Promise<number> {
  await bench.outwait()
  const time = await send(mine.in({ resource: bench.unique() }), 'ended')
  await bench.outwait()
  return time
}

async function repeatsOfKeys(given: Case, how: Write): Promise<void> {
  const { mine, theirs, ids } = given
  const state = async (handle: Handle) => {
    const { entry } = await handle.look()
    return entry && (entry.marked ? 'marked' : entry.text)
  }
  const newer = mine.in({}, ids[1])
  await mine.store('old', { staleMs: HOUR_MS })
  const lease = await mine.lease()
  const before = await lostTime(given)
  await newer.commit(await newer.write(), 'new')
  await send(theirs.in({}, ids[1]), how, before)
  await send(theirs, how, before)
  expectSame(
    await state(mine),
    how === 'marked' ? how : undefined,
    `an older value after a repeat of '${how}'`,
  )
  expectSame(await mine.commit(lease, 'old'), false, `an older load's commit after a repeat of '${how}'`)
  expectSame(await state(newer), 'new', `a later write's value after a repeat of '${how}'`)
  await mine.store('reloaded')
  await send(theirs, how, before)
  expectSame(await state(mine), 'reloaded', `a reloaded value after a second repeat of '${how}'`)
  await mine.end('all')
}

async function noticeOfRepeat(given: Case, how: 'ended' | 'marked'): Promise<void> {
  const { bench, mine } = given
  await mine.store('old', { staleMs: HOUR_MS })
  const time = await send(mine, how, await lostTime(given))
  const heard = await bench.hears(
    (notice) =>
      notice._tag === 'Keys' && notice.what === how && notice.at === time && notice.ids.includes(mine.id),
  )
  expectSame(heard, true, `that a repeat of '${how}' which changes a record is announced`)
  await mine.end('ended')
}

async function repeatsOfTags(given: Case): Promise<void> {
  const { bench, mine, theirs } = given
  const tags = [`${mine.scope.resource}${given.tag}`]
  const check = (checkpoints: readonly string[]) =>
    succeed(
      mine.session.checkTags(
        bench.unique(),
        HOUR_MS,
        checkpoints.map((checkpoint) => ({ checkpoint, tags })),
      ),
    )
  const old = (await check([])).checkpoint
  const before = [await lostTime(given)]
  await succeed(theirs.session.invalidateTags(tags, before))
  const reloaded = (await check([])).checkpoint
  await succeed(theirs.session.invalidateTags(tags, before))
  expectSame(
    (await check([old, reloaded])).valid,
    [false, true],
    'entries from before and between two repeats of a tag',
  )
}

/** A process that hears of a write repeats it with the notice's time, so that must be the write's own. */
async function timesInNotices({ bench, mine, tag }: Case): Promise<void> {
  const { resource } = mine.scope
  const tags = [`${resource}${tag}`]
  const keys = (what: string) => (notice: Notice) =>
    notice._tag === 'Keys' && notice.what === what && notice.resource === resource
  const writes: readonly (readonly [string, () => Promise<number>, (notice: Notice) => boolean])[] = [
    ['write', async () => (await mine.write()).stamp, keys('ended')],
    ['marked', () => send(mine, 'marked'), keys('marked')],
    ['ended', () => send(mine, 'ended'), keys('ended')],
    ['all', () => send(mine, 'all'), (notice) => notice._tag === 'All' && notice.resource === resource],
    [
      'tags',
      () => succeed(mine.session.invalidateTags(tags)),
      (notice) => notice._tag === 'Tags' && notice.tags.includes(tags[0]!),
    ],
  ]
  for (const [name, write, announces] of writes) {
    const time = await write()
    const heard = await bench.hears((notice) => announces(notice) && 'at' in notice && notice.at === time)
    expectSame(heard, true, `that the notice of '${name}' has the time of the write`)
  }
}

/** A `refresh` must tell the loads that began before it from later ones, also if another primary granted their leases. */
async function timeOfHeld(given: Case): Promise<void> {
  const { mine, theirs } = given
  const lease = await mine.lease()
  const earlier = await lostTime(given)
  const held = await theirs.ask({ take: 'force' })
  await mine.release(lease)
  const next = await mine.lease()
  await mine.release(next)
  expectSame(
    held._tag === 'Held' && earlier <= held.stamp && held.stamp < next.stamp,
    true,
    "that the stamp of 'Held' is the time of the reply",
  )
}

export async function survivesFailover(given: Case): Promise<void> {
  await timeOfHeld(given)
  await timesInNotices(given)
  for (const how of ['ended', 'marked', 'all'] as const) await repeatsOfKeys(given, how)
  for (const how of ['ended', 'marked'] as const) await noticeOfRepeat(given, how)
  await repeatsOfTags(given)
}
