// The rules for tags.
import { CacheError } from '../machine/errors.js'
import { byteLength } from './bytes.js'
import { describe } from '../options/duration.js'
import type { Options } from '../options/options.js'

const MAX_TAGS = 20_000
const MAX_TAG_BYTES = 1024

/**
 * Every `invalidateTag` invalidates this tag too, and no user's tag is empty. A value carries it when its own tags
 * cannot be known: a row that is missing could be created with any of them.
 */
export const ANY_TAG = ''

/** The `tags` option: a list, or a function of type `F` that gives one. */
export const tagsIn = <F>(options: Options): unknown[] | F | undefined =>
  options.get('tags', 'an array or a function', (tags) => Array.isArray(tags) || typeof tags === 'function')

/** The text of a tag. As with keys, a number, a bigint and their decimal text are the same. */
export function tagId(tag: unknown, failure: 'InvalidKey' | 'InvalidValue'): string {
  const id = Number.isFinite(tag) || typeof tag === 'bigint' ? String(tag) : tag
  if (typeof id !== 'string' || id === '' || !id.isWellFormed()) {
    throw new CacheError(
      failure,
      `A tag must be well-formed, non-empty text or a number; this one is ${describe(tag)}.`,
    )
  }
  if (id.length * 3 > MAX_TAG_BYTES && byteLength(id) > MAX_TAG_BYTES)
    throw new CacheError(failure, 'A tag is longer than the limit of 1 KiB.')
  return id
}

/** Checks what a `tags` function returned. */
export function tagIds(tags: unknown): string[] {
  if (!Array.isArray(tags)) {
    const type = tags === null ? 'null' : typeof tags
    throw new CacheError('InvalidValue', `\`tags\` must return an array, not a value of type ${type}.`)
  }
  const distinct = new Set<string>()
  for (const tag of tags) {
    if (distinct.add(tagId(tag, 'InvalidValue')).size > MAX_TAGS)
      throw new CacheError('InvalidValue', `\`tags\` returned more than the limit of ${MAX_TAGS} tags.`)
  }
  return [...distinct]
}
