import { Options } from '../encoding/options.js'
import { CacheError } from '../machine/errors.js'
import type { Cache, CacheOptions } from './api.js'
import { close } from './closing.js'
import type { CacheStats } from './events.js'
import { invalidateTag } from './group-writes.js'
import { Hub } from './hub.js'
import { Keyspace } from './keyspace.js'
import { cacheSettings, resourceSettings } from './options.js'
import { resourceOf } from './resource.js'
import { tagId } from './tags.js'

const DEFAULT_DRAIN_MS = 5000
const HOTTEST = 10

/** Creates a cache. Without a `store` it runs on one of its own, inside this process. */
export function createCache(options?: CacheOptions): Cache {
  const hub = new Hub(cacheSettings(options))
  let closed: Promise<void> | undefined

  function define(name: string, given: unknown) {
    if (hub.closing) throw hub.closedError()
    const settings = resourceSettings(name, given)
    if (hub.keyspaces.has(name)) {
      throw new CacheError(
        'InvalidOption',
        `Resource "${name}" is already defined. Define it once and share it.`,
      )
    }
    const keyspace = new Keyspace(hub, settings)
    hub.keyspaces.set(name, keyspace)
    return resourceOf(keyspace)
  }

  return {
    define: define as Cache['define'],
    async invalidateTag(tag) {
      if (hub.closing) throw hub.closedError()
      await invalidateTag(hub, tagId(tag, 'InvalidKey'))
    },
    events$: hub.telemetry.events$,
    stats: () => ({
      resources: Object.fromEntries([...hub.keyspaces].map(([name, keyspace]) => [name, keyspace.stats()])),
      local: hub.tier.size,
      hottest: hottest(hub),
      store: { healthy: hub.healthy, pendingWrites: hub.replay.pending },
    }),
    wrapLoads(wrapper) {
      if (typeof wrapper !== 'function')
        throw new CacheError('InvalidOption', '`wrapLoads` takes a function.')
      hub.wrappers = [...hub.wrappers, wrapper]
      return () => void (hub.wrappers = hub.wrappers.filter((other) => other !== wrapper))
    },
    async close(given) {
      const drainMs = new Options(given, 'close', ['drain']).duration('drain') ?? DEFAULT_DRAIN_MS
      await (closed ??= close(hub, drainMs))
    },
  }
}

function hottest(hub: Hub): CacheStats['hottest'] {
  let top: CacheStats['hottest'] = []
  let least = 0
  for (const [resource, { copies }] of hub.keyspaces) {
    copies.forEachCount((reads, handle) => {
      if (reads <= least) return
      top = [...top, { resource, key: String(handle), reads }]
        .sort((a, b) => b.reads - a.reads)
        .slice(0, HOTTEST)
      least = top[HOTTEST - 1]?.reads ?? 0
    })
  }
  return top
}
