// What is on the screen, as a function of what is known and where the user is.
import { alertsOf } from './alerts.js'
import { charts } from './charts.js'
import type { Contents } from './contents.js'
import { amount, counted, loadTime, percent, size } from './format.js'
import type { Grid } from './grid.js'
import type { Monitor, Snapshot } from './monitor.js'
import { byHealth, type Sort, sorted } from './order.js'
import { processGrid, resourceGrid, shareGrid, spreadGrid } from './tables.js'
import { clipped, type Line, span, widthOfLine, wrapped } from './text.js'

export type Source = Pick<Monitor, 'snapshot' | 'series' | 'processesOf'>

export interface Position {
  /** `resource` is the screen of the selected one. */
  readonly screen: 'overview' | 'resource' | 'processes' | 'redis'
  readonly sort: Sort
  /** Without one, the first is selected. */
  readonly selected: string | undefined
  /** The first row that is shown, on the screens that have no selection. */
  readonly offset: number
}

export interface Size {
  readonly columns: number
  readonly rows: number
}

const BLANK: Line = []
/** The overview gives the resources this many rows before it shows the other two tables. */
const LEAST_RESOURCE_ROWS = 5
const LEAST_OTHER_ROWS = 3

const note = (text: string, width: number): Line[] => wrapped(span(text, 'dim'), width)

