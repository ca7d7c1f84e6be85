/** `getMany` for a cache that has no batch loader: one read, one origin query for the gaps, one write. */
export const readMany =
  ({ keys, origin }, read, write) =>
  async (many) => {
    const texts = many.map(keys.text)
    const rows = await read(texts)
    const gaps = []
    for (let i = 0; i < rows.length; i++) if (rows[i] === undefined) gaps.push(i)
    if (gaps.length === 0) return rows
    const loaded = await origin.loadMany(gaps.map((i) => many[i]))
    await write(gaps.map((i, n) => ({ key: texts[i], value: (rows[i] = loaded[n]) })))
    return rows
  }
