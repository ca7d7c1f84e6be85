import { ANY_TAG } from '../../encoding/tags.js'
import { isMissing } from '../../encoding/tokens.js'
import type { RecordVersion } from '../../redis/records/format.js'
import type { Entry } from '../../store/port.js'
import { freshnessOf, type Judge } from './judge.js'
import { treeOf } from './tree.js'
import { decoded } from './value.js'

const SHOWN_CULPRITS = 3

export type Summary = Awaited<ReturnType<typeof summarize>>
export type ValueSummary = NonNullable<Summary['value']>

/** One version of a record as a reader would find it now. This is what `--json` prints. */
export async function summarize(judge: Judge, resource: string, record: RecordVersion, nowMs: number) {
  const { version, entry, lease, backoff } = record
  const damaged = entry !== undefined && decoded(entry) === undefined
  const [read] = await judge.asRead(resource, entry && !damaged ? [entry] : [])
  const held = lease && lease.remainingMs > 0 ? { token: lease.token, remainingMs: lease.remainingMs } : null
  const freshness = freshnessOf(read)
  const resources = new Set([resource, ...(entry?.parts ?? []).map((part) => part.resource)])
  return {
    version,
    state: held && freshness !== 'Expired' ? ('Refreshing' as const) : freshness,
    value: entry ? { ...ofValue(entry, read), damaged, ...(await ofSources(judge, entry, nowMs)) } : null,
    /** Those of its own resource and its parts' that are switched off. */
    disabled: [...resources].filter((name) => judge.isDisabled(name)),
    lease: held,
    backoff: backoff ? { ...backoff, remainingMs: Math.max(0, backoff.remainingMs) } : null,
  }
}

function ofValue(stored: Entry, read: Entry | undefined) {
  const { freshMs = 0, staleMs = 0, errorMs = 0 } = read ?? {}
  /** What remains of a window of `lengthMs` that begins in `startMs`. */
  const remaining = (startMs: number, lengthMs: number) => Math.max(0, Math.min(startMs, 0) + lengthMs)
  return {
    bytes: Buffer.byteLength(stored.text ?? ''),
    ageMs: stored.ageMs,
    loadMs: stored.loadMs,
    marked: stored.marked,
    freshMs: remaining(0, freshMs),
    staleMs: remaining(freshMs, staleMs),
    staleIfErrorMs: remaining(freshMs + staleMs, errorMs),
    missing: isMissing(stored.text ?? ''),
  }
}

async function ofSources(judge: Judge, { text = '', tagging: stored, parts = [] }: Entry, nowMs: number) {
  // A reader does the same for a missing value that 0.1.0 stored without tags.
  const tagging = stored && isMissing(text) ? { ...stored, tags: [ANY_TAG] } : stored
  const [tagCheck = null] = await judge.snapshot.tagChecks(tagging?.tags.length ? [tagging] : [])
  const { culprits, ...tree } = await treeOf(judge, parts, nowMs)
  return {
    tags: stored?.tags ?? [],
    tagCheck,
    parts: parts.map(({ resource, id }) => `${resource}:${id}`),
    tree,
    changedParts: {
      count: culprits.length,
      first: culprits.slice(0, SHOWN_CULPRITS).map(({ resource, id }) => ({ resource, id })),
    },
  }
}
