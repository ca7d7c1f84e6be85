import { isPlainHit } from '../../machine/copy.js'
import type { Copy, NoticeStatus, Policy } from '../../machine/model.js'
import type { Segment } from '../../collections/sieve.js'
import { type CallTerms, fits } from '../entry/call-terms.js'
import type { Runtime } from '../runtime/runtime.js'
import type { Meter } from '../runtime/telemetry.js'
import { type Handle, handleOf } from './handle.js'
import type { LabelIndex } from './label-index.js'
import type { Tier } from './tier.js'

/** Stands for no value, since `undefined` is one. */
export const NO_HIT = Symbol('no hit')

/** One resource's part of the local tier, and the tags and parts of the copies in it. */
export class Copies {
  readonly #tier: Tier
  readonly #policy: Policy
  readonly #notices: NoticeStatus
  readonly #runtime: Runtime
  readonly #meter: Meter
  readonly #segment: Segment<Handle>
  readonly #labels: LabelIndex

  constructor(
    tier: Tier,
    labels: LabelIndex,
    policy: Policy,
    notices: NoticeStatus,
    runtime: Runtime,
    meter: Meter,
  ) {
    this.#tier = tier
    this.#labels = labels
    this.#policy = policy
    this.#notices = notices
    this.#runtime = runtime
    this.#meter = meter
    this.#segment = tier.segment((handle, meta, evicted) => {
      if (evicted) meter.note('Eviction', handle)
      if (meta.tags ?? meta.parts) this.#labels.remove(String(handle), meta)
    })
  }

  /** The local hit: a look-up, a reading of the clock, and no machine. It gives a shared value, or `NO_HIT`. */
  hit(handle: Handle, terms?: CallTerms): unknown {
    const row = this.#segment.rows.get(handle)
    if (row === undefined) return NO_HIT
    const now = this.#runtime.clock.now()
    const copy = this.#tier.viewAt(row)
    if (!isPlainHit(copy, this.#policy, this.#notices, now)) return NO_HIT
    const { value } = copy
    if (terms && !fits(terms, copy, now)) return NO_HIT
    this.#tier.countRead(row)
    this.#meter.hit(handle, 'local', false)
    return value
  }

  /** The copy that `hit` would serve, for a reader that needs more than its value. */
  plainHit(id: string): Copy | undefined {
    const copy = this.get(id)
    return copy && isPlainHit(copy, this.#policy, this.#notices, this.#runtime.clock.now()) ? copy : undefined
  }

  /** Counts a use of the copy that the machine has decided on. */
  countRead(id: string): void {
    const row = this.#segment.rows.get(handleOf(id))
    if (row !== undefined) this.#tier.countRead(row)
  }

  has(id: string): boolean {
    return this.#segment.rows.has(handleOf(id))
  }

  get(id: string): Copy | undefined {
    const row = this.#segment.rows.get(handleOf(id))
    return row === undefined ? undefined : this.#tier.copyAt(row)
  }

  labelled(label: string): string[] {
    return this.#labels.idsOf(label)
  }

  forEachCount(visit: (reads: number, handle: Handle) => void): void {
    this.#segment.rows.forEach((row, handle) => visit(this.#tier.readsAt(row), handle))
  }

  /** Replaces the key's copy, or drops it. A cache that is closing keeps none. */
  put(id: string, copy: Copy | undefined): void {
    const handle = handleOf(id)
    if (!copy || this.#runtime.lifecycle.state !== 'open') return this.#tier.delete(this.#segment, handle)
    const row = this.#labels.isEmpty ? undefined : this.#segment.rows.get(handle)
    const before = row === undefined ? undefined : this.#tier.viewAt(row).meta
    if (this.#tier.put(this.#segment, handle, copy)) this.#labels.replace(id, before, copy.meta)
  }

  dropAll(): void {
    for (const handle of this.#segment.rows.keys()) this.#tier.delete(this.#segment, handle)
  }
}
