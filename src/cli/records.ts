// Reads what records say about themselves, without fetching large values.
import { historyInHead, millisOf, parseRecord, type RecordVersion } from '../redis/records/format.js'
import { type Keyspace, literally, pagesOf } from './keyspace.js'
import { messageOf } from './outcome.js'

/** This is enough for the head, the tags and the parts of most records. */
const FIRST_BYTES = 1024

/** A record of this release's format. The text of its values may be cut off. */
export interface Outline {
  readonly head: string
  readonly versions: readonly RecordVersion[]
  /** The time of its node's clock. */
  readonly nowMs: number
}

/** The part of a record's key before its resource. */
export const stemOf = (cache: { readonly prefix: string; readonly keyPrefix?: string | undefined }): string =>
  `${cache.keyPrefix ?? ''}${cache.prefix}:`

/** Nothing, if the bytes are not such a record. */
export function outlineOf(bytes: Buffer, nowMs: number): Outline | undefined {
  if (!bytes.includes('}') || bytes.toString('latin1', 0, 2) !== 'F2') return undefined
  const record = parseRecord(bytes, nowMs)
  return record && { head: bytes.toString('utf8', 0, bytes.indexOf('}')), versions: record.versions, nowMs }
}

/** Under `originLag`, an invalidation leaves a record that only remembers it, even of a key that never had one. */
export const isInUse = (outline: Outline | undefined): outline is Outline =>
  outline !== undefined && (outline.versions.length > 0 || historyInHead(outline.head, '', 0).writtenAt === 0)

/** Whether the tags or parts of some version lie beyond these first bytes of a record. */
function lacksSources(start: Buffer): boolean {
  if (start.length < FIRST_BYTES || start.toString('latin1', 0, 2) !== 'F2') return false
  const bodyAt = start.indexOf('}')
  const values = start.toString('latin1', 0, bodyAt).split(':v').length - 1
  return bodyAt < 0 || values > 1 || !start.includes('\n', bodyAt)
}

async function startOf(keyspace: Keyspace, key: string): Promise<Buffer | null> {
  try {
    const start = await keyspace.at(key, (client) => client.getrangeBuffer(key, 0, FIRST_BYTES - 1))
    return lacksSources(start) ? await keyspace.at(key, (client) => client.getBuffer(key)) : start
  } catch (error) {
    if (messageOf(error).startsWith('WRONGTYPE')) return null
    throw error
  }
}

/** The outline of each key's record. */
export async function outlinesOf(
  keyspace: Keyspace,
  keys: readonly string[],
): Promise<(Outline | undefined)[]> {
  const outlines: (Outline | undefined)[] = []
  for (const page of pagesOf(keys)) {
    const starts = await Promise.all(page.map((key) => startOf(keyspace, key)))
    const nowMs = millisOf(await keyspace.at(page[0] as string, (client) => client.time()))
    for (const start of starts) outlines.push(start ? outlineOf(start, nowMs) : undefined)
  }
  return outlines
}

/** The same, but a key whose node does not answer counts as having no record. */
export async function reachableOutlinesOf(
  keyspace: Keyspace,
  keys: readonly string[],
): Promise<(Outline | undefined)[]> {
  const alone = (key: string) => outlinesOf(keyspace, [key]).catch(() => [undefined])
  const outlines: (Outline | undefined)[] = []
  for (const page of pagesOf(keys))
    outlines.push(
      ...(await outlinesOf(keyspace, page).catch(async () => (await Promise.all(page.map(alone))).flat())),
    )
  return outlines
}

/** The resource and the id in a key that begins with `stem`. The cache's own keys, such as the tag table, have none. */
export function addressIn(stem: string, key: string): Address | undefined {
  const end = key.indexOf(':', stem.length)
  if (!key.startsWith(stem) || end <= stem.length) return undefined
  return { resource: key.slice(stem.length, end), id: key.slice(end + 1) }
}

/** Names a record within its cache. */
export interface Address {
  readonly resource: string
  readonly id: string
}

export const keyAt = (stem: string, { resource, id }: Address): string => `${stem}${resource}:${id}`

export interface FoundRecord extends Address {
  readonly outline: Outline
}

/** Pages of the records of one resource, or of all. */
export async function* recordsIn(
  keyspace: Keyspace,
  stem: string,
  resource?: string,
): AsyncGenerator<FoundRecord[]> {
  const pattern = resource === undefined ? `${literally(stem)}[^:]*` : `${literally(`${stem}${resource}:`)}*`
  for await (const keys of keyspace.scan(pattern)) {
    const outlines = await outlinesOf(keyspace, keys)
    yield keys.flatMap((key, index) => {
      const [address, outline] = [addressIn(stem, key), outlines[index]]
      return address && isInUse(outline) ? { ...address, outline } : []
    })
  }
}
