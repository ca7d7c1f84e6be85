// Turns the store's entries into values, unless a tag or a part has invalidated them, or they are older than their cap.
import * as E from 'fp-ts/lib/Either.js'
import type { EntryFormat, Opened } from '../entry/entry-format.js'
import { CacheError } from '../../machine/errors.js'
import type { Copy } from '../../machine/model.js'
import type { Entry, Sources, StoreTask, TagReport } from '../../store/port.js'
import type { SourceChecks, Validity } from './source-checks.js'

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

/** The entry within its cap, or its stamp alone if it must not be served. */
function admitted(
  stored: Entry,
  { endedStamp, entries: format }: Wanted,
  capped: (entry: Entry) => Entry | undefined,
): Entry | number {
  const entry = capped(stored)
  if (!entry || entry.stamp === endedStamp) return stored.stamp
  // An entry from before the resource had tags could never be invalidated by one.
  return format.tagged && !entry.tagging ? entry.stamp : entry
}

/** Sources that the store must judge, and the place of their entry. */
type Doubt = Sources & { readonly index: number }

const NO_VALIDITIES = E.right<CacheError, readonly Validity[]>([])

function doubtsOfParts(entries: readonly (Entry | number | undefined)[]): Doubt[] {
  const doubts: Doubt[] = []
  entries.forEach((entry, index) => {
    if (typeof entry === 'object' && entry.parts)
      doubts.push({ index, tagging: undefined, parts: entry.parts })
  })
  return doubts
}

/** Tags that are as new as the table need no second look. */
function doubtsOfTags(found: readonly Found[], { checkpoint }: TagReport): Doubt[] {
  const doubts: Doubt[] = []
  found.forEach((each, index) => {
    const tagging = typeof each === 'object' && 'entry' in each ? each.entry.tagging : undefined
    if (tagging && tagging.tags.length > 0 && tagging.checkpoint !== checkpoint)
      doubts.push({ index, tagging, parts: undefined })
  })
  return doubts
}

function applyValidities(found: Found[], doubts: readonly Doubt[], validities: readonly Validity[]): void {
  doubts.forEach(({ index }, at) => {
    const validity = validities[at] as Validity
    const opened = found[index]
    if (validity === 'valid' || !isOpened(opened)) return
    found[index] = validity === 'invalid' ? opened.entry.stamp : outdated(opened, validity)
  })
}

/** Decodes entries and judges their tags and parts. The store is asked about the parts first, and works on that meanwhile. */
export function openEntries(
  checks: SourceChecks,
  capped: (entry: Entry) => Entry | undefined,
  wanted: readonly Wanted[],
  stored: readonly (Entry | undefined)[],
  table: TagReport,
): StoreTask<readonly Found[]> {
  const judge = (doubts: readonly Doubt[]) => (doubts.length > 0 ? checks.validities(doubts)() : undefined)
  return async () => {
    const entries = wanted.map((each, index) => {
      const entry = stored[index]
      return entry && admitted(entry, each, capped)
    })
    const ofParts = doubtsOfParts(entries)
    const judgingParts = judge(ofParts)
    const found = wanted.map(({ key, copy, entries: format }, index): Found => {
      const entry = entries[index]
      return typeof entry === 'object' ? format.open(entry, key, copy) : entry
    })
    // This reader's own tags follow from the value.
    const ofTags = doubtsOfTags(found, table)
    const judgingTags = judge(ofTags)
    const byParts = judgingParts ? await judgingParts : NO_VALIDITIES
    const byTags = judgingTags ? await judgingTags : NO_VALIDITIES
    if (E.isLeft(byTags)) return byTags
    if (E.isLeft(byParts)) return byParts
    applyValidities(found, ofParts, byParts.right)
    applyValidities(found, ofTags, byTags.right)
    return E.right(found)
  }
}
