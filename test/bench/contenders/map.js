/** The cost of the timing loop itself, and of one look-up: no bound, no lifetime, no protection. */
export function open({ origin }) {
  const rows = new Map()
  async function fill(key) {
    const row = await origin.load(key)
    rows.set(key, row)
    return row
  }
  return { get: (key) => rows.get(key) ?? fill(key), close: () => rows.clear() }
}
