import { ANY_TAG } from '../../encoding/tags.js'
import { isMissing } from '../../encoding/tokens.js'
import { FORMAT, millisOf, parseRecord } from '../../redis/records/format.js'
import type { Outcome } from '../outcome.js'
import { atOwner, type Send } from './owner.js'
import { describeReport } from './report.js'
import { summarize } from './summary.js'
import { checkTags } from './tags.js'

/** Shows one record, without its values. It passes if the key holds a record that can be read. */
export async function inspect(url: string, key: string): Promise<Outcome> {
  const name = JSON.stringify(key)
  const none = (problem: string): Outcome => ({ ok: false, data: { key, problem }, text: problem })
  const { type, text, isOld, ttlMs, nowMs } = await atOwner(url, (send) => fetchKey(send, key))
  if (type === 'none')
    return none(`There is no key ${name}. A record's is <keyPrefix><prefix>:<resource>:<key>.`)
  if (isOld)
    return none(
      `The record ${name} has format 1, which this release treats as a miss. Run freshet-cache migrate to convert it.`,
    )

  let record
  try {
    record = text ? parseRecord(text, nowMs) : undefined
  } catch {
    return none(`The record ${name} is damaged. The next read replaces it.`)
  }
  if (record === undefined) return none(`The key ${name} holds a ${type} that is not a Freshet record.`)
  const { format, generation } = record
  if (format !== FORMAT)
    return none(`The record ${name} has format ${format}, and this release reads format ${FORMAT}.`)

  const versions = await Promise.all(
    record.versions.map(async (version) => {
      const { text = '', tagging: stored } = version.entry ?? {}
      // A reader does the same for a missing value that 0.1.0 stored without tags.
      const tagging = stored && isMissing(text) ? { ...stored, tags: [ANY_TAG] } : stored
      return summarize(version, tagging?.tags.length ? await checkTags(url, key, tagging) : null)
    }),
  )
  const report = { key, format, generation, ttlMs, versions }
  return { ok: true, data: report, text: describeReport(report) }
}

async function fetchKey(send: Send, key: string) {
  const type = await send((client) => client.type(key))
  const text = type === 'string' ? await send((client) => client.getBuffer(key)) : null
  const isOld = type === 'hash' && (await send((client) => client.hget(key, 'freshet'))) !== null
  const ttlMs = await send((client) => client.pttl(key))
  const nowMs = millisOf(await send((client) => client.time()))
  return { type: ttlMs === -2 ? 'none' : type, text, isOld, ttlMs: ttlMs === -1 ? Infinity : ttlMs, nowMs }
}
