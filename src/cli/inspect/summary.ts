import { isMissing } from '../../encoding/tokens.js'
import type { RecordVersion } from '../../redis/records/format.js'
import type { TagCheck } from './tags.js'

export type Summary = ReturnType<typeof summarize>

/** One version of a record as a reader would find it now. This is what `--json` prints. */
export function summarize({ version, entry, lease, backoff }: RecordVersion, tagCheck: TagCheck | null) {
  const ended = tagCheck?.status === 'invalidated' || tagCheck?.status === 'lost'
  /** What remains of a window of `lengthMs` that begins in `startMs`. */
  const remaining = (startMs: number, lengthMs: number) =>
    ended ? 0 : Math.max(0, Math.min(startMs, 0) + lengthMs)
  const value = entry && {
    bytes: Buffer.byteLength(entry.text ?? ''),
    ageMs: entry.ageMs,
    loadMs: entry.loadMs,
    marked: entry.marked,
    freshMs: remaining(0, entry.freshMs),
    staleMs: remaining(entry.freshMs, entry.staleMs),
    staleIfErrorMs: remaining(entry.freshMs + entry.staleMs, entry.errorMs),
    missing: isMissing(entry.text ?? ''),
    tags: entry.tagging?.tags ?? [],
    tagCheck,
    parts: entry.parts?.map(({ resource, id }) => `${resource}:${id}`) ?? [],
  }
  const held = lease && lease.remainingMs > 0 ? { token: lease.token, remainingMs: lease.remainingMs } : null
  const servable = value !== undefined && value.freshMs + value.staleMs > 0
  return {
    version,
    state: !servable ? 'Expired' : held ? 'Refreshing' : value.freshMs > 0 ? 'Fresh' : 'Stale',
    value: value ?? null,
    lease: held,
    backoff: backoff ? { ...backoff, remainingMs: Math.max(0, backoff.remainingMs) } : null,
  }
}
