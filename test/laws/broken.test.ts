import { AsyncResource } from 'node:async_hooks'

import * as TE from 'fp-ts/lib/TaskEither.js'
import { filter, map, NEVER } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { scenarios, settings } from '../../laws/fleet/arbitraries.js'
import { explore } from '../../laws/fleet/explore.js'
import { fleetLaws } from '../../laws/fleet/judge.js'
import { checkCacheLaws, checkStoreLaws, LawViolation } from '../../laws/index.js'
import { createCache } from '../../src/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { linkWith, optionsWith, resourceWith, stores, withoutBefore } from './broken-parts.js'

const caches = {
  neverRenews: linkWith(() => ({ renew: (_, claims) => TE.right(claims.map(() => 'held')) })),
  neverReconfirms: linkWith(() => ({ direct: true })),
  missesFlushes: linkWith(() => ({ direct: true })),
  neverListens: linkWith((session) => ({
    notices$: session.notices$.pipe(filter(({ what }) => what !== 'committed')),
  })),
  neverReleases: linkWith(() => ({ release: (_, releases) => TE.right(releases.map(() => 'held')) })),
  neverRepeats: linkWith((session) => ({
    notices$: session.notices$.pipe(filter(({ _tag }) => _tag !== 'Failover')),
  })),
  repeatsOnlyOwnWrites: linkWith((session) => ({
    notices$: session.notices$.pipe(map((notice) => ({ ...notice, at: undefined }))),
  })),
  repeatsBlindly: linkWith(withoutBefore),
  // A write waits for a stall to end only if it has been told that the store is down.
  failsWritesInStalls: linkWith((session) => ({
    notices$: session.notices$.pipe(filter(({ _tag }) => _tag !== 'Health')),
  })),
  ignoresLimit: optionsWith(() => ({ maxConcurrentLoads: undefined })),
  ignoresOfflineFor: optionsWith(() => ({ offlineFor: '1h' })),
  lengthens: optionsWith(({ freshFor }) => ({ freshFor: freshFor * 1.2 })),
  fallsBackEagerly: optionsWith(({ staleFor, staleIfErrorFor }) => ({
    staleFor: staleFor + staleIfErrorFor,
    staleIfErrorFor: 0,
  })),
  loadsInFirstContext: optionsWith(({ load }) => {
    let first
    return {
      load:
        load &&
        ((...args) => (first ??= new AsyncResource('first')).runInAsyncScope(load, undefined, ...args)),
    }
  }),
  remembersReads: resourceWith(({ get }) => {
    const last = new Map()
    return { get: async (key, options) => last.get(key) ?? last.set(key, await get(key, options)).get(key) }
  }),
  sharesFirstCallersOptions: resourceWith(({ get }) => {
    const pending = new Map()
    return {
      get: (key, options) =>
        pending.get(key) ??
        pending
          .set(
            key,
            get(key, options).finally(() => pending.delete(key)),
          )
          .get(key),
    }
  }),
  sharesOneCopy: resourceWith(({ get }) => {
    const copies = new Map()
    const shared = (value) =>
      value &&
      (copies.get(value.source) ?? copies.set(value.source, structuredClone(value)).get(value.source))
    return { get: (key, options) => get(key, options).then(shared) }
  }),
  retriesForSome: resourceWith(({ get }) => {
    let reads = 0
    return {
      get: (key, options) =>
        reads++ % 2 ? get(key, options).catch(() => get(key, options)) : get(key, options),
    }
  }),
  alwaysWaits: resourceWith(({ get }) => ({ get: (key, options) => get(key, { ...options, fresh: true }) })),
  ignoresDeadlines: resourceWith(({ get }) => ({
    get: (key, options) => get(key, { ...options, deadline: undefined }),
  })),
  doesNotAwaitWrites: resourceWith(({ invalidate }) => ({
    invalidate: async (key) => void invalidate(key).catch(() => {}),
  })),
  skipsStatesForSome: resourceWith(({ state$ }) => {
    let subscribers = 0
    return {
      state$: (key) =>
        subscribers++ % 2 ? state$(key).pipe(filter((_, index) => index !== 1)) : state$(key),
    }
  }),
  silentValues: resourceWith(() => ({ value$: () => NEVER })),
  leavesTimer: (options) => {
    options.clock.timer(() => {}, 1e9)
    return createCache(options)
  },
}

const step = (afterMs, member, action) => ({ afterMs, member, action })
const get = { _tag: 'get', key: 0, mode: 'get' }
const invalidate = { _tag: 'write', kind: 'invalidate', key: 0 }
const watch = { _tag: 'watch', key: 0, stream: 'state$', forMs: Infinity }
const lasting = { freshFor: 60_000 }

/** Steps that go before the generated ones, for breakages that need a rare order of events. */
const openings = {
  retriesForSome: [step(0, 0, get), step(0, 0, get)],
  alwaysWaits: [step(0, 0, get), step(1000, 0, get)],
  skipsStatesForSome: [step(0, 0, watch), step(0, 0, watch)],
  missesFlushes: [step(0, 0, get), step(200, 0, { _tag: 'flush' }), step(4000, 0, get)],
  neverReleases: [step(0, 0, watch)],
  ignoresOfflineFor: [
    step(0, 0, get),
    step(200, 0, { _tag: 'partition', forMs: 7000 }),
    step(0, 1, invalidate),
    step(4000, 0, get),
  ],
  releasesWithoutToken: [step(0, 0, get), step(10, 0, { _tag: 'stall', forMs: 900 }), step(890, 1, get)],
  neverReconfirms: [step(0, 0, get), step(200, 1, invalidate), step(4000, 0, get)],
  failsWritesInStalls: [step(0, 0, { _tag: 'storeStall', forMs: 2000 }), step(0, 0, invalidate)],
  repeatsOnlyOwnWrites: [
    step(0, 0, get),
    step(1000, 0, invalidate),
    step(100, 0, { _tag: 'crash' }),
    step(0, 0, { _tag: 'failover', losesMs: 500, downMs: 0, forMs: 0 }),
    step(4000, 0, get),
  ],
  repeatsBlindly: [
    step(0, 0, invalidate),
    step(200, 0, get),
    step(200, 0, { _tag: 'failover', losesMs: 0, downMs: 0, forMs: 0 }),
    step(1000, 0, get),
  ],
}

