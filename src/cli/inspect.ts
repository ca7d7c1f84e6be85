import { FORMAT, parseRecord, type RecordVersion } from '../redis/record.js'
import { connectOnce, isReply } from './connection.js'
import { messageOf, type Outcome } from './outcome.js'
import { table } from './table.js'

/** A slot that is migrating takes a MOVED and then an ASK. */
const MOST_REDIRECTS = 2

/** Shows one record, without its values. It passes if the key holds a record that can be read. */
export async function inspect(url: string, key: string): Promise<Outcome> {
  const name = JSON.stringify(key)
  const none = (problem: string): Outcome => ({ ok: false, data: { key, problem }, text: problem })
  const { type, fields, ttlMs, nowMs } = await fetchKey(url, key)
  if (type === 'none')
    return none(`There is no key ${name}. A record's is <keyPrefix><prefix>:<resource>:<key>.`)

  let record
  try {
    record = parseRecord(fields, nowMs)
  } catch {
    return none(`The record ${name} is damaged. The next read replaces it.`)
  }
  if (record === undefined) return none(`The key ${name} holds a ${type} that is not a Freshet record.`)
  if (record.format !== FORMAT)
    return none(`The record ${name} has format ${record.format}, and this release reads format ${FORMAT}.`)

  const { format, generation } = record
  const versions = record.versions.map(summarize)
  const head = [
    ['physical TTL', span(ttlMs)],
    ['generation', generation],
  ]
  return {
    ok: true,
    data: { key, format, generation, ttlMs, versions },
    text: [`${name}\n${table(head)}`, ...versions.map(describe)].join('\n\n'),
  }
}

/** Follows a Cluster's redirection, so any node's URL will do. */
async function fetchKey(url: string, key: string, asking = false, redirects = 0): Promise<Fetched> {
  const client = await connectOnce(url)
  const ask = async <A>(send: () => Promise<A>): Promise<A> => {
    if (asking) await client.asking()
    return send()
  }
  try {
    const type = await ask(() => client.type(key))
    const fields = type === 'hash' ? await ask(() => client.hgetall(key)) : {}
    const ttlMs = await ask(() => client.pttl(key))
    const [seconds, micros] = await client.time()
    const nowMs = Number(seconds) * 1000 + Math.floor(Number(micros) / 1000)
    return { type: ttlMs === -2 ? 'none' : type, fields, ttlMs: ttlMs === -1 ? Infinity : ttlMs, nowMs }
  } catch (error) {
    const [, kind, host, port] = /^(MOVED|ASK) \d+ (.*):(\d+)$/.exec(messageOf(error)) ?? []
    if (!isReply(error) || port === undefined || redirects === MOST_REDIRECTS) throw error
    const next = new URL(url)
    if (host) next.hostname = host.includes(':') ? `[${host}]` : host
    next.port = port
    return await fetchKey(next.href, key, kind === 'ASK', redirects + 1)
  } finally {
    client.disconnect()
  }
}

interface Fetched {
  readonly type: string
  readonly fields: Record<string, string>
  readonly ttlMs: number
  readonly nowMs: number
}

/** What remains of a window of `lengthMs` that begins in `startMs`. */
const remaining = (startMs: number, lengthMs: number) => Math.max(0, Math.min(startMs, 0) + lengthMs)

function summarize({ version, entry, lease, backoff }: RecordVersion) {
  const value = entry && {
    bytes: Buffer.byteLength(entry.text ?? ''),
    loadMs: entry.loadMs,
    marked: entry.marked,
    freshMs: remaining(0, entry.freshMs),
    staleMs: remaining(entry.freshMs, entry.staleMs),
    staleIfErrorMs: remaining(entry.freshMs + entry.staleMs, entry.errorMs),
    tags: entry.tagging?.tags ?? [],
  }
  const held = lease && lease.remainingMs > 0 ? { token: lease.token, remainingMs: lease.remainingMs } : null
  const servable = value !== undefined && value.freshMs + value.staleMs > 0
  return {
    version,
    state: !servable ? 'Expired' : held ? 'Refreshing' : value.freshMs > 0 ? 'Fresh' : 'Stale',
    value: value ?? null,
    lease: held,
    backoff: backoff ? { ...backoff, remainingMs: Math.max(0, backoff.remainingMs) } : null,
  }
}

function describe({ version, state, value, lease, backoff }: ReturnType<typeof summarize>): string {
  const rows = value
    ? [
        ['fresh for', span(value.freshMs) + (value.marked ? ' (ended by markStale)' : '')],
        ['then stale for', span(value.staleMs)],
        ['then kept for errors', span(value.staleIfErrorMs)],
        ['value', `${value.bytes} bytes, loaded in ${span(value.loadMs)}`],
      ]
    : [['value', 'none']]
  if (value?.tags.length)
    rows.push(['tags', `${JSON.stringify(value.tags)} (the state ignores invalidateTag)`])
  rows.push(['lease', lease ? `${lease.token}, for ${span(lease.remainingMs)} unless renewed` : 'none'])
  if (backoff) rows.push(['backoff', `${span(backoff.remainingMs)}, after ${backoff.failures} failed loads`])
  return `version ${version}: ${state}\n${table(rows)}`
}

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const

function span(ms: number): string {
  if (ms === Infinity) return 'unlimited'
  const [unit, unitMs] = UNITS.find(([, length]) => ms >= length) ?? ['ms', 1]
  return `${Number((ms / unitMs).toFixed(1))} ${unit}`
}
