import { ANY_TAG } from '../../encoding/tags.js'
import { table } from '../table.js'
import type { Summary } from './summary.js'

export interface Report {
  readonly key: string
  readonly format: number
  readonly generation: string
  readonly ttlMs: number
  readonly versions: readonly Summary[]
}

/** A record as text. */
export function describeReport({ key, generation, ttlMs, versions }: Report): string {
  const head = table([
    ['physical TTL', span(ttlMs)],
    ['generation', generation],
  ])
  return [`${JSON.stringify(key)}\n${head}`, ...versions.map(describeVersion)].join('\n\n')
}

function describeVersion({ version, state, value, lease, backoff }: Summary): string {
  const rows = value ? valueRows(value) : [['value', 'none']]
  rows.push(['lease', lease ? `${lease.token}, for ${span(lease.remainingMs)} unless renewed` : 'none'])
  if (backoff) rows.push(['backoff', `${span(backoff.remainingMs)}, after ${backoff.failures} failed loads`])
  return `version ${version}: ${state}\n${table(rows)}`
}

function valueRows(value: NonNullable<Summary['value']>): string[][] {
  const { tags, tagCheck } = value
  const rows =
    tagCheck?.status === 'invalidated'
      ? [['ended by', `invalidateTag of ${describeTags(tagCheck.tags)}`]]
      : tagCheck?.status === 'lost'
        ? [['ended by', 'the loss or trimming of the tag table']]
        : [
            ['fresh for', span(value.freshMs) + (value.marked ? ' (ended by markStale)' : '')],
            ['then stale for', span(value.staleMs)],
            ['then kept for errors', span(value.staleIfErrorMs)],
          ]
  const size = value.missing ? 'missing (null or undefined)' : `${value.bytes} bytes`
  rows.push([
    'value',
    `${size}, loaded in ${span(value.loadMs)}, stored ${span(Math.max(0, value.ageMs))} ago`,
  ])
  const doubt = tagCheck?.status === 'unchecked' ? ` (could not be checked: ${tagCheck.reason})` : ''
  if (tags.length > 0) rows.push(['tags', describeTags(tags) + doubt])
  if (value.parts.length > 0) rows.push(['built from', describeParts(value.parts)])
  return rows
}

const SHOWN_PARTS = 5

const describeParts = (parts: readonly string[]): string =>
  JSON.stringify(parts.slice(0, SHOWN_PARTS)) +
  (parts.length > SHOWN_PARTS ? ` and ${parts.length - SHOWN_PARTS} more` : '') +
  ' (not checked: a write of one may have invalidated it)'

const describeTags = (tags: readonly string[]): string =>
  tags.includes(ANY_TAG) ? 'any tag' : JSON.stringify(tags)

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const

function span(ms: number): string {
  if (ms === Infinity) return 'unlimited'
  const [unit, unitMs] = UNITS.find(([, length]) => ms >= length) ?? ['ms', 1]
  return `${Number((ms / unitMs).toFixed(1))} ${unit}`
}
