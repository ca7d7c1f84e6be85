// The contract of the store port, one law at a time. Each throws a `Mismatch` when it is broken.
import type { Notice } from '../../src/index.js'
import type { StoreLaw } from '../violation.js'
import {
  BRIEF_MS,
  type Case,
  contentOf,
  expectSame,
  HOUR_MS,
  LONGEST_VERSION,
  succeed,
  succeedAll,
} from './bench.js'
import { survivesFailover } from './repeats.js'

const WRITES = ['ended', 'marked', 'write', 'all'] as const
const BRIEF_LEASE = { leaseMs: BRIEF_MS }

async function expectTag(asking: Promise<{ _tag: string }>, tag: string, what: string): Promise<void> {
  expectSame((await asking)._tag, tag, what)
}

async function leaseExclusive({ mine, theirs }: Case): Promise<void> {
  const replies = await Promise.all([mine, theirs, mine, theirs].map((handle) => handle.ask()))
  const tags = replies.map(({ _tag }) => _tag).sort()
  expectSame(tags, ['Granted', 'Held', 'Held', 'Held'], 'four requests at once for a free lease')
  await expectTag(theirs.ask({ take: 'force' }), 'Held', 'a forced request while the lease is held')
}

async function leaseOwned({ bench, mine, theirs }: Case): Promise<void> {
  const lapsed = await mine.in(BRIEF_LEASE).lease()
  await bench.outwait()
  const current = await theirs.lease()
  expectSame(await mine.in(BRIEF_LEASE).renew(lapsed), 'lost', 'renewing a lease that another has taken')
  expectSame(await mine.release(lapsed), 'lost', 'releasing a lease that another has taken')
  await bench.outwait()
  await expectTag(mine.ask(), 'Held', "a request after the old holder's renewal and release")
  expectSame(await theirs.release(current), 'held', "the holder's release")
  await mine.lease()
}

async function leaseExpires({ bench, mine, theirs }: Case): Promise<void> {
  const lease = await mine.lease()
  const held = await theirs.ask()
  expectSame(
    held._tag === 'Held' && held.waitMs > 0 && held.waitMs <= HOUR_MS,
    true,
    'that the wait is within the lease',
  )
  expectSame(await mine.release(lease), 'held', "the holder's release")
  const brief = await mine.in(BRIEF_LEASE).lease()
  // It may have run out already, and a store need not renew it then.
  if ((await mine.renew(brief)) === 'held') {
    await bench.outwait()
    await expectTag(theirs.ask(), 'Held', 'a request after the lease was renewed')
    await mine.release(brief)
  }
  await mine.in(BRIEF_LEASE).lease()
  await bench.outwait()
  await expectTag(theirs.ask(), 'Granted', 'a request after the lease ran out')
}

async function noResurrection({ bench, mine, theirs, tag }: Case): Promise<void> {
  for (const how of WRITES) {
    const lease = await mine.lease()
    await theirs.in({ version: 'other' }).end(how)
    // The key is taken again, so that a store which only looks for the record is caught.
    const later = await theirs.lease()
    expectSame(await mine.renew(lease), 'fenced', `a renewal after '${how}'`)
    expectSame(await mine.commit(lease, 'old'), false, `a commit after '${how}'`)
    expectSame(await theirs.text(), undefined, `the value after '${how}' and a late commit`)
    await theirs.release(later)
  }
  for (const how of WRITES) {
    await mine.store('old', { staleMs: HOUR_MS })
    await theirs.in({ version: 'other' }).end(how)
    const { entry } = await mine.look()
    const left = entry && { marked: entry.marked, fresh: entry.freshMs > 0 }
    expectSame(
      left,
      how === 'marked' ? { marked: true, fresh: false } : undefined,
      `the entry after '${how}'`,
    )
  }
  const overrun = await mine.in(BRIEF_LEASE).lease()
  await bench.outwait()
  await theirs.store('new')
  expectSame(await mine.commit(overrun, 'old'), false, 'a commit after that of a load which began later')

  const [ended, other] = [`${mine.scope.resource}${tag}`, `${mine.scope.resource}${tag}!`]
  const check = (checkpoints: readonly string[], tags: readonly string[]) =>
    succeed(
      mine.session.checkTags(
        bench.unique(),
        HOUR_MS,
        checkpoints.map((checkpoint) => ({ checkpoint, tags })),
      ),
    )
  const before = (await check([], [])).checkpoint
  await succeed(theirs.session.invalidateTags([`${ended}?`, ended]))
  const after = (await check([], [])).checkpoint
  expectSame(
    (await check([before, after], [other, ended])).valid,
    [false, true],
    'entries from before and after their tag ended',
  )
  expectSame((await check([before], [other])).valid, [true], 'an entry with another tag')
}

