// The resources of one cache, and the passing on of the store's changes to their keys.
import type { Change } from '../machine/model.js'
import { keyLabel, resourceLabel } from '../machine/parts.js'
import { EVERY_RESOURCE } from '../store/port.js'
import type { CacheStats } from './api/events.js'
import { LabelDirectory } from './local/label-index.js'
import type { StoreChange } from './remote/store-gateway.js'
import type { ResourceCore } from './resource-core.js'

const HOTTEST = 10

export class Resources {
  /** Oldest first. */
  readonly all: ResourceCore[] = []
  readonly labels = new LabelDirectory()
  readonly #byName = new Map<string, readonly ResourceCore[]>()

  /** There are several only if `redefine` has given the name other settings. */
  named(name: string): readonly ResourceCore[] {
    return this.#byName.get(name) ?? []
  }

  add(resource: ResourceCore): ResourceCore {
    this.#byName.set(resource.scope.resource, [...this.named(resource.scope.resource), resource])
    this.all.push(resource)
    return resource
  }

  passOn(change: StoreChange): void {
    switch (change._tag) {
      case 'Keys': {
        const { what, version, ids } = change
        if (what === 'refreshed') return
        for (const { scope, keys } of this.named(change.resource))
          if (what === 'ended' || what === 'marked' || version === scope.version)
            for (const id of ids) {
              if (what === 'ended') keys.noteInvalidation(id)
              keys.hear(id, what)
            }
        return
      }
      case 'Written': {
        const { resource, ids, by } = change
        // A process does not hear its own notices.
        for (const { scope, keys } of by ? this.named(resource) : [])
          if (scope !== by) for (const id of ids) keys.hear(id, change.change)
        return this.#tellLabelled(
          () => ids.map((id) => keyLabel(resource, id)),
          change.change,
          change.endedAt,
        )
      }
      case 'Doubted':
        for (const { resource, id } of change.parts)
          for (const { keys } of this.named(resource)) {
            keys.invalidated.add(id)
            keys.hear(id, 'unknown')
          }
        return this.#tellLabelled(
          () => change.parts.map(({ resource, id }) => keyLabel(resource, id)),
          'unknown',
        )
      case 'All':
        for (const { keys } of change.resource === EVERY_RESOURCE ? this.all : this.named(change.resource))
          keys.endAll()
        return this.#tellLabelled(() => [resourceLabel(change.resource)], 'ended')
      case 'Tags':
        return this.#tellLabelled(() => change.tags, 'ended')
      default:
        for (const { keys } of this.all) keys.tellActive(change)
    }
  }

  /** Counts reads and writes, so that the heartbeat can tell if the cache is idle. `NaN` while any key is active. */
  get usage(): number {
    let usage = 0
    for (const { keys, reads } of this.all) {
      const { localHits, storeHits, misses, writes } = reads.meter.counts
      usage += keys.activeCount > 0 ? NaN : localHits + storeHits + misses + writes
    }
    return usage
  }

  get hottest(): CacheStats['hottest'] {
    let top: CacheStats['hottest'] = []
    let least = 0
    for (const { scope, reads } of this.all) {
      reads.copies.forEachCount((count, handle) => {
        if (count <= least) return
        top = [...top, { resource: scope.resource, key: String(handle), reads: count }]
          .sort((a, b) => b.reads - a.reads)
          .slice(0, HOTTEST)
        least = top[HOTTEST - 1]?.reads ?? 0
      })
    }
    return top
  }

  /** Most caches have neither tags nor wholes, and need no labels to be made. */
  #tellLabelled(makeLabels: () => readonly string[], change: Change, endedAt?: number): void {
    if (this.labels.isEmpty) return
    const labels = makeLabels()
    for (const name of this.labels.resourcesOf(labels))
      for (const { keys } of this.named(name)) keys.hearOfLabels(labels, change, endedAt)
  }
}
