// Sends invalidations through a real cache, so that every process hears of them.
import type { ResourceCore } from '../../cache/resource-core.js'
import { KeyWrite } from '../../cache/write/key-writes.js'
import type { ResourceReport } from '../../control/report/report.js'
import { takesCalls } from '../../options/defined-by.js'
import type { Fleet } from '../fleet.js'
import type { Reading } from '../keys/meanings.js'
import { pagesOf } from '../keyspace.js'
import type { Address } from '../records.js'

export class Sender {
  readonly #fleet: Fleet
  readonly #reports = new Map<string, ResourceReport[]>()

  constructor(fleet: Fleet, reported: readonly ResourceReport[] = []) {
    this.#fleet = fleet
    for (const report of reported)
      this.#reports.set(report.name, [...(this.#reports.get(report.name) ?? []), report])
  }

  takesCalls(resource: string): boolean {
    return this.#reports.get(resource)?.some(({ definedBy }) => takesCalls(definedBy)) ?? false
  }

  /** Whether the resource can have this key, as far as the processes tell. */
  fits({ resource, id, asCall }: Reading): boolean {
    return (
      this.#reports
        .get(resource)
        ?.some((report) => (takesCalls(report.definedBy) ? id.startsWith('~[') : !asCall)) ?? true
    )
  }

  /** A page at a time, so that the application's commands get their turns. */
  async keys(addresses: readonly Address[]): Promise<void> {
    for (const page of pagesOf(addresses)) {
      const writes = page.map(
        ({ resource, id }) => new KeyWrite(this.#resource(resource).writes, id, 'ended'),
      )
      for (const write of await Promise.allSettled(writes.map(({ result }) => result)))
        if (write.status === 'rejected') throw write.reason
    }
  }

  all(resource: string): Promise<void> {
    return this.#fleet.core.groupWrites.invalidateAll(this.#resource(resource).scope)
  }

  tags(tags: readonly string[]): Promise<void> {
    return this.#fleet.cache.invalidateTag(tags)
  }

  /** It has the longest `originLag` that the command was given or a process has. */
  #resource(name: string): ResourceCore {
    const { cache, core } = this.#fleet
    if (core.resources.named(name).length === 0) {
      const lags = this.#reports.get(name)?.map(({ originLagMs }) => originLagMs) ?? []
      cache.define(name, { load: () => null, freshFor: 0, originLag: Math.max(core.settings.lagMs, ...lags) })
    }
    return core.resources.named(name)[0] as ResourceCore
  }
}