async function boundedAge({ bench, mine, theirs }: Case): Promise<void> {
  await mine.store('v', { freshMs: BRIEF_MS, staleMs: HOUR_MS })
  await bench.outwait()
  const stale = await theirs.ask({ take: 'miss' })
  expectSame([stale._tag, (stale.entry?.freshMs ?? 1) <= 0], ['Free', true], 'an entry in its stale window')
  await mine.store('v', { freshMs: 0, staleMs: BRIEF_MS })
  await mine.end('marked')
  await bench.outwait()
  expectSame(await theirs.text(), undefined, 'the value after its last window')
  expectSame(await theirs.read(), undefined, 'a plain read after the last window')
  const late = mine.in({ ...BRIEF_LEASE, commitWithinMs: BRIEF_MS })
  const lease = await late.lease()
  await bench.outwait()
  expectSame(await late.commit(lease, 'v'), false, 'a commit after commitWithinMs')
}

async function backoff({ mine, theirs }: Case): Promise<void> {
  await mine.release(await mine.lease(), { failures: 1, waitMs: 0 })
  const retry = await theirs.ask()
  expectSame(retry._tag === 'Granted' && retry.failures, 1, 'the failures that a retry is told of')
  if (retry._tag === 'Granted') await theirs.release(retry.lease, { failures: 2, waitMs: HOUR_MS })
  await expectTag(mine.ask(), 'BackingOff', 'a request during the backoff')
  const forced = await mine.ask({ take: 'force' })
  expectSame(forced._tag === 'Granted' && forced.failures, 0, 'the failures after a forced request')
  if (forced._tag === 'Granted') await mine.release(forced.lease, { failures: 2, waitMs: HOUR_MS })
  await theirs.end('marked')
  await expectTag(mine.ask(), 'Granted', 'a request after a write')

  await mine.end('ended')
  const failed = await mine.lease()
  await mine.release(failed, { failures: 2, waitMs: HOUR_MS })
  const ending = { id: mine.id, lease: failed, backoff: undefined, endsBackoff: true } as const
  await succeedAll(mine.session.release(mine.scope, [ending]), 1)
  const early = await theirs.ask()
  expectSame(
    early._tag === 'Granted' && early.failures,
    2,
    'the failures after a release that ends the backoff',
  )

  await mine.end('ended')
  const rounds: unknown[] = []
  for (const failures of [1, 0, 0]) {
    const lease = await mine.lease()
    const held = await theirs.look()
    rounds.push(held._tag === 'Held' && held.round)
    await mine.release(lease, { failures, waitMs: 0 })
  }
  expectSame(
    [rounds[1] === rounds[0], rounds[2] === rounds[1]],
    [true, false],
    'that the round stays after a failed load, and not after a good one that stored nothing',
  )
}

