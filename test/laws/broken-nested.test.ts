// Each law of nested loaders is shown a deliberately broken product, and must catch it.
import * as TE from 'fp-ts/lib/TaskEither.js'
import { expect, test } from 'vitest'
import { scenarios, settings } from '../../laws/fleet/arbitraries.js'
import { explore } from '../../laws/fleet/explore.js'
import { isWhole, LISTS } from '../../laws/fleet/keys.js'
import { keysOf } from '../../laws/fleet/scenario.js'
import { createCache, memoryStore } from '../../src/index.js'

const cacheWith = (change: (cache: any) => object) => ({
  createCache(options: any): any {
    const cache = createCache(options)
    return { ...cache, ...change(cache) }
  },
})

const defineWith = (change: (options: any) => object) =>
  cacheWith((cache) => ({
    define: (name, options) => cache.define(name, { ...options, ...change(options) }),
  }))

const storeWith = (change: (session: any) => object) => ({
  store(clock: any): any {
    const store = memoryStore({ clock })
    return {
      open(options) {
        const session = store.open(options)
        return { ...session, ...change(session) }
      },
    }
  },
})

const committing = (change: object) =>
  storeWith((session) => ({
    commit: (scope, commits) =>
      session.commit(
        scope,
        commits.map((commit) => ({ ...commit, content: { ...commit.content, ...change } })),
      ),
  }))

const remembering = (change: object) =>
  storeWith((session) => ({
    history: (...args) =>
      TE.map((histories: any[]) => histories.map((history) => ({ ...history, ...change })))(
        session.history(...args),
      ),
  }))

/** One load at a time, which keeps its turn while it waits for a nested read. */
const holdsItsSlot = cacheWith((cache) => {
  let last: Promise<unknown> = Promise.resolve()
  cache.wrapLoads((_, load) => (last = last.then(load, load)))
  return {}
})

const WRITE_IN_LOAD = [
  { afterMs: 0, member: 0, action: { _tag: 'get', key: 0, mode: 'get' } },
  { afterMs: 0, member: 0, action: { _tag: 'watch', key: LISTS[0], stream: 'state$', forMs: 5000 } },
  { afterMs: 70, member: 0, action: { _tag: 'write', kind: 'invalidate', key: 0 } },
]

test.each([
  ['parts-follow', 'reads that are not tracked', defineWith(() => ({ tracked: false }))],
  ['parts-follow', 'a store that drops the list of parts', committing({ parts: undefined })],
  ['parts-follow', 'a store that forgets marks', remembering({ writtenAt: 0, markedBeforeAt: 0 })],
  ['parts-follow', 'a store that forgets refreshes', remembering({ refreshedAt: 0 })],
  ['no-mix', 'reads that are not tracked', defineWith(() => ({ tracked: false }))],
  [
    'private-transactions',
    'a transaction that only calls its function',
    cacheWith(() => ({ transaction: async (work) => work() })),
  ],
  ['replica-lag', 'ignoring originLag', defineWith(() => ({ originLag: 0 }))],
  [
    'replica-lag',
    'a store that forgets which values are provisional',
    committing({ provisional: undefined }),
  ],
  ['nested-progress', 'a limit that counts waiting loads', holdsItsSlot],
] as const)('%s catches %s', async (law, _, broken) => {
  const exposing = { freshFor: 60_000, ...(law === 'replica-lag' && { originLag: 1000 }) }
  const nested = scenarios(settings.map((any) => ({ ...any, ...exposing }))).filter((scenario) =>
    keysOf(scenario).some(isWhole),
  )
  const opened = nested.map((scenario) => ({
    ...scenario,
    steps: [...(law === 'no-mix' ? WRITE_IN_LOAD : []), ...scenario.steps],
  }))
  const found = explore(opened, { seed: 1, runs: 1000 }, { ...broken, laws: [law], shrinks: 'nothing' })
  await expect(found).rejects.toMatchObject({ name: 'LawViolation', law })
})
