import type { ProcessRow, ResourceRow } from './roster.js'

const FIGURES = {
  reads: 'readsPerSecond',
  loads: 'loadsPerSecond',
  time: 'loadP95Ms',
  queue: 'queuedLoads',
  errors: 'errorsPerSecond',
} as const

export type Sort = keyof typeof FIGURES | 'name'
export const SORTS = [...Object.keys(FIGURES), 'name'] as readonly Sort[]
export const isSort = (text: string): text is Sort => SORTS.includes(text as Sort)

const { compare } = new Intl.Collator('en', { numeric: true })

/** The largest figure first. */
export function sorted<Row extends ResourceRow>(resources: readonly Row[], sort: Sort): Row[] {
  const figureOf = (row: ResourceRow): number => (sort === 'name' ? 0 : (row[FIGURES[sort]] ?? 0))
  return [...resources].sort((a, b) => figureOf(b) - figureOf(a) || compare(a.name, b.name))
}

/** Those in trouble first, since a small screen has room for few. */
export const byHealth = (processes: readonly ProcessRow[]): ProcessRow[] =>
  [...processes].sort(
    (a, b) =>
      Number(a.health === 'ok') - Number(b.health === 'ok') || compare(a.host, b.host) || a.pid - b.pid,
  )
