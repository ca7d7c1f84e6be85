// Writes that race with the plain read of the store, which no key's machine sees.
import * as TE from 'fp-ts/lib/TaskEither.js'
import { expect, test } from 'vitest'
import { CacheError, memoryStore, type Session } from '../../src/index.js'
import { until } from '../support/until.js'
import { fleetOn } from './rig.js'

/** The store holds `old` and the origin `new`. `reader` has no copy, and its session has some methods replaced. */
async function setUp(override: (session: Session) => Partial<Session>) {
  const store = memoryStore()
  const start = fleetOn(() => store)
  const open = (options) => {
    const session = store.open(options)
    return { ...session, ...override(session) }
  }
  let origin = 'old'
  const [peer, reader] = [start(), start({ store: { open } })].map((cache) => ({
    cache,
    items: cache.define('item', { freshFor: '1h', staleFor: '1h', load: () => origin, tags: () => ['t'] }),
  }))
  await peer.items.get(1)
  origin = 'new'
  return { peer, reader }
}

const writes = {
  invalidateTag: ({ cache }) => cache.invalidateTag('t'),
  invalidateAll: ({ items }) => items.invalidateAll(),
  invalidate: ({ items }) => items.invalidate(1),
  markStale: ({ items }) => items.markStale(1),
  set: ({ items }) => items.set(1, 'new'),
}

test.each(Object.keys(writes).flatMap((write) => ['reader', 'peer'].map((writer) => [write, writer])))(
  'a plain read that %s in the %s has overtaken is not kept, and serves no later reader',
  async (write, writer) => {
    const held: (() => void)[] = []
    const fleet = await setUp((session) => ({
      read: (scope, ids) => async () => {
        const entries = await session.read(scope, ids)()
        if (held.length === 0) await new Promise<void>((deliver) => held.push(deliver))
        return entries
      },
    }))
    const read = () => fleet.reader.items.get(1, { fresh: true })
    const early = read()
    await until(() => held.length > 0)
    await writes[write](fleet[writer])
    const late = read()
    held[0]()
    await early
    expect([await late, await read()]).toEqual(['new', 'new'])
  },
)

test('a plain read that is sent only after invalidateTag has failed is not kept', async () => {
  let unsent: (() => void)[] | undefined = []
  const { reader } = await setUp((session) => ({
    defer: (flush) => (unsent ? void unsent.push(flush) : session.defer(flush)),
    invalidateTags: () => TE.left(new CacheError('StoreRefused', 'no')),
  }))
  const early = reader.items.get(1)
  await expect(reader.cache.invalidateTag('t')).rejects.toMatchObject({ _tag: 'StoreRefused' })
  const flushes = unsent
  unsent = undefined
  for (const flush of flushes) flush()
  await early
  expect(await reader.items.get(1)).toBe('new')
})
