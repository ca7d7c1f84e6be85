// Whether a tagged value still stands. A record does not know: `invalidateTag` writes only to the tag table.
import { isReply } from '../../redis/errors.js'
import { tagTableKey } from '../../redis/records/format.js'
import { CHECK_TAGS } from '../../redis/scripts/tags.js'
import type { Tagging } from '../../store/port.js'
import { messageOf } from '../outcome.js'
import { atOwner, type Send } from './owner.js'

export type TagCheck =
  | { readonly status: 'valid' }
  | { readonly status: 'invalidated'; readonly tags: readonly string[] }
  /** The table that the value was loaded under is gone, or no longer reaches back to it. */
  | { readonly status: 'lost' }
  | { readonly status: 'unchecked'; readonly reason: string }

/**
 * A keyPrefix may hold colons and so may a key, so any colon could be the one that ends the prefix. Trying each
 * is safe, because a checkpoint holds its table's random epoch and no other table accepts it.
 */
const possibleTables = (key: string): string[] =>
  [...key.matchAll(/:/g)].slice(0, -1).map(({ index }) => tagTableKey(key.slice(0, index)))

/** Nothing, if this is not the table that knows the checkpoint. */
async function askTable(
  send: Send,
  table: string,
  { checkpoint, tags }: Tagging,
): Promise<TagCheck | undefined> {
  if ((await send((client) => client.type(table))) !== 'zset') return undefined
  // The first entry has no tags, so only the checkpoint can fail it.
  const entries = JSON.stringify([[checkpoint, []], ...tags.map((tag) => [checkpoint, [tag]])])
  // The store's own script judges. It would make a table of a set that is none, which read-only mode stops.
  const reply = await send((client) => client.eval_ro(CHECK_TAGS, 1, table, '', 0, entries)).catch(
    (error: unknown) => (/read-only script/.test(messageOf(error)) ? undefined : Promise.reject(error)),
  )
  const [, words = 'x'] = (reply ?? []) as string[]
  const [ofCheckpoint, ...ofTags] = words.split(',')
  if (ofCheckpoint === 'x') return undefined
  const ended = tags.filter((_, index) => ofTags[index] === 'x')
  return ended.length === 0 ? { status: 'valid' } : { status: 'invalidated', tags: ended }
}

/** Judges the tags of a value in the record `key`, and writes nothing. */
export async function checkTags(url: string, key: string, tagging: Tagging): Promise<TagCheck> {
  let otherwise: TagCheck = { status: 'lost' }
  for (const table of possibleTables(key)) {
    try {
      const check = await atOwner(url, (send) => askTable(send, table, tagging))
      if (check) return check
    } catch (error) {
      if (!isReply(error)) throw error
      otherwise = { status: 'unchecked', reason: messageOf(error) }
    }
  }
  return otherwise
}
