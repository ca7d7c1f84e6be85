// What is on the screen, as a function of what is known and where the user is.
import { charts } from './charts.js'
import { amount, loadTime, percent, size } from './format.js'
import type { Monitor, Snapshot } from './monitor.js'
import { byHealth, type Sort, sorted } from './order.js'
import {
  alerts,
  heading,
  listing,
  note,
  processSection,
  redisLine,
  redisSection,
  resourceSection,
} from './sections.js'
import { spreadGrid } from './tables.js'
import { clipped, type Line, span, wrapped } from './text.js'

export type Source = Pick<Monitor, 'snapshot' | 'series' | 'processesOf'>

export interface Position {
  /** `resource` is the screen of the selected one. */
  readonly screen: 'overview' | 'resource' | 'processes' | 'redis'
  readonly sort: Sort
  /** Without one, the first is selected. */
  readonly selected: string | undefined
  /** The marked row of the other screens. */
  readonly cursor: number
}

export interface Size {
  readonly columns: number
  readonly rows: number
}

const BLANK: Line = []
/** A shorter overview has only the resources. */
const LEAST_ROWS_TO_SHARE = 12
const LEAST_REDIS_ROWS = 5

const indented = (lines: readonly Line[]): Line[] => lines.map((line) => [span(' '), ...line])

const stacked = (...sections: readonly (readonly Line[])[]): Line[] =>
  sections
    .filter(({ length }) => length > 0)
    .flatMap((lines, index) => (index > 0 ? [BLANK, ...lines] : lines))

/** The resources come first. The other tables get the rows that those leave, and at least a fifth each if there are many. */
function overview(source: Source, position: Position, { columns, rows }: Size): Line[] {
  const { snapshot } = source
  const width = columns - 1
  const share = Math.floor(rows / 5) + 1
  const free = rows - (snapshot.resources.length + 1) - 2
  const processes = processSection(snapshot, { width, height: Math.max(share, Math.floor(free / 2)) })
  const redisRows = Math.max(share, free - processes.length)
  const redis =
    redisRows < LEAST_REDIS_ROWS ? redisLine(snapshot) : redisSection(snapshot, { width, height: redisRows })
  const others = rows < LEAST_ROWS_TO_SHARE ? [] : indented(stacked(processes, redis))
  const height = rows - (others.length > 0 ? others.length + 1 : 0)
  const { sort, selected } = position
  const cursor = Math.max(
    0,
    sorted(snapshot.resources, sort).findIndex(({ name }) => name === selected),
  )
  const seriesOf = (name?: string) => source.series(name)
  return stacked(resourceSection(snapshot, sort, { width: columns, height, cursor }, seriesOf), others)
}

function resourceScreen(source: Source, { selected, cursor }: Position, { columns, rows }: Size): Line[] {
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
  const area = { width: columns, height: rows - above.length - 1, cursor }
  return stacked(
    above,
    listing((width) => spreadGrid(processes, width), processes, area),
  )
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
  processes: ({ snapshot }, { cursor }, { columns, rows }) =>
    processSection(snapshot, { width: columns, height: rows, cursor }),
  redis: ({ snapshot }, { cursor }, { columns, rows }) =>
    redisSection(snapshot, { width: columns, height: rows, cursor }),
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
  const area = { width, height: Infinity }
  return stacked(
    summary(snapshot, width),
    resourceSection(snapshot, sort, area),
    processSection(snapshot, area),
    redisSection(snapshot, area),
  )
}
