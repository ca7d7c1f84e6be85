/** What a command found, for people and for programs. */
export interface Outcome {
  /** `false` makes the exit code 1. */
  readonly ok: boolean
  readonly data: object
  readonly text: string
}

/** The command line is wrong. */
export class UsageError extends Error {}

/** Takes whatever `check` throws for a mistake in the command line. */
export function asUsage<A>(check: () => A): A {
  try {
    return check()
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
}

/** An error's message. Node's error for a name with several addresses has only a code. */
export const messageOf = (error: unknown): string =>
  error instanceof Error ? error.message || String((error as NodeJS.ErrnoException).code) : String(error)
