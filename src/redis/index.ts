import type { Cluster, Redis } from 'ioredis'
import { Options } from '../options/options.js'
import type { Store } from '../store/port.js'
import { SILENCE_MS } from './connections/silence.js'
import { type RedisAddress, type RedisStoreOptions, targetOf } from './options.js'
import { redisSession } from './session.js'

export type { RedisAddress, RedisStoreOptions }

const isClient = (given: unknown): given is Redis | Cluster =>
  typeof Object(given).defineCommand === 'function'

/**
 * A store in Redis. Each cache makes its own connections, and closes them in `close`.
 *
 * With a URL or options, it connects on first use, and then keeps the process alive until the cache is closed. With an
 * ioredis `Redis` or `Cluster`, it only copies that client's options, and never keeps the process alive.
 */
export function redisStore(
  where: string | URL | RedisAddress | Redis | Cluster,
  given?: RedisStoreOptions,
): Store {
  const timeoutMs =
    new Options(given, 'redisStore', ['readTimeout']).finiteDuration('readTimeout', 1) ?? SILENCE_MS
  const target = isClient(where) ? { template: where } : targetOf(where)
  return {
    open: ({ prefix }) =>
      redisSession({ ...target, prefix, timeoutMs, keepsAlive: target.template !== where }),
  }
}
