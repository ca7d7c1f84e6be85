// What a loader reads to make its value a whole. Each kind gives a function of the whole's key.
import { coreOf } from '../../../dist/cjs/src/cache/core.js'
import { columnId, definitionId, rowsId } from '../../../dist/cjs/src/postgres/track/names.js'
import { PartRecords } from '../../../dist/cjs/src/postgres/track/records.js'

const TABLE = 'public.product'

const smallValues =
  (idOf) =>
  (cache, { parts, freshMs }) => {
    const part = cache.define('part', { load: (id) => id, freshFor: freshMs })
    return (key) => part.getMany(Array.from({ length: parts }, (_, n) => idOf(key, n, parts)))
  }

export const PART_READERS = {
  /** Some of 1,000 values, or of twice as many as a whole has. */
  shared: smallValues((key, n, parts) => (key * 7 + n * 97) % Math.max(1000, 2 * parts)),
  own: smallValues((key, n, parts) => key * parts + n),

  /** What a tracked query for one row leaves, without the database: two parts that all rows share, and one of its own. */
  tracked(cache) {
    const core = coreOf(cache)
    const records = new PartRecords(core, 'bench')
    return async (key) => {
      const load = core.currentLoad()
      const ids = [definitionId('product'), columnId(TABLE, 'id'), rowsId(TABLE, 'id', String(key))]
      const taken = await records.take(ids, load.commitWithinMs)
      load.partsRead.addValueless(
        taken.map(({ part }) => part),
        Infinity,
      )
    }
  },
}
