import { broadLabel, isKeyLabel, keyLabel, resourceLabel } from '../../machine/parts.js'

/** Sets by key. A set of one, the usual kind, needs no `Set`. */
class SetMap<A> {
  readonly #sets = new Map<string, A | Set<A>>()

  get isEmpty(): boolean {
    return this.#sets.size === 0
  }

  has(key: string): boolean {
    return this.#sets.has(key)
  }

  /** True if the key is new. */
  add(key: string, item: A): boolean {
    const items = this.#sets.get(key)
    if (items instanceof Set) items.add(item)
    else this.#sets.set(key, items === undefined || items === item ? item : new Set([items, item]))
    return items === undefined
  }

  /** True if that was the key's last item. */
  remove(key: string, item: A): boolean {
    const items = this.#sets.get(key)
    const wasLast = items instanceof Set ? items.delete(item) && items.size === 0 : items === item
    return wasLast && this.#sets.delete(key)
  }

  get(key: string): A[] {
    const items = this.#sets.get(key)
    return items === undefined ? [] : items instanceof Set ? [...items] : [items]
  }
}

/** Which of a cache's indexes have each tag, or parts from each resource, so that a write need not ask all of them. */
export class LabelDirectory extends SetMap<LabelIndex> {
  hasWholesOf(resource: string, id: string): boolean {
    return (
      !this.isEmpty && this.get(resourceLabel(resource)).some((index) => index.has(keyLabel(resource, id)))
    )
  }

  /** The names of the resources that may have one of the labels. */
  resourcesOf(labels: readonly string[]): Set<string> {
    const indexes = [...new Set(labels.map(broadLabel))].flatMap((label) => this.get(label))
    return new Set(indexes.map(({ resource }) => resource))
  }
}

/** Which of a resource's keys carry each label. */
export class LabelIndex {
  readonly resource: string
  readonly #directory: LabelDirectory
  readonly #ids = new SetMap<string>()

  constructor(resource: string, directory: LabelDirectory) {
    this.resource = resource
    this.#directory = directory
  }

  get isEmpty(): boolean {
    return this.#ids.isEmpty
  }

  has(label: string): boolean {
    return this.#ids.has(label)
  }

  add(id: string, labels: readonly string[] | undefined): void {
    if (!labels) return
    for (const label of labels)
      if (this.#ids.add(label, id) && !isKeyLabel(label)) this.#directory.add(label, this)
  }

  remove(id: string, labels: readonly string[] | undefined): void {
    if (!labels) return
    for (const label of labels)
      if (this.#ids.remove(label, id) && !isKeyLabel(label)) this.#directory.remove(label, this)
  }

  idsOf(label: string): string[] {
    return this.#ids.get(label)
  }
}
