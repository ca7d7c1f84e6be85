// The columns of the resources, the processes, and what fills Redis.
import { type Contents, OTHER_KEYS, OWN_KEYS, type Share } from './contents.js'
import { type Figures, sum } from './figures.js'
import { age, amount, bar, loadTime, NOTHING, percent, size, sparkline } from './format.js'
import { type Column, EXTRA, type Grid, grid } from './grid.js'
import type { Series, ShownResource, Snapshot } from './monitor.js'
import type { Sort } from './order.js'
import type { ProcessRow } from './roster.js'
import { type Span, span, type Tone } from './text.js'

const TREND_CELLS = 8
const BAR_CELLS = 24

/** Nothing and zero are dim, so that the eye finds the rest. */
const figure = (text: string, tone: Tone = 'plain'): Span =>
  span(text, [NOTHING, '0', '0%'].includes(text) ? 'dim' : tone)

function limitOf({ runningLoads, loadLimit }: Figures): Span {
  if (loadLimit === null) return span('none', 'dim')
  return span(amount(Math.round(loadLimit)), runningLoads >= loadLimit ? 'warn' : 'plain')
}

const readsColumn = (sort?: Sort): Column<Figures> => ({
  title: 'READS/s',
  cells: 7,
  isSorted: sort === 'reads',
  cell: (row) => figure(amount(row.readsPerSecond)),
})

type Row = Figures & { readonly disabled?: boolean }

const hits = (ratio: number | null, { disabled }: Row): Span =>
  disabled ? span('off', 'warn') : figure(percent(ratio))

const loadColumns = (sort?: Sort): Column<Row>[] => [
  { title: 'LOCAL', cells: 5, spare: 2, cell: (row) => hits(row.localHitRatio, row) },
  { title: 'REDIS', cells: 5, spare: 2, cell: (row) => hits(row.storeHitRatio, row) },
  { title: 'STALE', cells: 5, spare: EXTRA + 2, cell: (row) => figure(percent(row.staleRatio)) },
  {
    title: 'LOADS/s',
    cells: 7,
    spare: 1,
    isSorted: sort === 'loads',
    cell: (row) => figure(amount(row.loadsPerSecond)),
  },
  { title: 'P50', cells: 5, spare: EXTRA, cell: (row) => figure(loadTime(row.loadP50Ms)) },
  {
    title: 'P95',
    cells: 5,
    spare: 3,
    isSorted: sort === 'time',
    cell: (row) => figure(loadTime(row.loadP95Ms)),
  },
  { title: 'RUNNING', cells: 7, spare: EXTRA, cell: (row) => figure(amount(row.runningLoads)) },
  { title: 'LIMIT', cells: 5, spare: 5, cell: limitOf },
  {
    title: 'QUEUE',
    cells: 5,
    spare: 4,
    isSorted: sort === 'queue',
    cell: (row) => figure(amount(row.queuedLoads), 'warn'),
  },
  {
    title: 'ERR/s',
    cells: 5,
    isSorted: sort === 'errors',
    cell: (row) => figure(amount(row.errorsPerSecond), 'bad'),
  },
  { title: 'WRITES/s', cells: 8, spare: EXTRA + 1, cell: (row) => figure(amount(row.writesPerSecond)) },
]

/** The chart is of the figure that the rows are sorted by. */
const TRENDS = {
  reads: 'readsPerSecond',
  name: 'readsPerSecond',
  loads: 'loadsPerSecond',
  time: 'loadP95Ms',
  queue: 'queuedLoads',
  errors: 'errorsPerSecond',
} as const

export function resourceGrid(
  { resources }: Snapshot,
  sort: Sort,
  width: number,
  seriesOf?: (name: string) => Series,
): Grid<ShownResource> {
  const trend: Column<ShownResource> = {
    title: 'TREND',
    cells: TREND_CELLS,
    spare: 6,
    cell: ({ name }) =>
      span(sparkline(seriesOf?.(name).map((each) => each?.[TRENDS[sort]]) ?? [], TREND_CELLS), 'chart'),
  }
  const name = {
    title: 'RESOURCE',
    isSorted: sort === 'name',
    cell: (row: ShownResource) => span(row.name, row.disabled ? 'warn' : 'plain'),
  }
  return grid(name, [...(seriesOf ? [trend] : []), readsColumn(sort), ...loadColumns(sort)], resources, width)
}