async function hitEqualsMiss({ mine, theirs, text, tag }: Case): Promise<void> {
  const rest = {
    freshMs: Infinity,
    staleMs: 30 * 24 * HOUR_MS,
    errorMs: 7,
    loadMs: 12,
    computedMs: 99,
    tagging: { checkpoint: 'm', tags: [tag, 'b'] },
    parts: [
      {
        resource: 'r',
        version: '1',
        id: text,
        stamp: 2 ** 52,
        createdAt: 3,
        superseded: true as const,
        tagging: undefined,
      },
      {
        resource: 's',
        version: 'v',
        id: '',
        stamp: 1,
        createdAt: undefined,
        superseded: undefined,
        tagging: { checkpoint: 'n', tags: [tag] },
      },
    ],
    provisional: true as const,
  }
  await mine.store('earlier')
  await mine.end('marked')
  const { stamp, createdAt } = await mine.store(text, rest)
  const hit = await theirs.ask()
  expectSame(hit._tag, 'Hit', 'the answer for a fresh entry')
  for (const entry of [hit.entry, await theirs.read()]) {
    const { ageMs = NaN, createdAt: record, ...fields } = entry ?? {}
    expectSame(record, createdAt, "the creation of the entry's record, as its lease gave it")
    expectSame(fields, { text, stamp, marked: false, ...rest }, 'what was committed')
    expectSame(Math.abs(ageMs) < HOUR_MS / 2, true, 'that the age is counted from the commit')
  }
  expectSame(
    (await theirs.ask({ known: stamp })).entry?.text,
    undefined,
    'the text of an entry that the asker has',
  )
  const [history] = await succeedAll(theirs.session.history([{ ...mine.scope, id: mine.id }], 0), 1)
  if (createdAt) expectSame(history?.createdAt, createdAt, 'the creation of the record, in its history')
  await mine.end('ended')
  const createdIn = async ({ session }: typeof mine, create: boolean) =>
    (await succeedAll(session.history([{ ...mine.scope, id: mine.id }], HOUR_MS, create), 1))[0]?.createdAt
  expectSame(await createdIn(theirs, false), Infinity, 'the creation of a record that is gone')
  const madeAt = (await createdIn(theirs, true)) ?? NaN
  expectSame(madeAt < Infinity && madeAt >= stamp, true, 'that `history` can create a record')
  expectSame(await createdIn(mine, true), madeAt, 'the creation of a record that `history` finds')
}

async function repeatable({ bench, mine, theirs }: Case): Promise<void> {
  const token = bench.unique()
  const lease = await mine.lease(token)
  expectSame(await mine.lease(token), lease, 'the lease that a repeated request gets')
  await mine.commit(lease, 'first', { staleMs: HOUR_MS })
  expectSame(await mine.commit(lease, 'first', { staleMs: HOUR_MS }), true, 'a repeated commit')
  await theirs.end('marked')
  await mine.commit(lease, 'first', { staleMs: HOUR_MS })
  expectSame((await theirs.look()).entry?.marked, true, 'that a repeated commit leaves the mark')
  const next = await theirs.lease()
  await mine.release(lease)
  expectSame(await theirs.renew(next), 'held', "the next holder's lease after a repeated release")
}

/** Two keys are leased and committed together, and only the second has something else happen to it meanwhile. */
async function separationInBatch({ bench, mine, ids }: Case, version: string): Promise<void> {
  const { session, scope } = mine.in({ version })
  const asks = ids.map((id) => ({ id, take: 'miss', known: 0, after: undefined }) as const)
  const replies = await succeedAll(session.acquire({ ...scope, ...BRIEF_LEASE }, bench.unique(), asks), 2)
  const commits = replies.flatMap((reply, index) =>
    reply._tag === 'Granted' ? { id: ids[index]!, lease: reply.lease, content: contentOf('old') } : [],
  )
  await bench.outwait()
  await mine.in({ version }, ids[1]).store('new')
  expectSame(
    await succeedAll(session.commit(scope, commits), 2),
    [true, false],
    'a batch of commits, of which a later load has overtaken only the second',
  )
  await succeedAll(session.invalidate(scope, 'ended', ids), 2)
}

