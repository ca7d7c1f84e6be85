/** How many letters must be added, removed, replaced or swapped with their neighbour to make one text of the other. */
function distance(a: string, b: string): number {
  let beforeLast: number[] = []
  let last = Array.from({ length: b.length + 1 }, (_, column) => column)
  for (let row = 1; row <= a.length; row++) {
    const costs = [row]
    for (let column = 1; column <= b.length; column++) {
      const swapped = a[row - 1] === b[column - 2] && a[row - 2] === b[column - 1]
      costs[column] = Math.min(
        (last[column] as number) + 1,
        (costs[column - 1] as number) + 1,
        (last[column - 1] as number) + Number(a[row - 1] !== b[column - 1]),
        swapped ? (beforeLast[column - 2] ?? Infinity) + 1 : Infinity,
      )
    }
    ;[beforeLast, last] = [last, costs]
  }
  return last[b.length] as number
}

/** Case does not count, and `find` is close to `ProductsService.find`. */
function gap(given: string, name: string): number {
  const [a, b] = [given.toLowerCase(), name.toLowerCase()]
  const ofWords = a.split('.').flatMap((word) => b.split('.').map((other) => distance(word, other) + 1.5))
  return Math.min(distance(a, b), ...ofWords) + distance(a, b) / 1000
}

/** The items, with those first whose names are most like the given one. */
export const nearestFirst = <A>(
  given: string,
  items: Iterable<A>,
  nameOf: (item: A) => string = String,
): A[] =>
  Array.from(items, (item) => ({ item, gap: gap(given, nameOf(item)) }))
    .sort((a, b) => a.gap - b.gap)
    .map(({ item }) => item)
