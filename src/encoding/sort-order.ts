// Recognizes the objects in which ORMs write a sort order. In these alone, the order of properties is part of a key.
import type { Path } from './kinds.js'

const DIRECTION = /^(?:asc|desc)(?:ending)?(?:[ _]nulls[ _](?:first|last))?$/i
/** Such as `sort`, `$sort`, `order` and `orderBy`. */
const SORT_NAME = /sort|order(?:_?by|ing)?$/i
/** What may stand beside a column's direction, or in its place. */
const MODIFIERS = new Set(['nulls', '$meta', 'mode', 'missing'])
const MOST_RELATIONS = 6

/**
 * Whether every property gives a direction. `1` and `-1` are also ids and page numbers, so they count only below a
 * property that is named for sorting. `path` leads from the key to the object.
 */
export function isSortOrder(fields: object, path: Path): boolean {
  const named = path.some((step) => typeof step === 'string' && SORT_NAME.test(step))

  function isDirection(part: unknown, depth: number): boolean {
    if (typeof part === 'object') return part !== null && depth < MOST_RELATIONS && isNested(part, depth + 1)
    if (typeof part === 'string' && DIRECTION.test(part)) return true
    return named && Math.abs(Number(part)) === 1 && part !== true
  }

  /** The columns of a relation, or one column's `{ direction, nulls }`. */
  function isNested(part: object, depth: number): boolean {
    const given = Object.entries(part).filter(([, field]) => field !== undefined)
    return (
      given.length > 0 && given.every(([name, field]) => MODIFIERS.has(name) || isDirection(field, depth))
    )
  }

  for (const name in fields) {
    const field: unknown = Reflect.get(fields, name)
    if (field !== undefined && !isDirection(field, 0)) return false
  }
  return true
}
