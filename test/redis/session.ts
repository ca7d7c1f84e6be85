// Drives the store port directly, so that a test decides what a batch holds.
import type { Cluster, Redis } from 'ioredis'
import { redisStore } from '../../src/redis/index.js'
import { systemClock } from '../../src/time/clock.js'
import type { Ask, Batch, Content, Lease, RecordScope } from '../../src/store/port.js'
import { cleanUp } from '../support/index.js'

export const scope: RecordScope = { resource: 'item', version: '1', leaseMs: 60_000, commitWithinMs: 120_000 }
let tokens = 0

export const keyOf = (id: string) => `shop:item:${id}`

export const contentOf = (text: string, more: Partial<Content> = {}): Content => ({
  text,
  freshMs: 3_600_000,
  staleMs: 0,
  errorMs: 0,
  loadMs: 0,
  computedMs: 0,
  tagging: undefined,
  ...more,
})

/** The `_tag` of each result that has one. */
export const tagsOf = (results: readonly any[]) => results.map((result) => result._tag ?? result)

async function run(batch: Batch<unknown>): Promise<any[]> {
  const results = await batch()
  if (results._tag === 'Left') throw results.left
  return [...results.right]
}

export async function openSession(client: Redis | Cluster) {
  const session = redisStore(client).open({ prefix: 'shop', clock: systemClock })
  cleanUp(() => session.close())
  await session.heartbeat()()

  const acquire = (ids: string[], ask: Partial<Ask> = {}, token = `t${tokens++}`) =>
    run(
      session.acquire(
        scope,
        token,
        ids.map((id) => ({ id, take: 'miss', known: 0, after: undefined, ...ask })),
      ),
    )
  const commit = (ids: string[], leases: Lease[], content = (id: string) => contentOf(id)) =>
    run(
      session.commit(
        scope,
        ids.map((id, index) => ({ id, lease: leases[index]!, content: content(id) })),
      ),
    )
  const lease = async (ids: string[]): Promise<Lease[]> => (await acquire(ids)).map((reply) => reply.lease)
  return {
    session,
    read: (ids: string[]) => run(session.read(scope, ids)),
    acquire,
    commit,
    lease,
    fill: async (ids: string[], content?: (id: string) => Content) => commit(ids, await lease(ids), content),
    release: (ids: string[], leases: Lease[]) =>
      run(
        session.release(
          scope,
          ids.map((id, index) => ({ id, lease: leases[index]!, backoff: undefined })),
        ),
      ),
    write: (ids: string[]) => run(session.write(scope, `t${tokens++}`, ids)),
    invalidate: (ids: string[], how: 'ended' | 'marked' = 'ended') =>
      run(session.invalidate(scope, how, ids)).then((times) => times.map((at) => (at > 0 ? true : at))),
  }
}

/** How often the servers have run a command since `CONFIG RESETSTAT`. */
export async function callsOf(command: string, ...admins: Redis[]) {
  const stats = await Promise.all(admins.map((admin) => admin.info('commandstats')))
  const calls = new RegExp(`cmdstat_${command}:calls=(\\d+)`)
  return stats.reduce((sum, text) => sum + Number(calls.exec(text)?.[1] ?? 0), 0)
}

/** The kinds of the items in a record's head: `v` for a value, `l` for a lease and `b` for a backoff. */
export async function itemsOf(client: Redis | Cluster, id: string) {
  const [head] = (await client.get(keyOf(id)))!.split('}')
  return [...head!.matchAll(/:(\w)/g)].map(([, kind]) => kind).join('')
}

export const textsOf = (entries: readonly any[]) => entries.map((entry) => entry?.text)
