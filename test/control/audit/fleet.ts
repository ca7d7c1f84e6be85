import { follow } from '../../../src/cli/audit/follow.js'
import { coreOf } from '../../../src/cache/core.js'
import type { Request } from '../../../src/control/audit/question.js'
import { buildCache } from '../../../src/control/create-cache.js'
import { type CacheOptions, createCache, memoryStore } from '../../../src/index.js'
import { seededRandom } from '../../../src/testing/random.js'
import { virtualClock } from '../../../src/testing/virtual-clock.js'
import { cleanUp } from '../../support/index.js'

/** Caches on one store and a virtual clock, and a command beside them. */
export function auditedFleet() {
  const clock = virtualClock()
  const shared = { store: memoryStore({ clock }), clock, random: seededRandom(1) }
  const command = buildCache(shared, 'command')
  const steps: string[] = []
  return {
    clock,
    steps,
    spawn: (options: CacheOptions = {}) => {
      const cache = createCache({ ...shared, ...options })
      const events = []
      cache.events$.subscribe((event) => events.push(event))
      cleanUp(() => clock.run(cache.close({ drain: 0 })))
      return { cache, eventsOf: (tag: string) => events.filter(({ _tag }) => _tag === tag) }
    },
    /** Makes `request` every 100 ms, from now on. */
    serve: (request: () => unknown) => {
      let cancel: () => void
      const turn = () => {
        cancel = clock.timer(turn, 100)
        void request()
      }
      turn()
      cleanUp(() => cancel())
      return () => cancel()
    },
    audit: async (given: Partial<Request> = {}) => {
      const request = {
        resource: null,
        rate: 5,
        forMs: 10_000,
        ignored: [],
        values: false,
        repair: false,
        ...given,
      }
      const findings = await clock.run(follow(coreOf(command)!, request, (step) => steps.push(step)))
      const of = (name: string) => findings.resources.find(({ resource }) => resource === name)
      return { request, findings, of }
    },
  }
}

export const range = (length: number) => Array.from({ length }, (_, index) => index)

/** The keys that differ, each with its paths. */
export const pathsByKey = (tally) =>
  Object.fromEntries(
    tally.differences
      .filter(({ confirmed }) => confirmed)
      .map(({ key, places }) => [key, places.map(({ path }) => path)]),
  )
