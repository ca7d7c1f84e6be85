// Reads through one door, all answered by one tier.
import assert from 'node:assert/strict'
import { median } from '../measure.js'
import { ratesOf } from '../rig.js'

const MANY = 50

/** Each door as a call for the i-th read, a check of every result, and the last row in a result. */
const DOORS = {
  get: ({ get }, keyAt, idAt) => ({
    call: (i) => get(keyAt(i)),
    isRight: (row, i) => row.id === idAt(i),
    lastRow: (row) => row,
  }),
  task: ({ resource }, keyAt, idAt) => ({
    call: (i) => resource.task(keyAt(i))(),
    isRight: (either, i) => either.right.id === idAt(i),
    lastRow: (either) => either.right,
  }),
  async value$({ resource }, keyAt, idAt) {
    const { firstValueFrom } = await import('rxjs')
    return DOORS.get({ get: (key) => firstValueFrom(resource.value$(key)) }, keyAt, idAt)
  },
  getMany: ({ getMany }, keyAt, idAt) => ({
    call(i) {
      const many = []
      for (let n = 0; n < MANY; n++) many.push(keyAt(i * MANY + n))
      return getMany(many)
    },
    isRight: (rows, i) => rows.length === MANY && rows.every((row, n) => row.id === idAt(i * MANY + n)),
    lastRow: (rows) => rows.at(-1),
  }),
}

/** Fails unless a reader may change its row, at any depth, without the next reader seeing it. */
async function assertOwnCopy({ keys, rows, assertRow }, cache) {
  const expected = structuredClone(rows.at(0))
  const row = await cache.get(keys.of(0))
  row.stock++
  row.variants[0].size.width++
  assertRow(await cache.get(keys.of(0)), expected)
}

export async function start(rig) {
  const { job, keys, rows, open, readAll, resume, observe, measureRecords, assertTier, assertRow } = rig
  const { tier, door, callers, keyCount } = job
  if (tier === 'store') {
    const filler = await open()
    assert.equal(await readAll(filler, keyCount), keyCount)
    await filler.close()
    await measureRecords(keyCount)
  }
  const cache = await open()
  if (tier === 'local') assert.equal(await readAll(cache, keyCount), keyCount)
  if (!job.frozen && tier === 'local') await assertOwnCopy(rig, cache)

  // Going round more keys than the local tier holds misses it every time.
  const idAt = tier === 'origin' ? (i) => i : (i) => i % keyCount
  const { call, isRight, lastRow } = await DOORS[door](cache, (i) => keys.of(idAt(i)), idAt)
  const perCall = door === 'getMany' ? MANY : 1
  let from = 0
  if (tier === 'origin') {
    // These first rows show how long a record is. The timed reads start beyond them.
    from = Math.min(256, keyCount)
    assert.equal(await readAll(cache, from), from)
    await measureRecords(from)
  }

  return {
    async round({ ms }) {
      if (tier === 'local') await resume(cache)
      const waits = []
      async function clocked(i) {
        const began = performance.now()
        const result = await call(i)
        waits.push(performance.now() - began)
        return result
      }
      const run = await observe(cache, {
        call: job.metric === 'p50Us' ? clocked : call,
        isRight,
        callers,
        from,
        ms,
        breathe: tier === 'local',
      })
      from += run.calls
      assertTier(run, tier, run.calls * perCall)
      assertRow(lastRow(run.last.result), rows.at(idAt((run.last.i + 1) * perCall - 1)))
      if (tier === 'origin') assert.equal(run.queries, run.calls, 'each call should be one origin query')
      return {
        ...ratesOf(run, run.calls * perCall),
        ...(waits.length > 0 && { p50Us: 1000 * median(waits) }),
      }
    },
  }
}
