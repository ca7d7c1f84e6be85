/** A map whose keys are two strings. Joining them would cost more than the look-up. */
export class PairMap<A> {
  size = 0
  readonly #groups = new Map<string, Map<string, A>>()

  get(group: string, name: string): A | undefined {
    return this.#groups.get(group)?.get(name)
  }

  set(group: string, name: string, item: A): void {
    let items = this.#groups.get(group)
    if (!items) this.#groups.set(group, (items = new Map()))
    const before = items.size
    this.size += items.set(name, item).size - before
  }
}
