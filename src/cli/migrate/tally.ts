import { table } from '../table.js'

/** What can become of a record, in the words of the report. */
const RESULTS = {
  converted: 'converted',
  moved: 'converted, and moved to the new name of their key',
  expired: 'deleted: every window had ended',
  dropped: 'deleted: the key has a new name, and the value may be out of date',
  overlapping: 'deleted: format 2, and may have missed an invalidation by 0.1.0',
  unmoved: 'left: the key has a new name',
  busy: 'left: 0.1.0 is loading or writing them',
  unreadable: 'left: damaged, or beyond the limits of format 2',
}

export type Result = keyof typeof RESULTS

const ADVICE: Partial<Record<Result, string>> = {
  unmoved:
    'Keys with a bigint have new names. If no process of this release has used this prefix yet, run this again with ' +
    '--before-first-start to move their records. Otherwise leave them: they are misses.',
  busy: 'Stop the processes of 0.1.0, wait for their leases to end, and run this again.',
  unreadable: 'An unreadable record is a miss, and the next read replaces it.',
}

const MOST_EXAMPLES = 10

export const counted = (count: number): string => count.toLocaleString('en-US')

/** Counts what became of the records. */
export class Tally {
  readonly counts = Object.fromEntries(Object.keys(RESULTS).map((name) => [name, 0])) as Record<
    Result,
    number
  >
  /** The first few. */
  readonly unreadableKeys: string[] = []

  add(result: Result, key: string): void {
    this.counts[result]++
    if (result === 'unreadable' && this.unreadableKeys.length < MOST_EXAMPLES) this.unreadableKeys.push(key)
  }

  /** How many records still have format 1. */
  get left(): number {
    return this.counts.unmoved + this.counts.busy + this.counts.unreadable
  }

  describe(): string {
    const results = (Object.keys(RESULTS) as Result[]).filter(
      (result) => result === 'converted' || this.counts[result] > 0,
    )
    const keys = this.unreadableKeys.map((key) => [JSON.stringify(key)])
    return [
      table(results.map((result) => [counted(this.counts[result]), RESULTS[result]])),
      ...results.flatMap((result) => ADVICE[result] ?? []),
      ...(keys.length > 0 ? [table(keys)] : []),
    ].join('\n\n')
  }
}
