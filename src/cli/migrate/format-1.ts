// Reads what release 0.1.0 stored. Nothing else does. A record is a hash:
//
//   freshet      1 <generation>
//   value:<v>    the text of version v's value
//   meta:<v>     <fresh until> <stale ms> <error ms> <stamp> <load ms> <marked: 0|1>[ <checkpoint> <tags as JSON>]
//   lease:<v>    <token> <stamp> <until>
//   backoff:<v>  <until> <failures>
//
// Times are milliseconds of Redis's clock or `Infinity`, and stamps are its microseconds. A value's text is JSON, or
// three lines: `~` and the JSON with nulls for what JSON cannot hold, the paths of those nulls, and what belongs there
// in devalue's format. `=` goes before a value that its codec encodes as null or undefined.
import * as devalue from 'devalue'
import type { Tagging } from '../../store/port.js'

export type Hash = Readonly<Record<string, string>>

export interface OldValue {
  readonly version: string
  readonly text: string
  readonly freshUntil: number
  readonly staleMs: number
  readonly errorMs: number
  readonly stamp: number
  readonly loadMs: number
  readonly marked: boolean
  readonly tagging: Tagging | undefined
}

export interface OldBackoff {
  readonly version: string
  readonly until: number
  readonly failures: number
}

const META = /^(\d+|Infinity) (\d+|Infinity) (\d+|Infinity) (\d+) (\d+) ([01])(?: (\S+) (\[.*\]))?$/s

export const isFormat1 = (hash: Hash): boolean => hash.freshet?.startsWith('1 ') ?? false

const damaged = (): SyntaxError => new SyntaxError('The record is damaged.')

/** The version and the words of each field of one kind. Throws if one does not fit `pattern`. */
const fieldsOf = (hash: Hash, kind: string, pattern: RegExp) =>
  Object.entries(hash).flatMap(([name, text]) => {
    if (!name.startsWith(`${kind}:`)) return []
    const version = name.slice(kind.length + 1)
    const words = pattern.exec(text)
    if (!words || /[:{}]/.test(version)) throw damaged()
    return { version, words: words.slice(1) as (string | undefined)[] }
  })

/** Throws if the record is damaged. */
export function readRecord(hash: Hash) {
  const values = fieldsOf(hash, 'meta', META).map(({ version, words }): OldValue => {
    const [freshUntil, staleMs, errorMs, stamp, loadMs, marked, checkpoint, tags = ''] = words
    return {
      version,
      text: hash[`value:${version}`] ?? '',
      freshUntil: Number(freshUntil),
      staleMs: Number(staleMs),
      errorMs: Number(errorMs),
      stamp: Number(stamp),
      loadMs: Number(loadMs),
      marked: marked === '1',
      tagging: checkpoint === undefined ? undefined : { checkpoint, tags: JSON.parse(tags) as string[] },
    }
  })
  const backoffs = fieldsOf(hash, 'backoff', /^(\d+) (\d+)$/).map(({ version, words }): OldBackoff => ({
    version,
    until: Number(words[0]),
    failures: Number(words[1]),
  }))
  const leaseEnds = fieldsOf(hash, 'lease', /^\S+ \d+ (\d+)$/).map(({ words }) => Number(words[0]))
  return { values, backoffs, leasedUntil: Math.max(0, ...leaseEnds) }
}

const revivers = { Buffer: (bytes: Uint8Array) => Buffer.from(bytes) }

/** The data of a value's text. `present` means that it is not a missing value, whatever it is. Throws if it is damaged. */
export function readValue(stored: string): { readonly data: unknown; readonly present: boolean } {
  const present = stored.startsWith('=')
  const text = present ? stored.slice(1) : stored
  if (!text.startsWith('~')) return { data: JSON.parse(text), present }

  const [skeleton = '', paths = '', leavesText = ''] = text.slice(1).split('\n')
  const leaves = devalue.parse(leavesText, revivers) as unknown[]
  const root: Record<string, unknown> = { data: JSON.parse(skeleton) }
  for (const [index, path] of (JSON.parse(paths) as string[][]).entries()) {
    let parent = root
    let last = 'data'
    for (const step of path) {
      parent = parent[last] as typeof parent
      if (!Object.hasOwn(parent, step)) throw damaged()
      last = step
    }
    parent[last] = leaves[index]
  }
  return { data: root.data, present }
}

/** Quoted text is matched too, so that nothing inside it is taken for a bigint. */
const TEXT_OR_BIGINT = /"(?:[^"\\]|\\.)*"|(-?\d+)n/gs

/** The id that a key has now. Only bigints have changed: they were `7n`, and are now the same as their decimal text. */
export function currentId(id: string): string {
  if (/^~-?\d+n$/.test(id)) return id.slice(1, -1)
  if (!id.startsWith('~')) return id
  return id.replace(TEXT_OR_BIGINT, (text, digits?: string) => (digits === undefined ? text : `"${digits}"`))
}
