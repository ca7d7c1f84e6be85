// The parts that the screens and the printout are made of.
import { counted, listed } from '../numbers.js'
import { alertsOf } from './alerts.js'
import type { Contents } from './contents.js'
import { amount, loadTime, size } from './format.js'
import type { Grid } from './grid.js'
import type { Series, Snapshot } from './monitor.js'
import { byHealth, type Sort, sorted } from './order.js'
import { processGrid, resourceGrid, shareGrid, shareName } from './tables.js'
import { type Line, span, widthOfLine, wrapped } from './text.js'

/** The room for one section. */
interface Area {
  readonly width: number
  readonly height: number
  readonly cursor?: number
}

export const note = (text: string, width: number): Line[] => wrapped(span(text, 'dim'), width)

export function heading({ server, prefix, processes, at, everyMs, error }: Snapshot, width: number): Line {
  const answering = processes.filter(({ health }) => health !== 'silent').length
  const count = counted(processes.length, 'process', 'processes')
  const left = [
    span(prefix, 'bold'),
    span(` on ${server}`),
    span(at === null ? '' : ` · ${answering < processes.length ? `${answering} of ` : ''}${count}`),
  ]
  const time = at && new Date(at).toTimeString().slice(0, 8)
  const when = !time ? '' : error ? `as of ${time}` : `every ${loadTime(everyMs)} · ${time}`
  const gap = Number.isFinite(width) ? width - widthOfLine(left) - when.length : 3
  return gap > 0 ? [...left, span(' '.repeat(gap)), span(when, error ? 'bad' : 'dim')] : left
}

export const alerts = (snapshot: Snapshot, width: number): Line[] =>
  alertsOf(snapshot).flatMap((alert) => wrapped(alert, width))

/** A header and as many rows as there is room for, around the cursor if there is one. The header counts the others. */
export function listing<Row>(gridAt: (width: number) => Grid<Row>, rows: readonly Row[], area: Area): Line[] {
  const { width, height, cursor } = area
  const table = gridAt(cursor === undefined ? width : width - 1)
  const room = Math.max(1, Math.min(rows.length, height - 1))
  const above = Math.max(0, Math.min((cursor ?? 0) - Math.floor(room / 2), rows.length - room))
  const below = rows.length - room - above
  const header = table.header((above > 0 ? ` ↑${above}` : '') + (below > 0 ? ` ↓${below}` : ''))
  const lines = [header, ...rows.slice(above, above + room).map((row) => table.lineOf(row))]
  if (cursor === undefined) return lines
  const marked = 1 + Math.min(cursor, rows.length - 1) - above
  return lines.map((line, index) => [span(index === marked ? '›' : ' ', 'bold'), ...line])
}

const usageOf = ({ usedBytes, maxBytes }: Contents): string =>
  usedBytes === null ? '' : `${size(usedBytes)} ${maxBytes === null ? 'used' : `of ${size(maxBytes)}`}`

function memoryOf(redis: Contents): string {
  const { keys, evictedKeys, exact, sampledKeys, shares } = redis
  const facts = [
    usageOf(redis),
    keys !== null && `${amount(keys)} keys`,
    evictedKeys && `${amount(evictedKeys)} evicted`,
    !exact && shares.length > 0 && `estimated from ${amount(sampledKeys)} keys`,
  ]
  return facts.filter(Boolean).join(' · ')
}

function denialOf({ denied, shares }: Contents): string {
  if (denied.length === 0) return ''
  const effect =
    shares.length === 0
      ? ', so there is no estimate of what fills it'
      : denied.includes('MEMORY')
        ? ", so sizes are the records' lengths, without overhead"
        : ''
  return `Redis denies ${listed(denied)}${effect}.`
}

export function redisSection({ redis, redisError }: Snapshot, area: Area): Line[] {
  if (!redis) return note(redisError ? `Cannot sample Redis. ${redisError}` : 'Sampling Redis…', area.width)
  const notes = [memoryOf(redis), denialOf(redis)].filter(Boolean).flatMap((text) => note(text, area.width))
  if (redis.shares.length === 0) return notes
  const height = area.height - notes.length
  return [...listing((width) => shareGrid(redis, width), redis.shares, { ...area, height }), ...notes]
}

export function processSection(snapshot: Snapshot, area: Area): Line[] {
  const { processes, unheard } = snapshot
  if (processes.length === 0) return []
  const more = `${counted(unheard, 'more cache listens', 'more caches listen')}: stuck, an older release, or another command.`
  const notes = unheard > 0 ? note(more, area.width) : []
  const height = area.height - notes.length
  return [
    ...listing((width) => processGrid(snapshot, width), byHealth(processes), { ...area, height }),
    ...notes,
  ]
}

function noResources({ at, error, processes, filter }: Snapshot, width: number): Line[] {
  if (at === null) return error ? [] : note('Asking the processes…', width)
  if (processes.length === 0) return []
  return note(filter ? `No resource has "${filter}" in its name.` : 'No process reports a resource.', width)
}

export function resourceSection(
  snapshot: Snapshot,
  sort: Sort,
  area: Area,
  seriesOf?: (name: string) => Series,
): Line[] {
  if (snapshot.resources.length === 0) return noResources(snapshot, area.width)
  return listing(
    (width) => resourceGrid(snapshot, sort, width, seriesOf),
    sorted(snapshot.resources, sort),
    area,
  )
}

/** What fills Redis, for a screen that has no room for its table. */
export function redisLine({ redis }: Snapshot): Line[] {
  if (!redis) return []
  const largest = redis.shares.slice(0, 2).map((share) => `${shareName(share)} ${size(share.bytes)}`)
  const facts = [usageOf(redis), ...largest, denialOf(redis)].filter(Boolean)
  return [[span(`Redis: ${facts.join(' · ')}`, 'dim')]]
}
