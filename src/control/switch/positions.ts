// The switch as data: for each name its last position. The later one wins, so processes can merge what they remember.
import * as t from 'io-ts'
import { EVERY_RESOURCE } from '../../store/port.js'

/** `at` is the store's time of the change, in microseconds. */
const Position = t.type({ resource: t.string, off: t.boolean, at: t.number })
export type Position = t.TypeOf<typeof Position>

/** By resource. That of `EVERY_RESOURCE` holds for those which have none of their own. */
export type Positions = ReadonlyMap<string, Position>

export const NO_POSITIONS: Positions = new Map()

export const isOff = (positions: Positions, resource: string): boolean =>
  (positions.get(resource) ?? positions.get(EVERY_RESOURCE))?.off ?? false

/** The resources that are off by name, and `EVERY_RESOURCE` if the rest are. */
export const namesOff = (positions: Positions): string[] =>
  [...positions.keys()].filter((resource) => isOff(positions, resource))

/** The names whose positions an `enable` of the resource must change. */
export function toEnable(positions: Positions, resource: string): string[] {
  if (isOff(positions, resource)) return [resource]
  return resource === EVERY_RESOURCE ? namesOff(positions) : []
}

export const latestAt = (positions: Positions): number =>
  [...positions.values()].reduce((latest, { at }) => Math.max(latest, at), 0)

const replaces = (position: Position, other: Position | undefined): boolean =>
  !other || position.at > other.at || (position.at === other.at && position.off && !other.off)

/** The same object, unless one of `others` is news. */
export function merged(positions: Positions, others: Iterable<Position>): Positions {
  let result = positions
  for (const position of others) {
    const { resource } = position
    if (!replaces(position, result.get(resource) ?? result.get(EVERY_RESOURCE))) continue
    const kept = [...result].filter(([, each]) => resource !== EVERY_RESOURCE || replaces(each, position))
    result = new Map(kept).set(resource, position)
  }
  return result
}

export const textOf = (positions: Positions): string => JSON.stringify([...positions.values()])

/** A text that is not of the switch counts as a lost one. */
export function positionsIn(text: string | undefined): Positions {
  try {
    const list: unknown = JSON.parse(text ?? '[]')
    return t.array(Position).is(list) ? merged(NO_POSITIONS, list) : NO_POSITIONS
  } catch {
    return NO_POSITIONS
  }
}
