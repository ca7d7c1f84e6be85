// A process that gets no changes is as good as cut off, so `offlineFor` then caps the age of what it serves.
import type { Core } from '../cache/core.js'
import type { Reporter } from './reporter.js'

/** A healthy feed is up to 2 s behind. */
const FAR_BEHIND_MS = 5000
/** A change is up to one look older than its lag, and the next look is as far away. */
const MARGIN_MS = 2000
const HALF_A_LOOK_MS = 500

const FAR_BEHIND =
  `The feed is more than ${FAR_BEHIND_MS / 1000} s behind. Until it has caught up, no value is served for longer ` +
  'than its `offlineFor`, so there will be more loads. Look for a slow handler, or a feed that cannot read the slot.'

export class FeedCap {
  readonly #core: Core
  readonly #reporter: Pick<Reporter, 'stats' | 'emit'>
  /** For how long changes may have been missed. It is 0 unless the feed is broken or far behind. */
  #missedMs = 0
  #firstLookAt: number | undefined
  #answersSince: number | undefined
  /** Until then the lag counts only from the start of this process, and may be any longer. */
  #hasSeenProgress = false

  constructor(core: Core, reporter: Pick<Reporter, 'stats' | 'emit'>) {
    this.#core = core
    this.#reporter = reporter
  }

  /** PostgreSQL has answered, and the lag is measured. After an outage, the feed first has time to catch up. */
  noteLag(): void {
    const now = this.#core.runtime.clock.now()
    const { lagMs } = this.#reporter.stats()
    this.#firstLookAt ??= now
    this.#answersSince ??= now
    this.#hasSeenProgress ||= now - lagMs > this.#firstLookAt + HALF_A_LOOK_MS
    if (Math.min(lagMs, now - this.#answersSince) < FAR_BEHIND_MS) return this.#set(0)
    if (this.#missedMs === 0) this.#reporter.emit({ _tag: 'Warning', message: FAR_BEHIND })
    this.#set(this.#hasSeenProgress ? lagMs + MARGIN_MS : Infinity)
  }

  noteBroken(): void {
    this.#set(Infinity)
  }

  /** While PostgreSQL is down nothing changes, and nothing could be loaded. */
  lift(): void {
    this.#answersSince = undefined
    this.#set(0)
  }

  #set(missedMs: number): void {
    const { gateway, resources } = this.#core
    const before = this.#missedMs
    this.#missedMs = missedMs
    const capAfter = (ms: number, resource: string): number => {
      const offlineMs = Math.min(...resources.named(resource).map(({ reads }) => reads.settings.offlineMs))
      return ms > offlineMs ? offlineMs : Infinity
    }
    const names = resources.all.map(({ scope }) => scope.resource)
    const tightened = names.filter((name) => capAfter(missedMs, name) < capAfter(before, name))
    gateway.caps.set(this, missedMs > 0 ? (resource) => capAfter(missedMs, resource) : undefined, tightened)
  }
}
