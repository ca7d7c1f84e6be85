// Tags in this process: their rules, which copies carry them, and which have been invalidated lately.
import { describe } from '../encoding/duration.js'
import { byteLength } from '../encoding/kinds.js'
import { CacheError } from '../machine/errors.js'

const MAX_TAGS = 256
const MAX_TAG_BYTES = 1024

/** The text of a tag. As with keys, a number and its decimal text are the same. */
export function tagId(tag: unknown, failure: 'InvalidKey' | 'InvalidValue'): string {
  const id = Number.isFinite(tag) ? String(tag) : tag
  if (typeof id !== 'string' || id === '' || !id.isWellFormed()) {
    throw new CacheError(
      failure,
      `A tag must be well-formed, non-empty text or a number; this one is ${describe(tag)}.`,
    )
  }
  if (id.length > MAX_TAG_BYTES || byteLength(id) > MAX_TAG_BYTES) {
    throw new CacheError(failure, 'A tag is longer than the limit of 1 KiB.')
  }
  return id
}

/** Checks what a `tags` function returned. */
export function tagIds(tags: unknown): string[] {
  if (!Array.isArray(tags))
    throw new CacheError('InvalidValue', `\`tags\` must return an array, not a value ${typeOf(tags)}.`)
  const distinct = new Set<string>()
  for (const tag of tags) {
    if (distinct.add(tagId(tag, 'InvalidValue')).size > MAX_TAGS) {
      throw new CacheError('InvalidValue', `\`tags\` returned more than the limit of ${MAX_TAGS} tags.`)
    }
  }
  return [...distinct]
}

const typeOf = (value: unknown): string => `of type ${value === null ? 'null' : typeof value}`

/** Which of a resource's copies carry each tag. A tag of one copy, the usual kind, needs no Set. */
export class TagIndex {
  readonly #ids = new Map<string, string | Set<string>>()

  add(id: string, tags: readonly string[] | undefined): void {
    for (const tag of tags ?? []) {
      const ids = this.#ids.get(tag)
      if (typeof ids === 'object') ids.add(id)
      else this.#ids.set(tag, ids === undefined ? id : new Set([ids, id]))
    }
  }

  remove(id: string, tags: readonly string[] | undefined): void {
    for (const tag of tags ?? []) {
      const ids = this.#ids.get(tag)
      if (typeof ids === 'object' ? ids.delete(id) && ids.size === 0 : ids === id) this.#ids.delete(tag)
    }
  }

  idsOf(tag: string): string[] {
    const ids = this.#ids.get(tag) ?? []
    return typeof ids === 'string' ? [ids] : [...ids]
  }
}

const LOGGED_TAGS = 10_000

/** A value's tags are not known until it arrives, so a request notes `position` and asks afterwards what it missed. */
export class TagLog {
  position = 0
  #recent = new Map<string, number>()
  #older = new Map<string, number>()
  /** Anything may have been invalidated up to here. */
  #forgotten = 0
  #rotatedAt = 0

  add(tag: string): void {
    if (this.#recent.size >= LOGGED_TAGS) {
      this.#forgotten = this.#rotatedAt
      this.#rotatedAt = this.position
      this.#older = this.#recent
      this.#recent = new Map()
    }
    this.#recent.set(tag, ++this.position)
  }

  endedSince(position: number, tags: readonly string[] | undefined): boolean {
    if (tags === undefined || position === this.position) return false
    return tags.some((tag) => (this.#recent.get(tag) ?? this.#older.get(tag) ?? this.#forgotten) > position)
  }
}
