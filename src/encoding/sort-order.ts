// Recognizes the objects in which ORMs write a sort order. In these alone, the order of properties is part of a key.
import type { Path } from './kinds.js'

const DIRECTION = /^(?:asc|desc)(?:ending)?(?:[ _]nulls[ _](?:first|last))?$/i
const NUMBERS: readonly unknown[] = [1, -1, '1', '-1', 1n, -1n]
/** Such as `sort`, `$sort`, `order` and `orderBy`. */
const SORT_NAME = /sort|order(?:_?by|ing)?$/i
/** What may stand beside a column's direction, or in its place. */
const MODIFIERS = new Set(['nulls', '$meta', 'mode', 'missing'])
const MOST_RELATIONS = 6

/**
 * Whether every property gives a direction. `1` and `-1` are also ids and page numbers, so they count only below a
 * property that is named for sorting, or where no name says what the object is and it has a `-1`. `path` leads from the key to the object.
 */
export function isSortOrder(fields: object, path: Path): boolean {
  for (const name in fields) {
    const field = (fields as Record<string, unknown>)[name]
    if (field !== undefined && !isDirection(field, path, 0))
      return NUMBERS.includes(field) && isBareOrder(fields, path)
  }
  return true
}

/** As in `list(filter, { name: 1, age: -1 })`. */
function isBareOrder(fields: object, path: Path): boolean {
  const given = Object.values(fields).filter((field) => field !== undefined)
  return (
    given.every((field) => NUMBERS.includes(field)) &&
    given.some((field) => Number(field) === -1) &&
    path.every((step) => typeof step === 'number')
  )
}

function isDirection(part: unknown, path: Path, depth: number): boolean {
  if (typeof part === 'object')
    return part !== null && depth < MOST_RELATIONS && isNested(part, path, depth + 1)
  if (NUMBERS.includes(part)) return path.some((step) => typeof step === 'string' && SORT_NAME.test(step))
  return typeof part === 'string' && DIRECTION.test(part)
}

/** The columns of a relation, or one column's `{ direction, nulls }`. */
function isNested(part: object, path: Path, depth: number): boolean {
  const given = Object.entries(part).filter(([, field]) => field !== undefined)
  return (
    given.length > 0 && given.every(([name, field]) => MODIFIERS.has(name) || isDirection(field, path, depth))
  )
}
