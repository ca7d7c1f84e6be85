// What a command of the CLI declares. Each loads its own code when it runs, so that help and mistakes are answered at once.
import type { Outcome } from './outcome.js'

export interface Flag {
  /** What follows the flag, such as `<prefix>`. A flag without one is a switch. */
  readonly value?: string
  readonly multiple?: true
  readonly help: string
}

type Given<F extends Flag> = F extends { multiple: true }
  ? string[]
  : F extends { value: string }
    ? string
    : boolean

export interface Command<Flags extends Record<string, Flag> = Record<string, Flag>> {
  /** Each form of the command, and what it does. */
  readonly forms: readonly (readonly [string, string])[]
  readonly flags: Flags
  /** The fewest and the most arguments after its name. */
  readonly argumentCount: readonly [number, number]
  run(
    args: readonly [string, ...string[]],
    flags: { readonly [Name in keyof Flags]?: Given<Flags[Name]> } & { readonly json?: boolean },
    progress: (step: string) => void,
  ): Promise<Outcome>
}

/** Gives `run` the types of its flags. */
export const command = <const Flags extends Record<string, Flag>>(declared: Command<Flags>): Command<Flags> =>
  declared

export const DEFAULT_PREFIX = 'freshet'

/** The flags that say which cache a command works on. */
export const CACHE_FLAGS = {
  prefix: { value: '<prefix>', help: "The cache's prefix (default: freshet)" },
  'key-prefix': { value: '<text>', help: "The store's keyPrefix, if it has one" },
} as const

export const targetOf = (
  url: string,
  flags: { readonly prefix?: string; readonly 'key-prefix'?: string },
) => ({
  url,
  prefix: flags.prefix ?? DEFAULT_PREFIX,
  keyPrefix: flags['key-prefix'],
})
