import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'
import { startChild } from './child.js'
import { openWithBase64 } from './contenders/base64.js'
import { KEY_KINDS } from './keys.js'
import { drive, timed } from './measure.js'
import { rowsOf } from './rows.js'

/** How much of a record may be bookkeeping that never leaves the server. */
const UNSENT_BYTES = 64

/** What every workload needs: the contender, an origin that counts its loads, and the checks of a round. */
export async function createRig(job) {
  const contender = await import(`./contenders/${job.module}.js`)
  const meter = job.ports && (await (await import('./meter.js')).createMeter(job.ports))
  const keys = KEY_KINDS[job.keyKind]
  const rows = rowsOf(job)
  const isFreshet = job.module === 'freshet'

  const origin = {
    loads: 0,
    queries: 0,
    /** A workload replaces this to make the origin slow, or to change what it gives. */
    row: rows.at,
    load: async (key) => {
      origin.loads++
      origin.queries++
      return origin.row(keys.id(key))
    },
    loadMany: async (many) => {
      origin.loads += many.length
      origin.queries++
      return many.map((key) => origin.row(keys.id(key)))
    },
  }

  /** Reads the rows with ids below `count`, and tells how many of them were loaded. */
  async function readAll(cache, count) {
    const before = origin.loads
    await drive({
      call: (id) => cache.get(keys.of(id)),
      isRight: (row, id) => row.id === id,
      callers: Math.min(256, count),
      count,
    })
    return origin.loads - before
  }

  /** Runs a timed loop, and adds what the origin, Redis and Freshet's own counts saw of it. */
  async function observe(cache, loop) {
    const { loads, queries } = origin
    const before = cache.counts?.()
    const stopMeter = await meter?.start()
    const run = await timed(loop)
    const after = cache.counts?.()
    return {
      ...run,
      loads: origin.loads - loads,
      queries: origin.queries - queries,
      redis: await stopMeter?.(),
      counts:
        after && Object.fromEntries(Object.keys(after).map((name) => [name, after[name] - before[name]])),
    }
  }

  let recordBytes

  /** Asks Redis how long this contender's records are. It must have stored `count` rows and no others. */
  async function measureRecords(count) {
    if (!meter) return
    // A contender may answer a read before it has stored the row.
    let before
    let stored = await meter.storedBytes(job.prefix)
    while (stored !== before) {
      await setTimeout(20)
      before = stored
      stored = await meter.storedBytes(job.prefix)
    }
    recordBytes = stored / count
    assert.ok(
      recordBytes >= rows.leastBytes,
      `Redis holds ${Math.round(recordBytes)} bytes a row, and a row needs ${Math.round(rows.leastBytes)}`,
    )
  }

  /** Fails unless `bytes` are enough for `count` records, as `measureRecords` found them. */
  function assertMoved(bytes, count) {
    const moved = bytes / Math.max(recordBytes - UNSENT_BYTES, rows.leastBytes)
    // Rows differ in length, so those of a round may be shorter than the mean.
    assert.ok(moved > 0.95 * count, `Redis moved the bytes of ${Math.round(moved)} records, not ${count}`)
  }

  /** Fails unless `reads` values came from `tier`. */
  function assertTier({ loads, redis, counts }, tier, reads) {
    assert.equal(loads, tier === 'origin' ? reads : 0, `${loads} loads for ${reads} reads from ${tier}`)
    if (counts) {
      const counted = { local: counts.localHits, store: counts.storeHits, origin: counts.misses }[tier]
      assert.ok(counted >= 0.99 * reads, `Freshet counted ${counted} of ${reads} reads as ${tier}`)
    }
    if (!redis) return
    if (tier === 'local') {
      // Heartbeats move a few bytes, and a peer may ask Redis about the tags of each local hit.
      const idle = (job.tagged && !isFreshet ? 0.25 * rows.jsonBytes : 0.01 * rows.leastBytes) * reads + 1000
      assert.ok(redis.bytesOut < idle, `Redis sent ${redis.bytesOut} bytes for ${reads} local hits`)
    } else assertMoved(tier === 'origin' ? redis.bytesIn : redis.bytesOut, reads)
    if (tier === 'store') assert.ok(redis.keyReads >= reads, `Redis read ${redis.keyReads} of ${reads} keys`)
  }

  return {
    job,
    keys,
    rows,
    origin,
    meter,
    isFreshet,
    readAll,
    /** Freshet stops confirming copies that nobody reads, as happens while the others take their turns. */
    async resume(cache) {
      if (isFreshet) assert.equal(await readAll(cache, job.keyCount), 0, 'held values were loaded again')
    },
    observe,
    measureRecords,
    assertMoved,
    assertTier,
    open(changes) {
      const settings = { ...job, keys, origin, ...changes }
      return job.data === 'bytes' && !isFreshet
        ? openWithBase64(contender, settings)
        : contender.open(settings)
    },
    assertRow: (row, expected) => rows.assertSame(row, expected, isFreshet),
    /** A second process with the same contender. It ends with this one. */
    async startCompanion(workload) {
      const child = startChild()
      await child.call('start', { ...job, workload })
      return child
    },
  }
}

/** The figures of a timed loop that made `operations`. */
export const ratesOf = ({ seconds, redis }, operations) => ({
  rate: operations / seconds,
  ...(redis && { redisUs: (1e6 * redis.cpuSeconds) / operations }),
})
