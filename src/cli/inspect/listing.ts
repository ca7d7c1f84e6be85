// Lists the keys of a resource, and the resources of a cache.
import { spelled } from '../keys/spelling.js'
import { type Keyspace, literally, PAGE, pagesOf } from '../keyspace.js'
import { type CacheName, resourcesIn } from '../names/census.js'
import { counted, span } from '../numbers.js'
import type { Outcome } from '../outcome.js'
import { printable, quoted } from '../printable.js'
import { isInUse, keyAt, stemOf } from '../records.js'
import { table } from '../table.js'
import { freshnessOf, type Judge } from './judge.js'

const SHOWN_KEYS = 50
/** A longer key pushes its own state to the right, and not that of every key. */
const KEY_COLUMNS = 48

const inOrder = new Intl.Collator('en', { numeric: true }).compare

/** Of each record, the version that was stored last. */
async function rowsOf(judge: Judge, resource: string, ids: readonly string[]) {
  await judge.snapshot.readRecords(ids.map((id) => ({ resource, id })))
  const records = ids.flatMap((id) => {
    const outline = judge.snapshot.outlineAt({ resource, id })
    if (!isInUse(outline)) return []
    const [entry] = outline.versions
      .flatMap((version) => version.entry ?? [])
      .sort((a, b) => a.ageMs - b.ageMs)
    return { id, entry }
  })
  const stored = records.flatMap(({ entry }) => entry ?? [])
  const read = await judge.asRead(resource, stored)
  const states = new Map(stored.map((entry, at) => [entry, freshnessOf(read[at])]))
  return records.map(({ id, entry }) => ({
    id,
    spelling: spelled(id),
    state: judge.isDisabled(resource) ? 'Disabled' : ((entry && states.get(entry)) ?? 'Expired'),
    ageMs: entry?.ageMs ?? null,
  }))
}

/** Nothing, if the resource has no record. Each page has a judge of its own, which keeps what it has read. */
export async function listKeys(
  keyspace: Keyspace,
  newJudge: () => Judge,
  cache: CacheName,
  resource: string,
  all: boolean,
): Promise<Outcome | undefined> {
  const start = keyAt(stemOf(cache), { resource, id: '' })
  const ids = new Set<string>()
  for await (const keys of keyspace.scan(`${literally(start)}*`))
    for (const key of keys) ids.add(key.slice(start.length))
  const most = all ? Infinity : SHOWN_KEYS
  const rows: Awaited<ReturnType<typeof rowsOf>> = []
  let unread = ids.size
  for (const page of pagesOf([...ids].sort(inOrder), Math.min(most, PAGE))) {
    if (rows.length >= most) break
    rows.push(...(await rowsOf(newJudge(), resource, page)))
    unread -= page.length
  }
  if (rows.length === 0) return undefined

  const count = rows.length + unread
  const keys = rows.slice(0, most)
  const width = keys.reduce(
    (widest, { spelling }) => Math.min(KEY_COLUMNS, Math.max(widest, spelling.length)),
    0,
  )
  const lines = keys.map(
    ({ spelling, state, ageMs }) =>
      `  ${spelling.padEnd(width)}   ${state.padEnd('Expired'.length)}   ${ageMs === null ? 'no value' : `${span(ageMs)} old`}`,
  )
  if (count > keys.length)
    lines.push(`  and ${(count - keys.length).toLocaleString('en')} more, which --all lists`)
  const title = `${quoted(resource)} has ${counted(count, 'record')} under the prefix ${quoted(cache.prefix)}:`
  return {
    ok: true,
    data: { prefix: cache.prefix, resource, count, keys },
    text: `${title}\n${lines.join('\n')}`,
  }
}

/** Nothing, if the cache has no record. */
export async function listResources(keyspace: Keyspace, cache: CacheName): Promise<Outcome | undefined> {
  const resources: string[] = []
  for await (const name of resourcesIn(keyspace, stemOf(cache))) resources.push(name)
  if (resources.length === 0) return undefined
  const names = table(resources.sort(inOrder).map((name) => [printable(name)]))
  const text = `The resources with records under the prefix ${quoted(cache.prefix)}:\n${names}`
  return { ok: true, data: { prefix: cache.prefix, resources }, text }
}