async function separation(given: Case): Promise<void> {
  const { mine, foreign, ids } = given
  for (const version of ['1', LONGEST_VERSION]) await separationInBatch(given, version)
  const strangers = [mine.in({}, ids[1]), mine.in({ resource: `${mine.scope.resource}x` }), foreign]
  const version = mine.in({ version: 'other' })
  for (const [index, handle] of [...strangers, version].entries()) await handle.store(`value ${index}`)
  await mine.store('mine')
  expectSame(await version.text(), 'value 3', 'the value of another version')
  await mine.end('ended')
  await mine.end('write')
  expectSame(await strangers[0]!.text(), 'value 0', 'the value of another key')
  await mine.end('all')
  expectSame(
    [await strangers[1]!.text(), await foreign.text()],
    ['value 1', 'value 2'],
    'the values of another resource and prefix',
  )
  await strangers[1]!.end('ended')
  await foreign.end('ended')
}

async function notices({ bench, mine, theirs, tag }: Case): Promise<void> {
  const { resource, version } = mine.scope
  const expectKeys = async (what: string, after: string): Promise<void> => {
    const matches = (notice: Notice): boolean =>
      notice._tag === 'Keys' &&
      notice.what === what &&
      notice.resource === resource &&
      notice.ids.includes(mine.id) &&
      (notice.version === version || what === 'ended' || what === 'marked')
    expectSame(await bench.hears(matches), true, `that another session hears '${what}' after ${after}`)
  }
  await mine.release(await mine.lease())
  await expectKeys('released', 'a release')
  const awaited = await mine.lease()
  await theirs.look()
  await mine.commit(awaited, 'v')
  await expectKeys('committed', 'a commit that somebody waits for')
  await mine.store('v')
  await expectKeys('committed', 'a commit that replaces a value')
  for (const ask of [{ take: 'force' }, { known: awaited.stamp }] as const) {
    await mine.end('ended')
    const reply = await mine.ask(ask)
    if (reply._tag === 'Granted') await mine.commit(reply.lease, 'v')
    await expectKeys('committed', 'a commit that may replace a copy whose record is gone')
  }
  await mine.end('ended')
  await mine.release(await mine.lease(), { failures: 1, waitMs: 0 })
  await mine.store('v')
  await expectKeys('committed', 'a commit that ends a backoff')
  expectSame(await mine.commit(await mine.lease(), 'v'), true, 'the commit of an equal value')
  const lease = await mine.lease()
  for (const which of ['the commit', 'a repeat of the commit'])
    expectSame(await mine.commit(lease, 'w'), 'refreshed', `${which} of a different value`)
  await expectKeys('refreshed', 'the commit of a different value')
  await mine.end('ended')
  await mine.release(await mine.lease())
  expectSame(
    await mine.commit(await mine.lease(), 'v'),
    'refreshed',
    'the first commit after a lease that stored nothing',
  )
  await mine.end('marked')
  await expectKeys('marked', 'a markStale')
  await mine.end('ended')
  await expectKeys('ended', 'an invalidation')
  // A copy may outlive its record.
  await mine.end('ended')
  await expectKeys('ended', 'an invalidation that found no record')
  await mine.write()
  await expectKeys('ended', 'a write')
  await mine.end('all')
  expectSame(
    await bench.hears((notice) => notice._tag === 'All' && notice.resource === resource),
    true,
    "that it hears 'All'",
  )
  await succeed(mine.session.invalidateTags([tag]))
  expectSame(
    await bench.hears((notice) => notice._tag === 'Tags' && notice.tags.includes(tag)),
    true,
    "that it hears 'Tags'",
  )
}

export const predicates: Record<Exclude<StoreLaw, 'matches-model'>, (given: Case) => Promise<void>> = {
  'lease-exclusive': leaseExclusive,
  'lease-expires': leaseExpires,
  'lease-owned': leaseOwned,
  'hit-equals-miss': hitEqualsMiss,
  'no-resurrection': noResurrection,
  'bounded-age': boundedAge,
  backoff,
  repeatable,
  separation,
  notices,
  'survives-failover': survivesFailover,
}
