// Puts a `Connection` in front of a client, or of each client that a pool hands out.
import type pg from 'pg'
import { CacheError } from '../../machine/errors.js'
import { Connection, inOwnContext, type Observer } from './connection.js'

type Connect = (callback?: (error: Error | undefined, client?: pg.PoolClient) => void) => unknown

/** For each pool or client, the observer of each cache. A later feed of a cache takes the place of an earlier one. */
const observersOf = new WeakMap<object, Map<object, Observer>>()

const isPool = (given: unknown): given is pg.Pool => typeof Object(given).totalCount === 'number'

/** The native client has no `connection`. */
const isClient = (given: unknown): given is pg.Client => typeof Object(given).connection?.on === 'function'

export const isTrackedClient = (given: unknown): boolean => isClient(given) && observersOf.has(given)

function attachToClient(client: pg.Client, observers: Map<object, Observer>): void {
  if (observersOf.has(client)) return
  observersOf.set(client, observers)
  new Connection(client, observers)
}

/** `pool.query` goes through `connect` too. */
function attachToPool(pool: pg.Pool, observers: Map<object, Observer>): void {
  const connect = pool.connect.bind(pool) as Connect
  const isInLoad = (): boolean => [...observers.values()].some((observer) => observer.currentOwner())
  const connectInOwnContext: Connect = (callback) => {
    if (callback || !isInLoad()) return connect(inOwnContext(callback))
    // Settled in the context of the load that gave the connection back, it would take that load's parts.
    return new Promise((resolve, reject) =>
      connectInOwnContext((error, client) => (error ? reject(error) : resolve(client))),
    )
  }
  observersOf.set(pool, observers)
  pool.on('acquire', (client) => attachToClient(client as pg.PoolClient & pg.Client, observers))
  pool.connect = connectInOwnContext as typeof pool.connect
}

export function attach(target: unknown, cache: object, observer: Observer): void {
  const isNative =
    isPool(target) && !isClient(new (target as unknown as { Client: typeof pg.Client }).Client())
  if (isNative || !(isPool(target) || isClient(target)))
    throw new CacheError(
      'InvalidOption',
      '`track` takes a Pool or a Client of `pg`, and not one of `pg-native`.',
    )
  const known = observersOf.get(target)
  const observers = (known ?? new Map<object, Observer>()).set(cache, observer)
  if (known) return
  if (isPool(target)) attachToPool(target, observers)
  else attachToClient(target, observers)
}
