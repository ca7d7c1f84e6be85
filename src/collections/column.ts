type Column = Float64Array | Int32Array | Uint8Array

/** Slow growth, because a column's spare room counts against every entry. */
const GROWTH = 1.125
const LEAST_LENGTH = 256

/** The column, or a longer copy of it if it has no room for `length` numbers. */
export function withRoom<C extends Column>(column: C, length: number): C {
  if (length <= column.length) return column
  const Kind = column.constructor as new (length: number) => C
  const longer = new Kind(Math.max(LEAST_LENGTH, Math.ceil(length * GROWTH)))
  longer.set(column)
  return longer
}
