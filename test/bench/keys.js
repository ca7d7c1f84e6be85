const slug = (id) => `catalogue/en-GB/${id}`
const SLUGS = Array.from({ length: 4000 }, (_, id) => slug(id))

/**
 * The kinds of key. `of` makes the key for a row's id and `id` reverses it. `text` is what the user of a
 * cache with string keys would write by hand, which is cheaper than any general encoding.
 */
export const KEY_KINDS = {
  number: { of: (id) => id, id: (key) => key, text: (key) => `${key}` },
  string: {
    of: (id) => (id < SLUGS.length ? SLUGS[id] : slug(id)),
    id: (key) => Number(key.slice(key.lastIndexOf('/') + 1)),
    text: (key) => key,
  },
  object: {
    of: (id) => ({ tenant: 'acme', id, locale: 'en-GB' }),
    id: (key) => key.id,
    text: (key) => `${key.tenant}:${key.id}:${key.locale}`,
  },
}

/** Numbers between 0 and 1 that depend only on `seed`. */
export const seededRandom = (seed) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647

/** `length` ids below `keys`, where the one of rank r is drawn in proportion to 1 / r^0.99. Always the same. */
export function zipfTrace(keys, length, random = seededRandom(20_240_229)) {
  const cumulative = new Float64Array(keys)
  let total = 0
  for (let rank = 0; rank < keys; rank++) cumulative[rank] = total += (rank + 1) ** -0.99
  return Int32Array.from({ length }, () => {
    const drawn = random() * total
    let [low, high] = [0, keys - 1]
    while (low < high) {
      const middle = (low + high) >>> 1
      if (cumulative[middle] < drawn) low = middle + 1
      else high = middle
    }
    return low
  })
}