const breakages = [
  ['single-flight', 'neverRenews'],
  ['lease-exclusive', 'grantsEveryone'],
  ['lease-owned', 'releasesWithoutToken', { leaseFor: 600, freshFor: 300, loadTimeout: 500 }],
  ['lease-expires', 'leasesNeverEnd'],
  ['one-outcome', 'retriesForSome', { staleFor: 0, staleIfErrorFor: 0 }],
  ['no-resurrection', 'noFence'],
  ['read-your-writes', 'remembersReads'],
  ['bounded-lag', 'neverReconfirms', lasting],
  ['bounded-lag', 'ignoresOfflineFor', { offlineFor: 0, freshFor: 60_000 }],
  ['bounded-age', 'keepsValuesLonger'],
  ['bounded-age', 'fallsBackEagerly'],
  ['spread', 'lengthens'],
  ['stale-never-waits', 'alwaysWaits', { freshFor: 300, staleFor: 60_000 }],
  ['progress', 'ignoresDeadlines'],
  ['progress', 'neverListens'],
  ['progress', 'leasesNeverEnd'],
  ['backoff', 'forgetsBackoff'],
  ['load-limit', 'ignoresLimit'],
  ['independence', 'sharesFirstCallersOptions'],
  ['hit-equals-miss', 'manglesText'],
  ['isolation', 'sharesOneCopy'],
  ['own-context', 'loadsInFirstContext'],
  ['ordered-streams', 'skipsStatesForSome'],
  ['ordered-streams', 'silentValues'],
  ['honest-writes', 'doesNotAwaitWrites'],
  ['honest-writes', 'failsWritesInStalls'],
  ['survives-failover', 'neverRepeats'],
  ['survives-failover', 'repeatsOnlyOwnWrites', lasting],
  ['survives-failover', 'repeatsBlindly', lasting],
  ['survives-restart', 'missesFlushes', lasting],
  ['no-leaks', 'leavesTimer'],
  ['no-leaks', 'neverReleases', { freshFor: 0, leaseFor: 3000 }],
]

/** `broken-nested.test.ts` has the breakages of these. */
const NESTED_LAWS = ['parts-follow', 'no-mix', 'private-transactions', 'replica-lag', 'nested-progress']

describe('each law of a fleet can fail', () => {
  test('every law has a breakage', () => {
    expect(new Set([...breakages.map(([law]) => law), ...NESTED_LAWS])).toEqual(new Set(fleetLaws))
  })

  // A third column narrows the settings to those under which the breakage soon shows.
  test.each(breakages)('%s catches %s', async (...[law, name, exposing]) => {
    const parts = { store: stores[name], createCache: caches[name], laws: [law], shrinks: 'nothing' }
    const found = explore(
      scenarios(settings.map((any) => ({ ...any, ...exposing }))).map((scenario) => ({
        ...scenario,
        steps: [...(openings[name] ?? []), ...scenario.steps],
      })),
      { seed: 1, runs: 3000 },
      parts,
    )
    await expect(found).rejects.toMatchObject({ name: 'LawViolation', law })
  })

  test('spread catches jitter that is not random', async () => {
    const uneven = (options) => createCache({ ...options, random: () => options.random() ** 2 })
    await expect(checkCacheLaws({ freshFor: '1m' }, { createCache: uneven })).rejects.toThrow(
      /^spread: .* even spread/,
    )
  })

  test('a failure shrinks to a short timeline, which its seed replays', async () => {
    const fail = (options) =>
      checkCacheLaws({ freshFor: '1m' }, { store: stores.noFence, ...options }).catch((error) => error)
    const error = await fail({ seed: 1 })
    expect(error).toBeInstanceOf(LawViolation)
    expect(error.message.split('\n').length).toBeLessThan(40)
    expect(error.message).toMatch(
      / ms {2}p\d +load\(\d\) #\d+ begins\n[^]*Replay it with \{ seed: 1, runs: 200 \}/,
    )
    expect((await fail({ seed: error.seed })).message).toBe(error.message)
  })
})

describe('each law of a store can fail', () => {
  test.each([
    ['lease-exclusive', 'grantsEveryone'],
    ['lease-owned', 'releasesWithoutToken'],
    ['lease-expires', 'leasesNeverEnd'],
    ['no-resurrection', 'noFence'],
    ['bounded-age', 'keepsValuesLonger'],
    ['backoff', 'forgetsBackoff'],
    ['hit-equals-miss', 'manglesText'],
    ['repeatable', 'newLeaseForRepeat'],
    ['separation', 'ignoresPrefix'],
    ['notices', 'silentOnMissingRecords'],
    ['survives-failover', 'repeatsUnconditionally'],
    ['survives-failover', 'noticesWithoutTime'],
    ['matches-model', 'ignoresAfter'],
    ['matches-model', 'readsAnyVersion'],
    ['matches-model', 'silentOnBatches'],
  ])('%s catches %s', async (law, name) => {
    const clock = virtualClock()
    await expect(checkStoreLaws(stores[name](clock), { clock, seed: 1 })).rejects.toMatchObject({ law })
  })
})