export const processName = ({ host, pid }: ProcessRow): string => `${host}:${pid}`
const PROCESS = { title: 'PROCESS', cell: (row: ProcessRow) => span(processName(row)) }

function healthOf({ health, store, answeredMsAgo }: ProcessRow): Span {
  if (health === 'ok') return span('ok', 'good')
  if (health === 'silent') return span(`silent ${age(answeredMsAgo)}`, 'bad')
  if (health === 'unreadable') return span('no report', 'warn')
  return span(store?.pendingWrites ? `owes ${amount(store.pendingWrites)}` : 'Redis fails', 'bad')
}

/** The local tier is as full as the nearer of its two limits makes it. */
function fullness({ local }: ProcessRow): Span {
  if (!local || local.maxEntries === 0 || local.maxBytes === 0) return figure(NOTHING)
  const ratio = Math.max(local.entries / local.maxEntries, local.bytes / local.maxBytes)
  return figure(`${Math.round(100 * ratio)}%`)
}

/** While the processes cannot be asked, their health is not known. */
export const processGrid = ({ processes, error }: Snapshot, width: number): Grid<ProcessRow> =>
  grid<ProcessRow>(
    PROCESS,
    [
      {
        title: 'HEALTH',
        cells: 11,
        align: 'left',
        cell: (row) => (error ? span('unknown', 'warn') : healthOf(row)),
      },
      { title: 'UP', cells: 4, spare: 3, cell: (row) => figure(age(row.uptimeMs)) },
      readsColumn(),
      { title: 'HITS', cells: 5, spare: 1, cell: (row) => figure(percent(row.hitRatio)) },
      { title: 'LOADS/s', cells: 7, spare: 2, cell: (row) => figure(amount(row.loadsPerSecond)) },
      { title: 'ERR/s', cells: 5, spare: 1, cell: (row) => figure(amount(row.errorsPerSecond), 'bad') },
      { title: 'COPIES', cells: 6, spare: 4, cell: (row) => figure(amount(row.local?.entries)) },
      { title: 'SIZE', cells: 7, spare: EXTRA + 1, cell: (row) => figure(size(row.local?.bytes)) },
      { title: 'FULL', cells: 5, spare: 5, cell: fullness },
      { title: 'EVICT/s', cells: 7, spare: EXTRA + 2, cell: (row) => figure(amount(row.evictionsPerSecond)) },
      { title: 'RELEASE', cells: 7, spare: EXTRA, cell: (row) => span(row.release, 'dim') },
    ],
    processes,
    width,
  )

/** One resource in each process. */
export const spreadGrid = (processes: readonly ProcessRow[], width: number): Grid<ProcessRow> =>
  grid<ProcessRow>(PROCESS, [readsColumn(), ...loadColumns()], processes, width)

const SHARE_NAMES = new Map([
  [OTHER_KEYS, '(other keys)'],
  [OWN_KEYS, "(Freshet's own)"],
])

export const shareName = ({ name }: Share): string => SHARE_NAMES.get(name) ?? name

export function shareGrid({ shares }: Contents, width: number): Grid<Share> {
  const totalBytes = sum(shares, ({ bytes }) => bytes ?? 0)
  const ratioOf = ({ bytes }: Share): number | null => (bytes === null ? null : bytes / (totalBytes || 1))
  const nameOf = (share: Share): Span => span(shareName(share), SHARE_NAMES.has(share.name) ? 'dim' : 'plain')
  return grid<Share>(
    { title: 'IN REDIS', cell: nameOf },
    [
      { title: 'SIZE', cells: 8, cell: (row) => figure(size(row.bytes)) },
      { title: 'KEYS', cells: 6, spare: 1, cell: (row) => figure(amount(row.keys)) },
      {
        title: 'EACH',
        cells: 8,
        spare: 3,
        cell: ({ bytes, keys }) => figure(size(bytes && Math.round(bytes / keys))),
      },
      { title: 'SHARE', cells: 6, spare: 2, cell: (row) => figure(percent(ratioOf(row))) },
      {
        title: '',
        cells: BAR_CELLS,
        align: 'left',
        spare: 4,
        cell: (row) => span(row.bytes ? bar(ratioOf(row) ?? 0, BAR_CELLS) : '', 'chart'),
      },
    ],
    shares,
    width,
  )
}
