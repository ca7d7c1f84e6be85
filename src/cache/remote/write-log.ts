const LOGGED = 10_000

/** The position of the last write of each of the latest labels. */
class Recent {
  #recent = new Map<string, number>()
  #older = new Map<string, number>()
  /** Anything may have been written up to here. */
  #forgotten = 0
  #rotatedAt = 0

  add(label: string, position: number): void {
    if (this.#recent.size >= LOGGED) {
      this.#forgotten = this.#rotatedAt
      this.#rotatedAt = position - 1
      this.#older = this.#recent
      this.#recent = new Map()
    }
    this.#recent.set(label, position)
  }

  positionOf(label: string): number {
    return this.#recent.get(label) ?? this.#older.get(label) ?? this.#forgotten
  }
}

/**
 * The tags and keys that this process knows to have been written lately. A value's tags and parts are not known until
 * it arrives, so a request notes `position` and asks afterwards what it missed.
 */
export class WriteLog {
  position = 0
  /** They are apart, so that a flood of writes of keys casts no doubt on values that only have tags. */
  readonly #tags = new Recent()
  readonly #keys = new Recent()

  add(label: string): void {
    this.#logOf(label).add(label, ++this.position)
  }

  writtenSince(position: number, labels: readonly string[] | undefined): boolean {
    if (labels === undefined || position === this.position) return false
    return labels.some((label) => this.#logOf(label).positionOf(label) > position)
  }

  #logOf(label: string): Recent {
    return label.charCodeAt(0) === 0 ? this.#keys : this.#tags
  }
}
