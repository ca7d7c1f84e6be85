import type { Evidence } from './evidence.js'

/** One breach of a law, at the time when it became one. */
export interface Breach {
  readonly at: number
  readonly message: string
  /** The key, if keys other than its parts have no bearing on it. */
  readonly key?: number | undefined
}

/** What became of one case that a law speaks of. It is `excused` if the law would have accepted any outcome. */
export type Ruling = 'kept' | 'excused' | Breach

export type Predicate = (evidence: Evidence) => Iterable<Ruling>

/** The ruling on a case that has no excuse. */
export const unless = (broken: unknown, at: number, describe: () => string, key?: number): Ruling =>
  broken ? { at, key, message: describe() } : 'kept'
