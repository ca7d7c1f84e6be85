// Turns the store's entries into values, unless a tag or a part has invalidated them, or they are older than their cap.
import * as TE from 'fp-ts/lib/TaskEither.js'
import type { EntryFormat, Opened } from '../entry/entry-format.js'
import { CacheError } from '../../machine/errors.js'
import type { Copy } from '../../machine/model.js'
import type { Entry, Sources, StoreTask, TagReport } from '../../store/port.js'
import type { SourceChecks, Validity } from './source-checks.js'
import { map } from './tasks.js'

/** A key whose entry is wanted. */
export interface Wanted {
  readonly id: string
  readonly key: unknown
  readonly entries: EntryFormat
  /** This process's copy. */
  readonly copy: Copy | undefined
  /** The stamp of an entry that is known to be invalid. */
  readonly endedStamp?: number | undefined
}

/** What became of an entry: its value, why it does not decode, or its stamp alone if it must not be served. */
export type Found = Opened | CacheError | number | undefined

export const isOpened = (found: Found): found is Opened =>
  typeof found === 'object' && !(found instanceof CacheError)

/** The entry, stale since one of its parts became so. */
function outdated(opened: Opened, staleForMs: number): Opened {
  const { entry } = opened
  const freshMs = Math.min(entry.freshMs, -Math.min(staleForMs, entry.ageMs))
  return { ...opened, entry: { ...entry, marked: true, freshMs } }
}

/** Decodes entries and judges their tags and parts. Tags that are as new as the table need no second look. */
export function openEntries(
  checks: SourceChecks,
  capped: (entry: Entry) => Entry | undefined,
  wanted: readonly Wanted[],
  entries: readonly (Entry | undefined)[],
  table: TagReport,
): StoreTask<readonly Found[]> {
  const doubtful: (Sources & { readonly index: number })[] = []
  const found = wanted.map(({ key, copy, endedStamp, entries: format }, index): Found => {
    const stored = entries[index]
    if (!stored) return undefined
    const entry = capped(stored)
    if (!entry || entry.stamp === endedStamp) return stored.stamp
    // An entry from before the resource had tags could never be invalidated by one.
    if (format.tagged && !entry.tagging) return entry.stamp
    const opened = format.open(entry, key, copy)
    if (!(entry.tagging ?? entry.parts) || !isOpened(opened)) return opened
    const { tagging, parts } = opened.entry
    const older = tagging && tagging.tags.length > 0 && tagging.checkpoint !== table.checkpoint
    if (older || parts) doubtful.push({ index, tagging: older ? tagging : undefined, parts })
    return opened
  })
  if (doubtful.length === 0) return TE.right(found)
  return map(checks.validities(doubtful), (validities) => {
    doubtful.forEach(({ index }, at) => {
      const validity = validities[at] as Validity
      if (validity === 'invalid') found[index] = entries[index]?.stamp
      else if (validity !== 'valid') found[index] = outdated(found[index] as Opened, validity)
    })
    return found
  })
}
