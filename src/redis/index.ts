import type { Cluster, Redis } from 'ioredis'
import { CacheError } from '../machine/errors.js'
import type { Store } from '../store/port.js'
import { redisSession } from './session.js'

/**
 * A store in Redis, through your ioredis `Redis` or `Cluster`. The client stays yours: it is neither
 * reconfigured nor closed. Each cache opens one more connection, for notices.
 */
export function redisStore(client: Redis | Cluster): Store {
  if (typeof Object(client).defineCommand !== 'function') {
    throw new CacheError(
      'InvalidOption',
      '`redisStore` takes an ioredis client: `new Redis(url)` or `new Cluster(nodes)`.',
    )
  }
  return { open: ({ prefix }) => redisSession(client, prefix) }
}
