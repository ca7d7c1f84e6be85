// How a command reaches the running processes.
import { type Core, coreOf } from '../cache/core.js'
import { type Answer, ask, type Gathering } from '../control/channel/asking.js'
import type { Question } from '../control/channel/question.js'
import type { Cache, CacheOptions } from '../index.js'
import { type Target, withCache } from './cache.js'
import { type Keyspace, withKeyspace } from './keyspace.js'
import type { CacheName } from './names/census.js'

export interface Fleet {
  /** The command's own cache, which answers no question. */
  readonly cache: Cache
  readonly core: Core
  /** It does not reconnect, so it is for the first seconds. */
  readonly keyspace: Keyspace
  /** Asks every process once. For several rounds, make an `Asking` with `core`. */
  ask<Params, A>(
    question: Question<Params, A>,
    params: Params,
    gathering?: Gathering<A>,
  ): Promise<Answer<A>[]>
}

/** Runs `work` with a cache on the target, which may be one Redis or any node of a Cluster, and closes it. */
export const withFleet = <A>(target: Target, work: (fleet: Fleet) => Promise<A>): Promise<A> =>
  withKeyspace(target.url, (keyspace) => withFleetIn(keyspace, target, work))

/** The same, for a command that has been reading Redis. */
export async function withFleetIn<A>(
  keyspace: Keyspace,
  name: CacheName,
  work: (fleet: Fleet) => Promise<A>,
  options: CacheOptions = {},
): Promise<A> {
  return withCache({ ...name, url: keyspace.url, cluster: await keyspace.isCluster() }, options, (cache) => {
    const core = coreOf(cache) as Core
    return work({
      cache,
      core,
      keyspace,
      ask: (question, params, gathering) => ask(core, question, params, gathering),
    })
  })
}
