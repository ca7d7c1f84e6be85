// Stores and caches with one fault each, made by wrapping the real ones.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { filter, map } from 'rxjs'
import { createCache, memoryStore } from '../../src/index.js'

const overriding = (store, override) => ({
  open(options) {
    const session = store.open(options)
    return { ...session, ...override(session, options) }
  },
})

/** A memory store whose sessions have some methods replaced. `shared` is one Map for the whole store. */
export const storeWith = (override) => (clock) => {
  const shared = new Map()
  return overriding(memoryStore({ clock }), (session) => override(session, shared))
}

/** A cache whose end of the connection has some methods replaced. */
export const linkWith = (override) => (options) =>
  createCache({ ...options, store: overriding(options.store, override) })

/** A cache whose resources are defined with other options. */
export const optionsWith = (override) => (options) => {
  const cache = createCache(options)
  return { ...cache, define: (name, given) => cache.define(name, { ...given, ...override(given) }) }
}

/** A cache whose resources have some methods replaced. */
export const resourceWith = (override) => (options) => {
  const cache = createCache(options)
  return {
    ...cache,
    define(name, given) {
      const resource = cache.define(name, given)
      return { ...resource, ...override(resource, options) }
    },
  }
}

const withLeaseMs = (change) =>
  storeWith((session) => ({
    acquire: (scope, ...rest) => session.acquire({ ...scope, leaseMs: change(scope.leaseMs) }, ...rest),
  }))

const withContent = (change) =>
  storeWith((session) => ({
    commit: (scope, commits) =>
      session.commit(
        scope,
        commits.map((commit) => ({ ...commit, content: { ...commit.content, ...change(commit.content) } })),
      ),
  }))

/** Swaps the lease that a call names for the key's latest, which is a store that does not check the part swapped. */
const trusting = (method, swap) =>
  storeWith((session, latest) => ({
    acquire: (scope, token, asks) => async () => {
      const replies = await session.acquire(scope, token, asks)()
      replies.right.forEach(
        ({ lease }, index) =>
          lease && latest.set(`${scope.resource} ${scope.version} ${asks[index].id}`, lease),
      )
      return replies
    },
    [method]: (scope, claims) =>
      session[method](
        scope,
        claims.map((claim) => ({
          ...claim,
          lease: swap(
            claim.lease,
            latest.get(`${scope.resource} ${scope.version} ${claim.id}`) ?? claim.lease,
          ),
        })),
      ),
  }))

/** Makes a repeat a write like any other. */
export const withoutBefore = (session) => ({
  invalidate: (scope, how, ids) => session.invalidate(scope, how, ids),
  invalidateAll: (scope) => session.invalidateAll(scope),
  invalidateTags: (tags) => session.invalidateTags(tags),
})

export const stores = {
  grantsEveryone: withLeaseMs(() => 0),
  releasesWithoutToken: trusting('release', (own, latest) => ({ ...own, token: latest.token })),
  leasesNeverEnd: withLeaseMs(() => 1e9),
  noFence: trusting('commit', (_, latest) => latest),
  // A reader bounds an entry by its age, so this store lies about that too.
  keepsValuesLonger: (clock) =>
    overriding(withContent(({ freshMs }) => ({ freshMs: freshMs + 60_000 }))(clock), (session) => {
      const young = (entry) => entry && { ...entry, ageMs: 0 }
      return {
        read: (...args) => TE.map((entries) => entries.map(young))(session.read(...args)),
        acquire: (...args) =>
          TE.map((replies) => replies.map((reply) => ({ ...reply, entry: young(reply.entry) })))(
            session.acquire(...args),
          ),
      }
    }),
  manglesText: withContent(({ text }) => ({
    text: text.replace(/<(\d+),/, (_, count) => `<${+count + 1},0,`).replace(/[^\0-\x7f]/g, '?'),
  })),
  forgetsBackoff: storeWith((session) => ({
    release: (scope, releases) =>
      session.release(
        scope,
        releases.map((release) => ({ ...release, backoff: undefined })),
      ),
  })),
  newLeaseForRepeat: storeWith((session, shared) => ({
    acquire: (scope, token, asks) => session.acquire(scope, `${token}-${shared.set(shared.size).size}`, asks),
  })),
  ignoresPrefix: (clock) => {
    const store = memoryStore({ clock })
    return { open: (options) => store.open({ ...options, prefix: 'one' }) }
  },
  silentOnMissingRecords: storeWith((session) => ({
    invalidate: (scope, how, ids) => async () => {
      const asks = ids.map((id) => ({ id, take: 'never', known: 0, after: undefined }))
      const found = (await session.acquire(scope, 'look', asks)()).right.some(
        ({ _tag, entry }) => entry || _tag !== 'Free',
      )
      return found || scope.version !== '1'
        ? session.invalidate(scope, how, ids)()
        : E.right(ids.map(() => true))
    },
  })),
  silentOnBatches: storeWith((session, batches) => ({
    commit(scope, commits) {
      batches.set('latest', commits.length)
      return session.commit(scope, commits)
    },
    notices$: session.notices$.pipe(
      filter(({ what }) => what !== 'committed' || batches.get('latest') === 1),
    ),
  })),
  repeatsUnconditionally: storeWith(withoutBefore),
  noticesWithoutTime: storeWith((session) => ({
    notices$: session.notices$.pipe(map((notice) => ({ ...notice, at: undefined }))),
  })),
  readsAnyVersion: storeWith((session) => ({
    read: (scope, ids) => session.read({ ...scope, version: '1' }, ids),
  })),
  ignoresAfter: storeWith((session) => ({
    acquire: (scope, token, asks) =>
      session.acquire(
        scope,
        token,
        asks.map((ask) => ({ ...ask, after: ask.after === Infinity ? Infinity : undefined })),
      ),
  })),
}
