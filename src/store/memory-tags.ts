import type { Time } from './memory-time.js'
import { MAX_TRACKED_TAGS, type Tagging, type TagReport } from './port.js'

/** The memory store's tag table: when each tag was last invalidated. A checkpoint is the latest of those times. */
export class MemoryTags {
  readonly #time: Time
  readonly #ended = new Map<string, number>()
  #latest: number
  /** Checkpoints from before this are invalid, because the table has forgotten what came after them. */
  #floor: number

  constructor(time: Time) {
    this.#time = time
    this.#latest = this.#floor = time.stamp()
  }

  check(entries: readonly Tagging[]): TagReport {
    const valid = entries.map(({ checkpoint, tags }) => {
      const since = Number(checkpoint)
      return since >= this.#floor && tags.every((tag) => (this.#ended.get(tag) ?? 0) <= since)
    })
    const sinceMs = entries.map(({ tags }) => {
      const endedAt = tags.reduce((latest, tag) => Math.max(latest, this.#ended.get(tag) ?? 0), 0)
      return endedAt === 0 ? Infinity : this.#time.now - Math.floor(endedAt / 1000)
    })
    return { checkpoint: String(this.#latest), valid, sinceMs }
  }

  /** Whether the tag has not been invalidated since the time `before`. */
  isOlder(tag: string, before: number): boolean {
    return (this.#ended.get(tag) ?? this.#floor) < before
  }

  invalidate(tag: string): void {
    this.#ended.delete(tag)
    this.#ended.set(tag, (this.#latest = this.#time.stamp()))
    if (this.#ended.size <= MAX_TRACKED_TAGS) return
    // Finding a Map's first entry is slow after many deletions, so the oldest tags go a hundredth at a time.
    for (const [oldest, endedAt] of this.#ended) {
      if (this.#ended.size <= MAX_TRACKED_TAGS * 0.99) break
      this.#ended.delete(oldest)
      this.#floor = endedAt
    }
  }
}
