// Values as text. Plain JSON is stored as it is. Anything richer is three lines: `~` and the JSON with nulls
// for what JSON cannot hold, the paths of those nulls, and what belongs there in devalue's format.
import * as devalue from 'devalue'
import { CacheError } from '../machine/errors.js'
import { join, MAX_VALUE_BYTES, split, tooLarge } from './capture.js'
import { Buffer, byteLength, type Path } from './kinds.js'
import { share, unshare } from './sharing.js'

const RICH = '~'
const reducers = { Buffer: (leaf: unknown) => Buffer?.isBuffer(leaf) && new Uint8Array(leaf) }
const revivers = { Buffer: (bytes: Uint8Array) => Buffer?.from(bytes) ?? bytes }

export interface Encoded {
  readonly text: string
  readonly bytes: number
  /** A private copy of the value, equal to what the text parses to. */
  readonly data: unknown
}

/** Throws `InvalidValue`. */
export function encodeValue(value: unknown): Encoded {
  const parts = split(value)
  let text = JSON.stringify(parts.skeleton)
  if (parts.paths.length > 0)
    text = `${RICH}${text}\n${JSON.stringify(parts.paths)}\n${stringifyLeaves(parts.leaves)}`
  const bytes = byteLength(text)
  if (bytes > MAX_VALUE_BYTES) throw tooLarge()
  return { text, bytes, data: join(parts) }
}

function stringifyLeaves(leaves: readonly unknown[]): string {
  try {
    return devalue.stringify(leaves, reducers)
  } catch (cause) {
    throw new CacheError(
      'InvalidValue',
      `A Map or Set in the value cannot be stored: ${(cause as Error).message}.`,
      cause,
    )
  }
}

/** The data of a text, not yet frozen. Throws if the text is not one of ours. */
export function parseValue(text: string): unknown {
  if (!text.startsWith(RICH)) return JSON.parse(text)
  const [skeleton = '', paths = '', leaves = ''] = text.slice(RICH.length).split('\n')
  return join({
    skeleton: JSON.parse(skeleton),
    paths: JSON.parse(paths) as Path[],
    leaves: devalue.parse(leaves, revivers) as unknown[],
  })
}

/** The value of a text, frozen. */
export const decodeValue = (text: string): unknown => unshare(share(parseValue(text)))
