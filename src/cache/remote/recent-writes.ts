import { PairMap } from '../../collections/pair-map.js'
import type { Labelled, LabelledPart } from '../../machine/parts.js'
import { EVERY_RESOURCE } from '../../store/port.js'

const LOGGED = 10_000
/** A key's group is its resource. Tags and resources have none. */
const NO_GROUP = ''

/** The position of the last write of each of the latest things that were written. */
class Log {
  /** Anything may have been written up to here. */
  forgotten = 0
  #last = 0
  #recent = new PairMap<number>()
  #older = new PairMap<number>()
  #rotatedAt = 0

  add(group: string, name: string, position: number): void {
    if (this.#recent.size >= LOGGED) {
      this.forgotten = Math.max(this.forgotten, this.#rotatedAt)
      this.#rotatedAt = position - 1
      this.#older = this.#recent
      this.#recent = new PairMap()
    }
    this.#recent.set(group, name, position)
    this.#last = position
  }

  hasSince(position: number, group: string, name: string): boolean {
    if (this.forgotten > position) return true
    return (
      this.#last > position && (this.#recent.get(group, name) ?? this.#older.get(group, name) ?? 0) > position
    )
  }
}

/**
 * The tags and keys that this process knows to have been written lately. A value's tags and parts are not known until
 * it arrives, so a request notes `position` and asks afterwards what it missed.
 */
export class RecentWrites {
  position = 0
  /** They are apart, so that a flood of writes of keys casts no doubt on values that only have tags. */
  readonly #tags = new Log()
  readonly #resources = new Log()
  readonly #keys = new Log()
  /** Keys that were loaded with a different value. That is no write, and overtakes no load. */
  readonly #refreshed = new Log()
  /** Only wholes ask about keys, so the writes of keys wait here until one does. */
  readonly #unindexed: { readonly resource: string; readonly id: string; readonly position: number }[] = []

  addTag(tag: string): void {
    this.#tags.add(NO_GROUP, tag, ++this.position)
  }

  addResource(resource: string): void {
    this.#resources.add(NO_GROUP, resource, ++this.position)
  }

  addKey(resource: string, id: string): void {
    if (this.#unindexed.push({ resource, id, position: ++this.position }) < 2 * LOGGED) return
    this.#keys.forgotten = this.#unindexed.splice(0, LOGGED).at(-1)?.position as number
  }

  addRefreshed(resource: string, id: string): void {
    this.#refreshed.add(resource, id, ++this.position)
  }

  refreshedSince(position: number, parts: readonly LabelledPart[] | undefined): boolean {
    if (parts === undefined || position === this.position) return false
    return parts.some(({ resource, id }) => this.#refreshed.hasSince(position, resource, id))
  }

  writtenSince(position: number, { tags, parts }: Labelled): boolean {
    if (position === this.position) return false
    return this.#hasTagSince(position, tags) || (parts !== undefined && this.#hasPartSince(position, parts))
  }

  #hasTagSince(position: number, tags: readonly string[] | undefined): boolean {
    return tags?.some((tag) => this.#tags.hasSince(position, NO_GROUP, tag)) ?? false
  }

  #hasPartSince(position: number, parts: readonly LabelledPart[]): boolean {
    if (this.#unindexed.length > 0)
      for (const write of this.#unindexed.splice(0)) this.#keys.add(write.resource, write.id, write.position)
    return parts.some(
      ({ resource, id, tagging }) =>
        this.#keys.hasSince(position, resource, id) ||
        this.#resources.hasSince(position, NO_GROUP, resource) ||
        this.#resources.hasSince(position, NO_GROUP, EVERY_RESOURCE) ||
        this.#hasTagSince(position, tagging?.tags),
    )
  }
}
