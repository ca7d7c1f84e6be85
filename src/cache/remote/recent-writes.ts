import { keyLabel } from '../../machine/parts.js'
import type { Part } from '../../machine/protocol.js'

const LOGGED = 10_000

/** The position of the last write of each of the latest labels. */
class Recent {
  /** Anything may have been written up to here. */
  forgotten = 0
  #recent = new Map<string, number>()
  #older = new Map<string, number>()
  #rotatedAt = 0

  add(label: string, position: number): void {
    if (this.#recent.size >= LOGGED) {
      this.forgotten = Math.max(this.forgotten, this.#rotatedAt)
      this.#rotatedAt = position - 1
      this.#older = this.#recent
      this.#recent = new Map()
    }
    this.#recent.set(label, position)
  }

  positionOf(label: string): number {
    return Math.max(this.forgotten, this.#recent.get(label) ?? this.#older.get(label) ?? 0)
  }
}

/**
 * The tags and keys that this process knows to have been written lately. A value's tags and parts are not known until
 * it arrives, so a request notes `position` and asks afterwards what it missed.
 */
export class RecentWrites {
  position = 0
  /** They are apart, so that a flood of writes of keys casts no doubt on values that only have tags. */
  readonly #tags = new Recent()
  readonly #keys = new Recent()
  /** Keys that were loaded with a different value. That is no write, and overtakes no load. */
  readonly #refreshed = new Recent()
  /** Only wholes ask about keys, so the writes of keys wait here until one does. */
  readonly #unindexed: { readonly resource: string; readonly id: string; readonly position: number }[] = []

  add(label: string): void {
    this.#logOf(label).add(label, ++this.position)
  }

  addKey(resource: string, id: string): void {
    if (this.#unindexed.push({ resource, id, position: ++this.position }) < 2 * LOGGED) return
    this.#keys.forgotten = this.#unindexed.splice(0, LOGGED).at(-1)?.position as number
  }

  addRefreshed(resource: string, id: string): void {
    this.#refreshed.add(keyLabel(resource, id), ++this.position)
  }

  refreshedSince(position: number, parts: readonly Part[] | undefined): boolean {
    if (parts === undefined || position === this.position) return false
    return parts.some(({ resource, id }) => this.#refreshed.positionOf(keyLabel(resource, id)) > position)
  }

  writtenSince(position: number, labels: readonly string[] | undefined): boolean {
    if (labels === undefined || position === this.position) return false
    return labels.some((label) => this.#logOf(label).positionOf(label) > position)
  }

  #logOf(label: string): Recent {
    if (label.charCodeAt(0) !== 0) return this.#tags
    if (this.#unindexed.length > 0)
      for (const { resource, id, position } of this.#unindexed.splice(0))
        this.#keys.add(keyLabel(resource, id), position)
    return this.#keys
  }
}
