// Which caches and resources a Redis has.
import { isReply } from '../../redis/errors.js'
import { type Keyspace, literally } from '../keyspace.js'
import { addressIn, isInUse, outlinesOf, stemOf } from '../records.js'

export interface CacheName {
  readonly prefix: string
  readonly keyPrefix: string | undefined
}

const NOTICES = /^([^:]+):notices:(\d+):(.*)$/s
const OWN_KEY = /^(.*:)?([^:]+)::(?:started|tags|heartbeat:.*)$/s

/** The caches whose processes are listening for notices. Only the channel shows where a `keyPrefix` ends. */
export async function listeningCaches(keyspace: Keyspace): Promise<CacheName[]> {
  const client = await keyspace.first()
  const channels = await client
    .pubsub('CHANNELS', '*:notices:*')
    .catch((error: unknown) => (isReply(error) ? [] : Promise.reject(error)))
  return channels.flatMap((channel) => {
    const [, prefix, db, keyPrefix] = NOTICES.exec(String(channel)) ?? []
    return prefix && Number(db) === (client.options.db ?? 0)
      ? { prefix, keyPrefix: keyPrefix || undefined }
      : []
  })
}

/** The caches that are running or have run lately. A mistaken command leaves such traces too. */
export async function cachesIn(keyspace: Keyspace): Promise<CacheName[]> {
  const caches = new Map((await listeningCaches(keyspace)).map((cache) => [stemOf(cache), cache]))
  for await (const keys of keyspace.scan('*::*'))
    for (const key of keys) {
      const [, keyPrefix, prefix] = OWN_KEY.exec(key) ?? []
      if (prefix && !caches.has(stemOf({ prefix, keyPrefix })))
        caches.set(stemOf({ prefix, keyPrefix }), { prefix, keyPrefix })
    }
  return [...caches.values()]
}

/** Each resource that has a record, as the scan finds it. Other programs may keep their keys under the same prefix. */
export async function* resourcesIn(keyspace: Keyspace, stem: string): AsyncGenerator<string> {
  const found = new Set<string>()
  for await (const keys of keyspace.scan(`${literally(stem)}[^:]*`)) {
    const byResource = new Map<string, string[]>()
    for (const key of keys) {
      const resource = addressIn(stem, key)?.resource
      if (resource === undefined || found.has(resource)) continue
      if (byResource.get(resource)?.push(key) === undefined) byResource.set(resource, [key])
    }
    for (const [resource, own] of byResource) {
      const hasRecord = async (some: string[]) => (await outlinesOf(keyspace, some)).some(isInUse)
      if (!(await hasRecord(own.slice(0, 1))) && !(await hasRecord(own.slice(1)))) continue
      found.add(resource)
      yield resource
    }
  }
}
