const LOGGED_TAGS = 10_000

/**
 * The tags that this process knows to have been invalidated lately. A value's tags are not known until it arrives,
 * so a request notes `position` and asks afterwards what it missed.
 */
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
