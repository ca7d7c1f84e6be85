// Converts the records whose keys keep their names.
import { Batches } from './batches.js'
import { convert, newRecordStart } from './convert.js'
import { isFormat1 } from './format-1.js'
import { fingerprintOf, REPLACE } from './scripts.js'
import type { Server } from './servers.js'
import type { Result, Tally } from './tally.js'

const MOST_ATTEMPTS = 3

/** Makes a function that converts keys of `server`. It passes over those that hold no record of format 1. */
export function inPlaceConverter(server: Server, tally: Tally): (keys: readonly string[]) => Promise<void> {
  const batches = new Batches()

  async function convertKey(key: string, start: string, nowMs: number): Promise<Result | undefined> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const hash = await server.hash(key)
      batches.weigh(hash)
      if (!isFormat1(hash)) return undefined
      const conversion = convert(hash, start, nowMs)
      if (conversion._tag !== 'Converted') return conversion._tag === 'Leased' ? 'busy' : 'unreadable'
      // A write by either release since the hash was read has changed its fingerprint.
      const replaced = await server.run(REPLACE, key, fingerprintOf(hash), ...conversion.parts)
      if (replaced !== null) return conversion.parts.length > 0 ? 'converted' : 'expired'
    }
    return 'busy'
  }

  return async (keys) => {
    for (const batch of batches.of(keys)) {
      const nowMs = await server.nowMs()
      const start = newRecordStart(nowMs)
      await Promise.all(
        batch.map(async (key) => {
          const result = await convertKey(key, start, nowMs)
          if (result) tally.add(result, key)
        }),
      )
    }
  }
}
