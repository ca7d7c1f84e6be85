// Checks of what the user may do. They ask Redis's ACL, and write and publish nothing.
import type { Redis } from 'ioredis'
import { isReply } from '../../redis/errors.js'
import { messageOf } from '../outcome.js'
import { fail, ok, skipped, type Finding } from './finding.js'

/** A well-formed call of each command that the store needs, besides pub/sub. `@` stands for a key. */
export const NEEDED = [
  ['EVAL s 1 @', 'EVALSHA s 1 @', 'TIME', 'SCAN 0'],
  ['EXISTS @', 'DEL @', 'GET @', 'SET @ v', 'PTTL @', 'PEXPIRE @ 1', 'PERSIST @'],
  ['MGET @', 'GETRANGE @ 0 1', 'SETRANGE @ 0 v', 'HGET @ f'],
  [
    'ZSCORE @ m',
    'ZCARD @',
    'ZRANGE @ 0 0',
    'ZREVRANGE @ 0 0',
    'ZADD @ 1 m',
    'ZREM @ m',
    'ZREMRANGEBYRANK @ 0 0',
  ],
]
  .flat()
  .map((call) => call.split(' '))

/** What it also needs on a Cluster: for ioredis's ready check, the map of slots, a slot that moves, and the heartbeat. */
const NEEDED_ON_CLUSTER = [['CLUSTER', 'INFO'], ['CLUSTER', 'SLOTS'], ['ASKING'], ['PING']]

/** ARGV: calls as JSON. Reply: the names of those that are denied, or nil before Redis 7, which cannot be asked. */
const DENIED = /* lua */ `
if not redis.acl_check_cmd then return false end
local denied = {}
for _, call in ipairs(cjson.decode(ARGV[1])) do
  if not redis.acl_check_cmd(unpack(call)) then denied[#denied + 1] = call[1] == 'CLUSTER' and table.concat(call, '|') or call[1] end
end
return denied
`

/** `stem` is what the cache's keys start with: the client's keyPrefix, and then the prefix. */
const keyUnder = (stem: string) => `${stem}::doctor`

/** Gives Redis's refusal as text, and passes on any other failure. */
const refusalOf = (error: unknown): string | Promise<never> =>
  isReply(error) ? messageOf(error) : Promise.reject(error)

async function denied(client: Redis, stem: string, calls: string[][]): Promise<string[] | string | null> {
  const ask = (...keys: string[]) =>
    (client.eval(DENIED, keys.length, ...keys, JSON.stringify(calls)) as Promise<string[] | null>).catch(
      refusalOf,
    )
  // Some services refuse a script without a key, and a node of a Cluster one whose key is elsewhere.
  const reply = await ask(keyUnder(stem))
  return typeof reply === 'string' && reply.startsWith('MOVED') ? ask() : reply
}

export async function scripts(client: Redis, stem: string, onCluster: boolean): Promise<Finding> {
  const calls = [...NEEDED, ...(onCluster ? NEEDED_ON_CLUSTER : [])].map((call) =>
    call.map((word) => (word === '@' ? keyUnder(stem) : word)),
  )
  const reply = await denied(client, stem, calls)
  const rule = (names: string[]) =>
    `Run: ACL SETUSER <user> ~${stem}:* ${names.map((name) => `+${name.toLowerCase()}`).join(' ')}`
  if (reply === null) return skipped('scripts run, but only Redis 7 can be asked what they may do')
  if (typeof reply === 'string') return fail(`a script was refused: ${reply}`, rule(['EVAL', 'EVALSHA']))
  if (reply.length > 0) return fail(`denied on ${stem}:*: ${reply.join(', ')}`, rule(reply))
  return ok(`may run, and may read and write ${stem}:*`)
}

/** ioredis puts no keyPrefix before a channel. This leaves the connection subscribed, so it comes last. */
export async function channels(client: Redis, stem: string, prefix: string): Promise<Finding> {
  const names = [
    `${prefix}:invalidate`,
    `${prefix}:notices:doctor`,
    `${prefix}:echo:doctor`,
    `${prefix}:slots:doctor`,
  ]
  const publishing = await denied(
    client,
    stem,
    names.map((name) => ['PUBLISH', name, '']),
  )
  const subscribing = await client.subscribe(...names).then(() => undefined, refusalOf)
  const advice =
    'Without notices, other processes learn of a write only after up to 3 s. ' +
    `Run: ACL SETUSER <user> &${prefix}:* +publish +subscribe`
  if (subscribing !== undefined) return fail(`may not subscribe to ${prefix}:*`, advice)
  if (!Array.isArray(publishing)) return skipped('may subscribe; publishing could not be checked')
  return publishing.length > 0
    ? fail(`may not publish to ${prefix}:*`, advice)
    : ok(`may publish and subscribe to ${prefix}:*`)
}
