/** Which of a resource's copies carry each label. A label of one copy, the usual kind, needs no Set. */
export class LabelIndex {
  readonly #ids = new Map<string, string | Set<string>>()

  get isEmpty(): boolean {
    return this.#ids.size === 0
  }

  add(id: string, labels: readonly string[] | undefined): void {
    if (!labels) return
    for (const label of labels) {
      const ids = this.#ids.get(label)
      if (typeof ids === 'object') ids.add(id)
      else this.#ids.set(label, ids === undefined || ids === id ? id : new Set([ids, id]))
    }
  }

  remove(id: string, labels: readonly string[] | undefined): void {
    if (!labels) return
    for (const label of labels) {
      const ids = this.#ids.get(label)
      if (typeof ids === 'object' ? ids.delete(id) && ids.size === 0 : ids === id) this.#ids.delete(label)
    }
  }

  idsOf(label: string): string[] {
    const ids = this.#ids.get(label) ?? []
    return typeof ids === 'string' ? [ids] : [...ids]
  }
}
