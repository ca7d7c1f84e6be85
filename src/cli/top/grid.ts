// A table that gives up its least needed columns to fit a width.
import { type Line, padded, type Span, span, widthOf } from './text.js'

/** The first column gets this much before any other is kept. */
const LEAST_NAME_CELLS = 16
const MOST_NAME_CELLS = 40
/** The least `spare` of a column that is only nice to have. */
export const EXTRA = 10

export interface Column<Row> {
  readonly title: string
  readonly cells: number
  readonly align?: 'left'
  /** The columns with the highest go first. */
  readonly spare?: number
  readonly isSorted?: boolean
  cell(row: Row): Span
}

export interface Grid<Row> {
  /** `remark` follows the first title. */
  header(remark: string): Line
  lineOf(row: Row): Line
}

const widthOfAll = (columns: readonly { readonly cells: number }[]): number =>
  columns.reduce((cells, column) => cells + 1 + column.cells, 0)

/** `name` is as wide as its rows need and the others allow. */
export function grid<Row>(
  name: Omit<Column<Row>, 'cells'>,
  others: readonly Column<Row>[],
  rows: readonly Row[],
  width: number,
): Grid<Row> {
  const needed = Math.max(LEAST_NAME_CELLS, ...rows.map((row) => widthOf(name.cell(row).text)))
  const byNeed = [...others].sort((a, b) => (a.spare ?? 0) - (b.spare ?? 0))
  // A column that is only nice to have does not take the room of a long name.
  const roomForName = (): number =>
    (byNeed.at(-1)?.spare ?? 0) >= EXTRA ? Math.min(needed, MOST_NAME_CELLS) : LEAST_NAME_CELLS
  while (byNeed.length > 1 && roomForName() + widthOfAll(byNeed) > width) byNeed.pop()
  const cells = Math.max(1, Math.min(needed, width - widthOfAll(byNeed)))
  const columns = [
    { ...name, cells, align: 'left' as const },
    ...others.filter((each) => byNeed.includes(each)),
  ]
  const line = (cellOf: (column: Column<Row>) => Span): Line =>
    columns.flatMap((column, index) => [
      span(index === 0 ? '' : ' '),
      padded(cellOf(column), column.cells, column.align ?? 'right'),
    ])
  return {
    header: (remark) =>
      line((column) =>
        span(column.title + (column === columns[0] ? remark : ''), column.isSorted ? 'bold' : 'dim'),
      ),
    lineOf: (row) => line((column) => column.cell(row)),
  }
}
