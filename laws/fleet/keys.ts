// The keys of all resources are numbers in one range, so that a law can speak of a key without naming its resource.
//
// A `thing` comes from the origin. A `list` is a whole of two things, and the `page` is a whole of both lists.

export type ResourceName = 'thing' | 'list' | 'page'

/** Few keys and tags, so that calls collide. */
export const KEYS: readonly number[] = [0, 1, 2]
export const TAG_COUNT = 2
/** Enough things to fill the default limit on loads twice. */
export const MANY_KEYS: readonly number[] = Array.from({ length: 36 }, (_, key) => key)
export const LISTS = [100, 101] as const
/** These lists make their first read together, as through a DataLoader. */
export const BATCHED_LISTS: readonly number[] = [102, 103]
export const PAGE = 200
export const WHOLES: readonly number[] = [...LISTS, ...BATCHED_LISTS, PAGE]

/** What the loader of each whole reads: first some keys together, and after a pause one more. */
const RECIPES = new Map<number, readonly [first: readonly number[], last: number]>([
  [LISTS[0], [[0, 1], 0]],
  [LISTS[1], [[1, 2], 1]],
  ...BATCHED_LISTS.map((key) => [key, [KEYS, 0]] as const),
  [PAGE, [[LISTS[0]], LISTS[1]]],
])

export const isWhole = (key: number): boolean => RECIPES.has(key)
export const recipeOf = (whole: number) => RECIPES.get(whole)!
export const resourceOf = (key: number): ResourceName =>
  key === PAGE ? 'page' : isWhole(key) ? 'list' : 'thing'

const partsBelow = (key: number): number[] =>
  (RECIPES.get(key)?.flat() ?? []).flatMap((part) => [part, ...partsBelow(part)])
const PARTS = new Map(WHOLES.map((whole) => [whole, [...new Set(partsBelow(whole))]]))

/** The parts of a whole through all levels. A thing has none. */
export const partsOf = (key: number): readonly number[] => PARTS.get(key) ?? []
