/** What a command found, for people and for programs. */
export interface Outcome {
  /** `false` makes the exit code 1. */
  readonly ok: boolean
  readonly data: object
  readonly text: string
}

/** The command line is wrong. */
export class UsageError extends Error {}
