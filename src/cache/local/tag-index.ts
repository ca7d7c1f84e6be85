/** Which of a resource's copies carry each tag. A tag of one copy, the usual kind, needs no Set. */
export class TagIndex {
  readonly #ids = new Map<string, string | Set<string>>()

  get isEmpty(): boolean {
    return this.#ids.size === 0
  }

  add(id: string, tags: readonly string[] | undefined): void {
    if (!tags) return
    for (const tag of tags) {
      const ids = this.#ids.get(tag)
      if (typeof ids === 'object') ids.add(id)
      else this.#ids.set(tag, ids === undefined || ids === id ? id : new Set([ids, id]))
    }
  }

  remove(id: string, tags: readonly string[] | undefined): void {
    if (!tags) return
    for (const tag of tags) {
      const ids = this.#ids.get(tag)
      if (typeof ids === 'object' ? ids.delete(id) && ids.size === 0 : ids === id) this.#ids.delete(tag)
    }
  }

  idsOf(tag: string): string[] {
    const ids = this.#ids.get(tag) ?? []
    return typeof ids === 'string' ? [ids] : [...ids]
  }
}
