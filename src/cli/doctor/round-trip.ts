// Does what an application does, with two caches and keys of its own in several slots.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Cache } from '../../index.js'
import { type ClusterTarget, withCache } from '../cache.js'
import { messageOf } from '../outcome.js'
import { fail, type Finding, ok, skipped } from './finding.js'

const KEYS = Array.from({ length: 24 }, (_, key) => key)
/** This is too soon for a copy to have been dropped for any other reason than a notice. */
const NOTICE_WITHIN_MS = 1200

export const roundTrip = (target: ClusterTarget): Promise<Finding> =>
  withCache(target, {}, (writer, ofWriter) =>
    withCache(target, {}, async (reader, ofReader) => {
      const failure = await failureOf(writer, reader)
      if (writer.stats().disabled.all) return skipped('every resource is disabled')
      const [problem] = [...ofWriter, ...ofReader]
      const done = `loaded, stored, invalidated and announced ${KEYS.length} keys`
      if (failure === undefined && problem === undefined) return ok(done)
      const advice = problem ?? 'Freshet needs a primary that runs scripts and passes on what they publish.'
      const hint = advice.includes('Cluster') ? ' Then run doctor with --cluster.' : ''
      return fail(failure ?? `${done}, with a warning`, advice + hint)
    }),
  )

async function failureOf(writer: Cache, reader: Cache): Promise<string | undefined> {
  const name = `freshet-doctor-${randomBytes(4).toString('hex')}`
  const define = (cache: Cache, origin: string) =>
    cache.define(name, {
      load: (_key: number) => origin,
      tags: [name],
      freshFor: '30s',
      loadTimeout: '5s',
    })
  const [written, read] = [define(writer, 'writer'), define(reader, 'reader')]

  await written.getMany(KEYS)
  const loadedTwice = (await read.getMany(KEYS)).filter((origin) => origin !== 'writer').length
  const refusal = await written.invalidateMany(KEYS).catch(messageOf)
  if (loadedTwice > 0) return `${loadedTwice} of ${KEYS.length} loaded values were not stored`
  if (refusal !== undefined) return 'an invalidation failed'

  const isHeld = (): boolean => KEYS.some((key) => read.peek(key)._tag !== 'Expired')
  for (const end = performance.now() + NOTICE_WITHIN_MS; isHeld(); await sleep(5))
    if (performance.now() > end) return 'the notice of an invalidation did not reach another cache'
  const survivors = (await read.getMany(KEYS)).filter((origin) => origin === 'writer').length
  await written.invalidateMany(KEYS).catch(() => {})
  return survivors > 0
    ? `${survivors} of ${KEYS.length} values were served after their invalidation`
    : undefined
}
