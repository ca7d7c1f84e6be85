// How a command reaches the running processes.
import { type Core, coreOf } from '../cache/core.js'
import { type Answer, ask, type Gathering } from '../control/channel/asking.js'
import type { Question } from '../control/channel/question.js'
import type { Cache, CacheOptions } from '../index.js'
import { type Target, withCache } from './cache.js'
import { isClusterNode } from './connection.js'

export interface Fleet {
  /** The command's own cache, which answers no question. */
  readonly cache: Cache
  readonly core: Core
  /** Asks every process once. For several rounds, make an `Asking` with `core`. */
  ask<Params, A>(
    question: Question<Params, A>,
    params: Params,
    gathering?: Gathering<A>,
  ): Promise<Answer<A>[]>
}

/** Runs `work` with a cache on the target, which may be one Redis or any node of a Cluster, and closes it. */
export async function withFleet<A>(
  target: Omit<Target, 'cluster'>,
  work: (fleet: Fleet) => Promise<A>,
  options: CacheOptions = {},
): Promise<A> {
  return withCache({ ...target, cluster: await isClusterNode(target.url) }, options, (cache) => {
    const core = coreOf(cache) as Core
    return work({ cache, core, ask: (question, params, gathering) => ask(core, question, params, gathering) })
  })
}
