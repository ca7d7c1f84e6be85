// What went wrong around each process, and for how long that can be felt.
import { DRAIN_MS, RETRY_MS, UNANSWERED_MS } from './contract.js'
import { type Fault, overlaps, type Write } from './history.js'

type Kinds = readonly Fault['kind'][]

/** Faults that leave a process without the store's verdict. */
export const CUT_OFF: Kinds = ['partition', 'lostReply', 'full', 'owing', 'storeStall']
/** Faults that delay or repeat what a process asks of the store. */
export const HAMPERED: Kinds = [
  ...CUT_OFF,
  'stall',
  'lateRequest',
  'resentRequest',
  'failover',
  'crash',
  'close',
]
export const TROUBLED: Kinds = [...HAMPERED, 'lostNotice', 'lateNotice']
export const RECORD_LOST: Kinds = ['flush', 'evict', 'corrupt', 'evictTags']

/** A full store still takes invalidations. */
const DELAYS_WRITES: Kinds = HAMPERED.filter((kind) => kind !== 'full' && kind !== 'owing')

export class Faults {
  /** In the order of their starts. */
  readonly all: Fault[]
  readonly #slackMs: number
  readonly #byProcess = new Map<number, readonly Fault[]>()

  constructor(faults: readonly Fault[], slackMs: number) {
    this.all = faults.toSorted((a, b) => a.start - b.start)
    this.#slackMs = slackMs
  }

  /** A process whose write has failed counts as cut off until it has sent the write again. */
  noteOwed(write: Write, sentAgainAt: number): void {
    const { id, process, end: start } = write
    const end = Math.min(sentAgainAt, this.retriedBy(write))
    this.all.push({ _tag: 'Fault', id, process, kind: 'owing', start, end })
    this.all.sort((a, b) => a.start - b.start)
    this.#byProcess.delete(process)
  }

  /** Those of the process itself, and of the store. */
  of(process: number): readonly Fault[] {
    let own = this.#byProcess.get(process)
    if (!own)
      this.#byProcess.set(
        process,
        (own = this.all.filter((fault) => fault.process === process || fault.process === -1)),
      )
    return own
  }

  /** When the process crashed or began to close, or `Infinity`. */
  firstAt(process: number, kind: 'crash' | 'close'): number {
    return this.of(process).find((fault) => fault.kind === kind)?.start ?? Infinity
  }

  /** Whether such a fault touched the process in the interval, or just before it. */
  suffered(process: number, kinds: Kinds, from: number, to: number): boolean {
    const since = this.lastAwake(process, from, this.#slackMs + UNANSWERED_MS)
    return this.of(process).some(
      (fault) => overlaps(fault, since - this.aftermathMs(fault), to) && kinds.includes(fault.kind),
    )
  }

  /** A process that was blocked through a failover finds its requests unanswered, so it was cut off too. */
  wasCutOff(process: number, from: number, to: number): boolean {
    const suffered = (kinds: Kinds): boolean => this.suffered(process, kinds, from, to)
    return suffered(CUT_OFF) || (suffered(['stall']) && suffered(['failover']))
  }

  /** Whether such a fault touched any process in the interval. One that is gone troubles the others only as it goes. */
  struck(kinds: Kinds, from: number, to: number): boolean {
    return this.all.some((fault) => {
      const { kind, start } = fault
      const end = kind === 'crash' ? start : kind === 'close' ? start + DRAIN_MS : fault.end
      return start <= to && end + this.aftermathMs(fault) >= from && kinds.includes(kind)
    })
  }

  /** `at`, or the start of the stalls that ended less than `marginMs` before it. A stalled process learns nothing. */
  lastAwake(process: number, at: number, marginMs: number): number {
    return this.of(process).reduceRight(
      (time, fault) =>
        fault.kind === 'stall' && overlaps(fault, time - marginMs, time) ? fault.start : time,
      at,
    )
  }

  /** How long a fault has effects after its end. A process learns of a partition when a request times out. */
  aftermathMs({ kind }: Fault): number {
    return this.#slackMs + (CUT_OFF.includes(kind) ? UNANSWERED_MS : 0)
  }

  /** When the process has had `forMs` and a few round trips in which it could write. Never, if it crashes or closes first. */
  calmAt(process: number, from: number, forMs = 0): number {
    const neededMs = forMs + this.#slackMs
    let since = from
    for (const fault of this.of(process)) {
      const afterMs = this.aftermathMs(fault)
      if (DELAYS_WRITES.includes(fault.kind) && overlaps(fault, since - afterMs, since + neededMs))
        since = Math.max(since, fault.end + afterMs)
    }
    return since + neededMs
  }

  /** When a write that failed must have reached the store. */
  retriedBy({ process, end }: Write): number {
    return this.calmAt(process, end, RETRY_MS + this.#slackMs)
  }
}
