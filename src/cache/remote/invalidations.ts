// Invalidations as data, so that they can be kept and sent later.
import * as E from 'fp-ts/lib/Either.js'
import type { CacheError } from '../../machine/errors.js'
import type { NamedWrite } from '../../store/notice-of.js'
import { EVERY_RESOURCE, type RecordScope, type Session } from '../../store/port.js'

export interface Invalidation extends NamedWrite {
  /** A repeat spares what the store has taken since this time of its clock. It is `Infinity` for any other write. */
  readonly before: number
}

export const isRepeat = ({ before }: Invalidation): boolean => before < Infinity

/** Holds one invalidation for each kind and name. */
export class InvalidationSet<I extends Invalidation> {
  size = 0
  readonly #byKind: Record<Invalidation['kind'], Map<string, Map<string, I>>> = {
    ended: new Map(),
    marked: new Map(),
    all: new Map(),
    tags: new Map(),
  }

  /** By their names. */
  of(kind: Invalidation['kind'], resource: string): ReadonlyMap<string, I> | undefined {
    return this.#byKind[kind].get(resource)
  }

  has(item: I): boolean {
    return this.of(item.kind, item.resource)?.get(item.name) === item
  }

  /** Those that would change the key's record. */
  ofKey(resource: string, id: string): I[] {
    return [
      this.of('ended', resource)?.get(id),
      this.of('marked', resource)?.get(id),
      this.of('all', resource)?.get(''),
      this.of('all', EVERY_RESOURCE)?.get(''),
    ].filter((item) => item !== undefined)
  }

  ofTags(tags: readonly string[]): I[] {
    const byTag = this.of('tags', EVERY_RESOURCE)
    return byTag ? tags.flatMap((tag) => byTag.get(tag) ?? []) : []
  }

  values(): I[] {
    const items: I[] = []
    for (const byResource of Object.values(this.#byKind))
      for (const byName of byResource.values()) byName.forEach((item) => items.push(item))
    return items
  }

  /** It replaces an earlier one, and covers that too. */
  add(item: I): void {
    const byResource = this.#byKind[item.kind]
    let byName = byResource.get(item.resource)
    if (!byName) byResource.set(item.resource, (byName = new Map()))
    const earlier = byName.get(item.name)
    if (!earlier) this.size++
    byName.set(
      item.name,
      earlier && earlier.before > item.before ? { ...item, before: earlier.before } : item,
    )
  }

  /** One that has replaced `item` stays. */
  delete(item: I): void {
    if (!this.has(item)) return
    const byResource = this.#byKind[item.kind]
    const byName = byResource.get(item.resource)
    byName?.delete(item.name)
    if (byName?.size === 0) byResource.delete(item.resource)
    this.size--
  }
}

/** The store's time at which an invalidation was applied, or why it was not. */
export type Outcome = number | CacheError

/** Sends them in as few tasks as the store allows, and reports the outcome of each as its task ends. */
export async function sendInvalidations<I extends Invalidation>(
  items: readonly I[],
  session: Session,
  scopeOf: (resource: string) => RecordScope,
  report: (item: I, outcome: Outcome) => void,
): Promise<void> {
  const groups = new Map<string, I[]>()
  for (const item of items) {
    const name = `${item.kind}:${item.resource}:${isRepeat(item)}`
    if (groups.get(name)?.push(item) === undefined) groups.set(name, [item])
  }
  await Promise.all(
    Array.from(groups.values(), async (group) => {
      const outcomes = await sendGroup(group, session, scopeOf)
      group.forEach((item, index) => report(item, outcomes[index] ?? (outcomes[0] as Outcome)))
    }),
  )
}

/** Gives an outcome for each, or one for all. */
async function sendGroup(
  group: readonly Invalidation[],
  session: Session,
  scopeOf: (resource: string) => RecordScope,
): Promise<readonly Outcome[]> {
  const first = group[0] as Invalidation
  const names = group.map(({ name }) => name)
  const before = isRepeat(first) ? group.map((item) => item.before) : undefined
  if (first.kind === 'tags') return [E.toUnion(await session.invalidateTags(names, before)())]
  const scope = scopeOf(first.resource)
  if (first.kind === 'all') return [E.toUnion(await session.invalidateAll(scope, before?.[0])())]
  return [E.toUnion(await session.invalidate(scope, first.kind, names, before)())].flat()
}
