import { type Labelled, namedBy } from '../../machine/parts.js'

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

  /** The items of every key. */
  all(): A[] {
    return [...this.#sets.keys()].flatMap((key) => this.get(key))
  }
}

/** Which of a cache's indexes have each tag, or parts from each resource, so that a write need not ask all of them. */
export class LabelDirectory {
  readonly byTag = new SetMap<LabelIndex>()
  readonly byResource = new SetMap<LabelIndex>()

  get isEmpty(): boolean {
    return this.byTag.isEmpty && this.byResource.isEmpty
  }

  hasWholesOf(resource: string, id: string): boolean {
    return (
      !this.byResource.isEmpty && this.byResource.get(resource).some((index) => index.hasPart(resource, id))
    )
  }

  /** The names of the resources that may have one of the labels. */
  resourcesOf(labels: readonly string[]): Set<string> {
    const written = new Set(labels.flatMap((label) => namedBy(label)?.resource ?? []))
    const indexes = [
      ...labels.flatMap((label) => this.byTag.get(label)),
      ...[...written].flatMap((resource) => this.byResource.get(resource)),
    ]
    return new Set(indexes.map(({ resource }) => resource))
  }
}

/** Which of a resource's keys carry each label. */
export class LabelIndex {
  readonly resource: string
  readonly #directory: LabelDirectory
  readonly #byTag = new SetMap<string>()
  /** By the part's resource, and then by its id. */
  readonly #byPart = new Map<string, SetMap<string>>()

  constructor(resource: string, directory: LabelDirectory) {
    this.resource = resource
    this.#directory = directory
  }

  get isEmpty(): boolean {
    return this.#byTag.isEmpty && this.#byPart.size === 0
  }

  hasPart(resource: string, id: string): boolean {
    return this.#byPart.get(resource)?.has(id) ?? false
  }

  add(id: string, labelled: Labelled | undefined): void {
    if (labelled?.tags) this.#addTags(id, labelled.tags)
    if (!labelled?.parts) return
    for (const part of labelled.parts) {
      const wholes = this.#byPart.get(part.resource) ?? this.#addResource(part.resource)
      wholes.add(part.id, id)
      if (part.tagging) this.#addTags(id, part.tagging.tags)
    }
  }

  remove(id: string, labelled: Labelled | undefined): void {
    if (labelled?.tags) this.#removeTags(id, labelled.tags)
    if (!labelled?.parts) return
    for (const part of labelled.parts) {
      const wholes = this.#byPart.get(part.resource)
      if (wholes?.remove(part.id, id) && wholes.isEmpty) this.#removeResource(part.resource)
      if (part.tagging) this.#removeTags(id, part.tagging.tags)
    }
  }

  /** Most steps of a key change neither list, and a whole can have thousands of parts. */
  replace(id: string, before: Labelled | undefined, after: Labelled | undefined): void {
    if (before?.tags === after?.tags && before?.parts === after?.parts) return
    this.remove(id, before)
    this.add(id, after)
  }

  /** An id may come more than once. A tag can be any text, even one that looks like another kind of label. */
  idsOf(label: string): string[] {
    const named = namedBy(label)
    const wholes = named && this.#byPart.get(named.resource)
    const ofParts = named?.id === undefined ? wholes?.all() : wholes?.get(named.id)
    return this.#byTag.get(label).concat(ofParts ?? [])
  }

  #addTags(id: string, tags: readonly string[]): void {
    for (const tag of tags) if (this.#byTag.add(tag, id)) this.#directory.byTag.add(tag, this)
  }

  #removeTags(id: string, tags: readonly string[]): void {
    for (const tag of tags) if (this.#byTag.remove(tag, id)) this.#directory.byTag.remove(tag, this)
  }

  #addResource(resource: string): SetMap<string> {
    const wholes = new SetMap<string>()
    this.#byPart.set(resource, wholes)
    this.#directory.byResource.add(resource, this)
    return wholes
  }

  #removeResource(resource: string): void {
    this.#byPart.delete(resource)
    this.#directory.byResource.remove(resource, this)
  }
}
