// The heap that a full local tier takes, and the rate of hits spread over all of it.
import { setTimeout as sleep } from 'node:timers/promises'
import { liveBytes } from '../measure.js'
import { ratesOf } from '../rig.js'

/** A prime, so that its multiples visit every key, in an order unlike that in memory. */
const STEP = 7919

export async function start({ job, rows, origin, open, readAll, resume, observe, assertTier, assertRow }) {
  const { keyCount } = job
  // As from a database driver, no row shares a string with another.
  origin.row = (id) => JSON.parse(JSON.stringify(rows.at(id)))
  // A first cache pays for the compiled code, which is no part of an entry.
  const rehearsal = await open({ prefix: `${job.prefix}-rehearsal`, held: 500 })
  await readAll(rehearsal, 3000)
  const before = await liveBytes()
  const cache = await open({ held: keyCount })
  await readAll(cache, keyCount)
  const bytes = ((await liveBytes()) - before) / keyCount
  await rehearsal.close()
  // Freshet checks each copy every 30 s. Once all are due, `resume` checks them, and none falls due during the rounds.
  await sleep(job.restMs ?? 0)

  const idAt = (i) => ((i % keyCount) * STEP) % keyCount
  const loop = { call: (i) => cache.get(idAt(i)), isRight: (row, i) => row.id === idAt(i), breathe: true }
  let from = 0
  return {
    async round({ ms }) {
      if (from === 0) await resume(cache)
      const run = await observe(cache, { ...loop, callers: 1, from, ms })
      from += run.calls
      assertTier(run, 'local', run.calls)
      assertRow(run.last.result, rows.at(idAt(run.last.i)))
      return { bytes, ...ratesOf(run, run.calls) }
    },
  }
}
