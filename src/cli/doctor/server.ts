// Checks of the server's own state and settings.
import type { Redis } from 'ioredis'
import { NOEVICTION_ADVICE } from '../../redis/connections/eviction.js'
import { fail, ifAllowed, ok, skipped, warn, type Finding } from './finding.js'

const MIB = 2 ** 20
const PINGS = 11
const SLOW_MS = 20
const LEAST_BUFFER_BYTES = 8 * MIB

type Info = Readonly<Partial<Record<string, string>>>

const untold = skipped('INFO does not tell')
const size = (bytes: number) => `${Number((bytes / MIB).toFixed(1))} MiB`

export async function readInfo(client: Redis): Promise<Info> {
  const text = (await ifAllowed(client.info())) ?? ''
  return Object.fromEntries([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]))
}

export function version({ redis_version: redis, valkey_version: valkey }: Info): Finding {
  if (redis === undefined) return untold
  const detail = valkey === undefined ? `Redis ${redis}` : `Valkey ${valkey}`
  const major = Number.parseInt(redis)
  if (major < 5)
    return fail(detail, 'Scripts that read TIME and then write need Redis 5. Upgrade to 7 or later.')
  return major < 7 ? warn(detail, 'Freshet is tested on Redis 7 and 8, and on Valkey 9.') : ok(detail)
}

export function role({ role, cluster_enabled }: Info): Finding {
  if (role === undefined) return untold
  if (cluster_enabled === '1') return ok('cluster mode; with several primaries, run this on each')
  return role === 'master' ? ok('primary') : fail('replica', 'Leases are writes. Connect to the primary.')
}

export async function latency(client: Redis): Promise<Finding> {
  const times: number[] = []
  while (times.length < PINGS) {
    const startMs = performance.now()
    await ifAllowed(client.ping())
    times.push(performance.now() - startMs)
  }
  const median = times.sort((a, b) => a - b)[(PINGS - 1) / 2] ?? 0
  const detail = `median ${median.toFixed(2)} ms, slowest ${Math.max(...times).toFixed(2)} ms, of ${PINGS} pings`
  return median < SLOW_MS ? ok(detail) : warn(detail, 'A miss costs two round trips. Move Redis nearer.')
}

export function maxmemory({ maxmemory, used_memory }: Info): Finding {
  if (maxmemory === undefined || used_memory === undefined) return untold
  const used = size(Number(used_memory))
  return maxmemory === '0'
    ? warn(`${used} used, with no limit`, 'Set maxmemory, or Redis grows until the system kills it.')
    : ok(`${used} used of ${size(Number(maxmemory))}`)
}

export function policy({ maxmemory, maxmemory_policy: policy }: Info): Finding {
  if (policy === undefined) return untold
  // The policy comes into play only once there is a limit.
  if (policy === 'noeviction') return (maxmemory === '0' ? warn : fail)(policy, NOEVICTION_ADVICE)
  return ok(
    policy.startsWith('volatile') ? `${policy}, which never evicts a record with an Infinity window` : policy,
  )
}

export function evictions({ evicted_keys: evicted }: Info): Finding {
  if (evicted === undefined) return untold
  if (evicted === '0') return ok('none')
  const advice =
    'An evicted record costs a load, never a wrong value. If this keeps growing, raise maxmemory.'
  return warn(`${evicted} keys since the statistics were reset`, advice)
}

export async function pubsubBuffer(client: Redis): Promise<Finding> {
  const reply = await ifAllowed(client.config('GET', 'client-output-buffer-limit'))
  const limits = /pubsub (\d+) (\d+) (\d+)/.exec(String(reply))
  if (!limits) return skipped('CONFIG does not tell')
  const [hard = 0, soft = 0, seconds = 0] = limits.slice(1).map(Number)
  const setting = 'Set client-output-buffer-limit to "pubsub 32mb 8mb 60".'
  if (hard === 0 && soft === 0)
    return warn('no limit', `A stalled process can fill Redis's memory. ${setting}`)
  const detail = [hard > 0 && size(hard), soft > 0 && `${size(soft)} for ${seconds} s`]
    .filter(Boolean)
    .join(', or ')
  return (hard || soft) < LEAST_BUFFER_BYTES
    ? warn(
        detail,
        `A burst of writes can disconnect subscribers, which then recheck their copies. ${setting}`,
      )
    : ok(detail)
}
