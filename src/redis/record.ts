// How a record looks in Redis. The scripts write these fields, and this file reads them.
//
//   freshet      <format> <generation>
//   value:<v>    the encoded value of version v
//   meta:<v>     <fresh until> <stale ms> <error ms> <stamp> <load ms> <marked: 0|1>[ <tag mark> <tags as JSON>]
//   lease:<v>    <token> <stamp> <until>
//   backoff:<v>  <until> <failures>
//
// Times are milliseconds of Redis's clock or `Infinity`, and stamps are its microseconds.
import type { Content, Entry, Tagging } from '../store/port.js'

export const FORMAT = 1
export const HEAD_FIELD = 'freshet'

/** No resource has an empty name, so this is no record's key. */
export const tagTableKey = (prefix: string): string => `${prefix}::tags`

/** A reply to `TIME`, in the milliseconds that a record's times are in. */
export const millisOf = ([seconds, micros]: readonly unknown[]): number =>
  Number(seconds) * 1000 + Math.floor(Number(micros) / 1000)

/** A meta field from its second word on. Only Redis knows the first. */
export function metaTail({ staleMs, errorMs, loadMs, tagging }: Content, stamp: number): string {
  const tags = tagging ? ` ${tagging.mark} ${JSON.stringify(tagging.tags)}` : ''
  return `${staleMs} ${errorMs} ${stamp} ${loadMs} 0${tags}`
}

const META = /^(\S+) (\S+) (\S+) (\d+) (\d+) ([01])(?: (\S+) (\[.*\]))?$/s

/**
 * The entry that a meta field describes at Redis's time `now`. A damaged field gives one whose text does not decode,
 * so that it is reported and replaced.
 */
export function parseEntry(meta: string, text: string | undefined, now: number): Entry {
  try {
    return parseWhole(meta, text, now)
  } catch {
    return parseWhole(`${now} 0 0 ${/^(?:\S+ ){3}(\d+)/.exec(meta)?.[1] ?? 1} 0 0`, '', now)
  }
}

function parseWhole(meta: string, text: string | undefined, now: number): Entry {
  const words = META.exec(meta)
  if (!words) throw new SyntaxError('A meta field is damaged.')
  const tagging: Tagging | undefined =
    words[7] === undefined ? undefined : { mark: words[7], tags: JSON.parse(words[8] as string) as string[] }
  return {
    text,
    freshMs: Number(words[1]) - now,
    staleMs: Number(words[2]),
    errorMs: Number(words[3]),
    stamp: Number(words[4]),
    loadMs: Number(words[5]),
    marked: words[6] === '1',
    tagging,
  }
}

export interface RecordVersion {
  readonly version: string
  /** It is there even when its windows have ended. */
  readonly entry: Entry | undefined
  /** The remaining times are negative once they have passed. */
  readonly lease: { readonly token: string; readonly stamp: number; readonly remainingMs: number } | undefined
  readonly backoff: { readonly failures: number; readonly remainingMs: number } | undefined
}

export interface ParsedRecord {
  readonly format: number
  readonly generation: string
  /** Empty for a format other than this one. */
  readonly versions: readonly RecordVersion[]
}

/** The record in a hash's fields at Redis's time `now`, or nothing if the hash is not a record. */
export function parseRecord(fields: Readonly<Record<string, string>>, now: number): ParsedRecord | undefined {
  const [format, generation] = fields[HEAD_FIELD]?.split(' ') ?? []
  if (generation === undefined) return undefined
  const names = Number(format) === FORMAT ? Object.keys(fields) : []
  const versions = [...new Set(names.flatMap((name) => name.split(':')[1] ?? []))].sort().map((version) => {
    const meta = fields[`meta:${version}`]
    const [token, stamp, leaseUntil] = fields[`lease:${version}`]?.split(' ') ?? []
    const [backoffUntil, failures] = fields[`backoff:${version}`]?.split(' ') ?? []
    return {
      version,
      entry: meta === undefined ? undefined : parseWhole(meta, fields[`value:${version}`], now),
      lease:
        token === undefined
          ? undefined
          : { token, stamp: Number(stamp), remainingMs: Number(leaseUntil) - now },
      backoff:
        failures === undefined
          ? undefined
          : { failures: Number(failures), remainingMs: Number(backoffUntil) - now },
    }
  })
  return { format: Number(format), generation, versions }
}