function heading({ server, prefix, processes, at, everyMs, error }: Snapshot, width: number): Line {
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

const alerts = (snapshot: Snapshot, width: number): Line[] =>
  alertsOf(snapshot).flatMap((alert) => wrapped(alert, width))

/** A header and as many rows as `height` has room for, from `offset` on. The header counts those above and below. */
function listing<Row>(table: Grid<Row>, rows: readonly Row[], height: number, offset = 0): Line[] {
  const room = Math.max(1, Math.min(rows.length, height - 1))
  const above = Math.max(0, Math.min(offset, rows.length - room))
  const below = rows.length - room - above
  const header = table.header((above > 0 ? ` ↑${above}` : '') + (below > 0 ? ` ↓${below}` : ''))
  return [header, ...rows.slice(above, above + room).map((row) => table.lineOf(row))]
}

function memoryOf({ usedBytes, maxBytes, keys, evictedKeys, exact, sampledKeys, shares }: Contents): string {
  const facts = [
    usedBytes !== null && `${size(usedBytes)} ${maxBytes === null ? 'used' : `of ${size(maxBytes)}`}`,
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
  return `Redis denies ${new Intl.ListFormat('en').format(denied)}${effect}.`
}

function redisSection({ redis, redisError }: Snapshot, width: number, height: number, offset = 0): Line[] {
  if (!redis) return note(redisError ? `Cannot sample Redis. ${redisError}` : 'Sampling Redis…', width)
  const notes = [memoryOf(redis), denialOf(redis)].filter(Boolean).flatMap((text) => note(text, width))
  if (redis.shares.length === 0) return notes
  return [...listing(shareGrid(redis, width), redis.shares, height - notes.length, offset), ...notes]
}

function processSection(snapshot: Snapshot, width: number, height: number, offset = 0): Line[] {
  const { processes, unheard } = snapshot
  if (processes.length === 0) return []
  const more = `${counted(unheard, 'more cache listens', 'more caches listen')}: stuck, an older release, or another command.`
  const notes = unheard > 0 ? note(more, width) : []
  return [
    ...listing(processGrid(snapshot, width), byHealth(processes), height - notes.length, offset),
    ...notes,
  ]
}

function noResources({ at, error, processes, filter }: Snapshot, width: number): Line[] {
  if (at === null) return error ? [] : note('Asking the processes…', width)
  if (processes.length === 0) return []
  return note(filter ? `No resource has "${filter}" in its name.` : 'No process reports a resource.', width)
}

function resourceSection(
  source: Source,
  { sort, selected }: Position,
  width: number,
  height: number,
): Line[] {
  const rows = sorted(source.snapshot.resources, sort)
  if (rows.length === 0) return noResources(source.snapshot, width)
  const index = Math.max(
    0,
    rows.findIndex(({ name }) => name === selected),
  )
  const table = resourceGrid(source.snapshot, sort, width - 1, (name) => source.series(name))
  const marked: typeof table = {
    header: (remark) => [span(' '), ...table.header(remark)],
    lineOf: (row) => [span(row === rows[index] ? '›' : ' ', 'bold'), ...table.lineOf(row)],
  }
  return listing(marked, rows, height, index - Math.floor((height - 1) / 2))
}

const indented = (lines: readonly Line[]): Line[] => lines.map((line) => [span(' '), ...line])

const stacked = (...sections: readonly (readonly Line[])[]): Line[] =>
  sections
    .filter(({ length }) => length > 0)
    .flatMap((lines, index) => (index > 0 ? [BLANK, ...lines] : lines))

/** The resources come first. The other two tables get what those do not need, and at least a few rows if there is room. */
function overview(source: Source, position: Position, { columns, rows }: Size): Line[] {
  const { snapshot } = source
  const width = columns - 1
  const free = rows - 2 - (snapshot.resources.length + 1)
  const processes = indented(
    processSection(snapshot, width, Math.max(LEAST_OTHER_ROWS + 1, Math.floor(free / 2))),
  )
  const redis = indented(
    redisSection(snapshot, width, Math.max(LEAST_OTHER_ROWS + 2, free - processes.length)),
  )
  const least = Math.min(snapshot.resources.length, LEAST_RESOURCE_ROWS) + 1
  const fits = (others: Line[]): boolean => least + 1 + others.length <= rows
  const others = [stacked(processes, redis), processes].find(fits) ?? []
  const height = rows - (others.length > 0 ? others.length + 1 : 0)
  return stacked(resourceSection(source, position, columns, height), others)
}

function resourceScreen(source: Source, { selected, offset }: Position, { columns, rows }: Size): Line[] {
  const row = source.snapshot.resources.find(({ name }) => name === selected)
  if (!row) return note(`No process reports "${selected}" any more.`, columns)
  const share = source.snapshot.redis?.shares.find(({ name }) => name === row.name)
  const facts = [
    row.definedBy,
    `${row.versions.length > 1 ? 'versions' : 'version'} ${row.versions.join(', ')}`,
    `${percent(row.staleRatio)} stale`,
    `load p50 ${loadTime(row.loadP50Ms)}`,
    `${amount(row.writesPerSecond)} writes/s`,
    share && `${size(share.bytes)} in Redis`,
    row.failedLoads && `${amount(row.failedLoads)} failed loads since the start`,
    row.undecodable && `${amount(row.undecodable)} values did not decode`,
  ]
  const about = [
    ...wrapped(span(row.name, 'bold'), columns),
    ...note(facts.filter(Boolean).join(' · '), columns),
  ]
  const series = source.series(row.name)
  const above = stacked(about, charts(row, series, columns, rows >= 18 ? 1 : 3))
  const processes = byHealth(source.processesOf(row.name))
  return stacked(above, listing(spreadGrid(processes, columns), processes, rows - above.length - 1, offset))
}

function footer({ screen, sort }: Position): Line {
  const keys =
    screen === 'overview'
      ? ['q quit', '↑↓ select', 'enter open', `s sort: ${sort}`, 'p processes', 'r Redis']
      : ['q quit', '↑↓ scroll', 'esc back', 'p processes', 'r Redis']
  return keys.flatMap((text) => {
    const [key = '', ...meaning] = text.split(' ')
    return [span(key, 'bold'), span(` ${meaning.join(' ')}   `, 'dim')]
  })
}

const BODIES: Record<Position['screen'], (source: Source, position: Position, size: Size) => Line[]> = {
  overview,
  resource: resourceScreen,
  processes: ({ snapshot }, { offset }, { columns, rows }) => processSection(snapshot, columns, rows, offset),
  redis: ({ snapshot }, { offset }, { columns, rows }) => redisSection(snapshot, columns, rows, offset),
}

/** Exactly `rows` lines, none wider than `columns`. */
export function screen(source: Source, position: Position, { columns, rows }: Size): Line[] {
  const { snapshot } = source
  const fleetCharts =
    position.screen === 'resource' ? [] : charts(snapshot.total, source.series(), columns, 3)
  const problems = alerts(snapshot, columns)
  // This line holds the place of the first alert, so that the tables stay where they are.
  const calm =
    snapshot.at === null || snapshot.filter
      ? BLANK
      : [span('Every process is healthy, and no load fails or waits.', 'good')]
  const above = [
    heading(snapshot, columns),
    ...fleetCharts,
    ...(problems.length > 0 ? problems : [calm]),
    BLANK,
  ]
  const body = BODIES[position.screen](source, position, { columns, rows: rows - above.length - 1 })
  const lines = [...above, ...body]
  const filled = Array.from({ length: rows - 1 }, (_, index) => lines[index] ?? BLANK)
  return [...filled, footer(position)].map((line) => clipped(line, columns))
}

/** The fleet in a few lines. */
export function summary(snapshot: Snapshot, width = Infinity): Line[] {
  const { readsPerSecond, hitRatio, loadsPerSecond, errorsPerSecond } = snapshot.total
  const totals = [
    `${amount(readsPerSecond)} reads/s`,
    `${percent(hitRatio)} hits`,
    `${amount(loadsPerSecond)} loads/s`,
    `${amount(errorsPerSecond)} errors/s`,
  ]
  const measured = readsPerSecond === null ? [] : [[span(totals.join(' · '))]]
  return [heading(snapshot, width), ...measured, ...alerts(snapshot, width)]
}

/** Every row of every table, without charts. */
export function printout(snapshot: Snapshot, sort: Sort, width: number): Line[] {
  const rows = sorted(snapshot.resources, sort)
  return stacked(
    summary(snapshot, width),
    rows.length > 0
      ? listing(resourceGrid(snapshot, sort, width), rows, Infinity)
      : noResources(snapshot, width),
    processSection(snapshot, width, Infinity),
    redisSection(snapshot, width, Infinity),
  )
}
