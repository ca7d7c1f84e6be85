/** Lines up cells in indented columns. The first column is always aligned left. */
export function table(rows: readonly (readonly string[])[], align: 'left' | 'right' = 'left'): string {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0))
  const pad = (cell: string, column: number) =>
    column > 0 && align === 'right' ? cell.padStart(width(column)) : cell.padEnd(width(column))
  return rows.map((row) => `  ${row.map(pad).join('   ')}`.trimEnd()).join('\n')
}
