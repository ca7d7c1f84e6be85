// Shows one record.
import { FORMAT, millisOf, parseRecord } from '../../redis/records/format.js'
import type { Keyspace } from '../keyspace.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { type Address, keyAt, outlineOf } from '../records.js'
import type { Judge } from './judge.js'
import { describeReport } from './report.js'
import { summarize } from './summary.js'
import { decoded, valueJson, valueLines } from './value.js'

async function fetchKey(keyspace: Keyspace, key: string) {
  const type = await keyspace.at(key, (client) => client.type(key))
  const bytes = type === 'string' ? await keyspace.at(key, (client) => client.getBuffer(key)) : null
  const isOld = type === 'hash' && (await keyspace.at(key, (client) => client.hget(key, 'freshet'))) !== null
  const ttlMs = await keyspace.at(key, (client) => client.pttl(key))
  const nowMs = millisOf(await keyspace.at(key, (client) => client.time()))
  return { type: ttlMs === -2 ? 'none' : type, bytes, isOld, ttlMs: ttlMs === -1 ? Infinity : ttlMs, nowMs }
}

/** What is wrong with the key, if it holds anything but a record that can be read. */
export async function problemAt(keyspace: Keyspace, key: string): Promise<string | undefined> {
  const name = quoted(key)
  const { type, bytes, isOld, nowMs } = await fetchKey(keyspace, key)
  if (type === 'none') return undefined
  if (isOld)
    return `The record ${name} has format 1, which this release treats as a miss. Run freshet-cache migrate to convert it.`
  try {
    const format = bytes ? parseRecord(bytes, nowMs)?.format : undefined
    if (format === undefined) return `The key ${name} holds a ${type} that is not a Freshet record.`
    return format === FORMAT
      ? undefined
      : `The record ${name} has format ${format}, and this release reads format ${FORMAT}.`
  } catch {
    return `The record ${name} is damaged. The next read replaces it.`
  }
}

/** Nothing, if the record has gone meanwhile. */
export async function showRecord(
  keyspace: Keyspace,
  judge: Judge,
  stem: string,
  { resource, id }: Address,
  withValue: boolean,
): Promise<Outcome | undefined> {
  const key = keyAt(stem, { resource, id })
  const { bytes, ttlMs, nowMs } = await fetchKey(keyspace, key)
  const record = bytes && outlineOf(bytes, nowMs) && parseRecord(bytes, nowMs)
  if (!record) return undefined
  const versions = []
  for (const version of record.versions) versions.push(await summarize(judge, resource, version, nowMs))
  const { format, generation } = record
  const report = {
    key,
    resource,
    id,
    format,
    generation,
    ttlMs,
    versions,
    tagsUnchecked: judge.snapshot.tagsRefused,
  }
  const values = record.versions.map(({ entry }) => (withValue && entry ? decoded(entry) : undefined))
  const withData = versions.map((summary, at) =>
    values[at] ? { ...summary, value: { ...summary.value, data: valueJson(values[at].data) } } : summary,
  )
  const lines = values.map((value) => value && valueLines(value.data))
  return { ok: true, data: { ...report, versions: withData }, text: describeReport(report, lines) }
}
