import type { Clock } from '../../time/clock.js'
import type { CacheSettings } from '../api/settings.js'
import { Lifecycle } from './lifecycle.js'
import { Telemetry } from './telemetry.js'

/** What every part may use, none of which knows about keys or the store. */
export interface Runtime {
  readonly clock: Clock
  readonly random: () => number
  readonly lifecycle: Lifecycle
  readonly telemetry: Telemetry
  /** Gives work that outlives its caller to the `waitUntil` option. It is absent without that option. */
  readonly handOver: ((work: Promise<void>) => void) | undefined
}

export function createRuntime({ clock, random, waitUntil }: CacheSettings): Runtime {
  const telemetry = new Telemetry()
  const handOver = async (work: Promise<void>): Promise<unknown> => waitUntil?.(work)
  const warn = (error: unknown): void =>
    telemetry.warn(`\`waitUntil\` threw, so background work may be cut short: ${String(error)}`, 'waitUntil')
  return {
    clock,
    random,
    lifecycle: new Lifecycle(),
    telemetry,
    handOver: waitUntil && ((work) => void handOver(work).catch(warn)),
  }
}
