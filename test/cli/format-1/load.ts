import type { Cluster, Redis } from 'ioredis'
import { millisOf } from '../../../src/redis/records/format.js'
import stored from './records.json'

export const records = stored.records as Record<string, { ttlMs: number; hash: Record<string, string> }>

/** For each kind of field, the words that are times, and how many of their units make a millisecond. */
const TIMES: Record<string, Record<number, number>> = {
  meta: { 0: 1, 3: 1000 },
  lease: { 1: 1000, 2: 1 },
  backoff: { 0: 1 },
}

function shifted(name: string, text: string, byMs: number) {
  const units = TIMES[name.split(':')[0]!] ?? {}
  const words = text
    .split(' ')
    .map((word, at) => (units[at] ? String(Number(word) + byMs * units[at]) : word))
  return words.join(' ')
}

/** Puts what 0.1.0 wrote into Redis, as if it had been written just now. Gives the hashes by key. */
export async function loadRecords(
  client: Redis | Cluster,
  chosen = (key: string) => key !== 'shop:loading:a',
) {
  const byMs = millisOf(await client.time()) - stored.nowMs
  const hashes = new Map<string, Record<string, string>>()
  await client.zadd('shop::tags', ...stored.tagTable.toReversed())
  await Promise.all(
    Object.entries(records).map(async ([key, { ttlMs, hash }]) => {
      if (!chosen(key)) return
      const fields = Object.entries(hash).map(([name, text]) => [name, shifted(name, text, byMs)])
      hashes.set(key, Object.fromEntries(fields))
      await client.hset(key, hashes.get(key)!)
      if (ttlMs >= 0) await client.pexpire(key, ttlMs)
    }),
  )
  return hashes
}
