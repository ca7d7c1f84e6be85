// What a load has read from the cache, and what that means for its value.
import { CacheError, inResource } from '../../machine/errors.js'
import type { Copy, EncodedValue } from '../../machine/model.js'
import { bytesOfParts, partName } from '../../machine/parts.js'
import type { Part, Tagging } from '../../machine/protocol.js'
import { RELOAD_EVERY_MS } from '../../machine/watching.js'
import { lendNothingIf, lendsNothing } from './borrowed-reads.js'

const MOST_PARTS = 100_000
/** A whole with a superseded part may hold a value that is out of date, so it is fresh for no longer than this. */
const SUPERSEDED_FRESH_MS = 1000

/** A part that was read in this process. Its private fields go to no store. */
class ReadPart implements Part {
  readonly resource: string
  readonly version: string
  readonly id: string
  readonly stamp: number
  readonly createdAt: number | undefined
  readonly tagging: Tagging | undefined
  readonly #freshUntil: number
  readonly #marked: boolean

  constructor(resource: string, version: string, id: string, copy: Copy | undefined) {
    const { tags, checkpoint = '', marked = false } = copy?.meta ?? {}
    this.resource = resource
    this.version = version
    this.id = id
    this.stamp = copy?.stamp ?? 0
    this.createdAt = copy?.createdAt
    this.tagging = tags && { checkpoint, tags }
    this.#freshUntil = copy?.freshUntil ?? Infinity
    this.#marked = marked
  }

  /** When it stopped or stops being fresh, if that is known. */
  static freshUntil(part: Part): number {
    return #freshUntil in part ? part.#freshUntil : Infinity
  }

  /** Whether it was known to be out of date when it was read. */
  static wasMarked(part: Part): boolean {
    return #marked in part && part.#marked
  }
}

export interface Lineage {
  readonly parts: readonly Part[]
  /** When the first of the parts that may have come from a lagging replica stops being fresh. */
  readonly provisionalUntil: number
  /** When the store last confirmed the part that it confirmed longest ago. */
  readonly confirmedAt: number
  /** Whether a write had overtaken one of the values, whose own parts are then not known. */
  readonly overtaken: boolean
  /** Whether the load has read two values of one key. */
  readonly mixed: boolean
  /** Whether the load may have seen what only its own caller may see, such as rows that are not committed. */
  readonly isPrivate: boolean
  /** The labels of the reads that failed. They are no parts, but the load may have failed for want of them. */
  readonly failedLabels: readonly string[]
}

export class PartsRead {
  isPrivate = false
  readonly #parts = new Map<string, Part>()
  #provisionalUntil = Infinity
  #confirmedAt = Infinity
  #overtaken = false
  #mixed = false
  #failedLabels: Set<string> | undefined
  /** With the promises of each that this load has waited for. */
  #lenders: Map<PartsRead, Set<Promise<unknown>>> | undefined
  /** The lists of parts that have been added. The values of one `loadMany` share theirs. */
  readonly #inherited = new Set<readonly Part[]>()

  get isEmpty(): boolean {
    return this.#parts.size === 0 && !this.#failedLabels && !this.isPrivate
  }

  /** `copy` is absent if the value that was read is not in the store, and the whole then cannot be stored either. */
  add(resource: string, version: string, id: string, copy: Copy | undefined, confirmedAt: number): void {
    this.#confirmedAt = Math.min(this.#confirmedAt, confirmedAt)
    this.#overtaken ||= copy === undefined
    const { parts, provisional } = copy?.meta ?? {}
    this.#add(new ReadPart(resource, version, id, copy))
    if (copy && provisional) this.#provisionalUntil = Math.min(this.#provisionalUntil, copy.freshUntil)
    if (!parts || this.#inherited.has(parts)) return
    this.#inherited.add(parts)
    for (const part of parts) this.#add(part)
  }

  /** The whole is fresh until `freshUntil` at the latest, as are the wholes that are built from it. */
  addValueless(parts: readonly Part[], freshUntil: number): void {
    for (const part of parts) this.#add(part)
    this.#provisionalUntil = Math.min(this.#provisionalUntil, freshUntil)
  }

  addFailure(labels: readonly string[]): void {
    for (const label of labels) (this.#failedLabels ??= new Set()).add(label)
  }

  borrowFrom(lender: PartsRead, through: Promise<unknown>): void {
    this.#lenders ??= new Map()
    this.#lenders.set(lender, (this.#lenders.get(lender) ?? new Set()).add(through))
  }

  /** It takes no parts through the promises that gave it such values. */
  borrowNothingWith(holdsNoData: (value: unknown) => boolean): void {
    for (const promises of this.#lenders?.values() ?? [])
      for (const promise of promises) lendNothingIf(promise, holdsNoData)
  }

  /** What a lender has borrowed is left out. Loads that hand on a pool's connection would otherwise gather parts without end. */
  lineage(): Lineage {
    if (!this.#lenders) return this.#own()
    const all = new PartsRead()
    all.#merge(this.#own())
    for (const [lender, promises] of this.#lenders)
      if (![...promises].every(lendsNothing)) all.#merge(lender.#own())
    return all.#own()
  }

  /** Gives the lineage, and keeps only what others may borrow. */
  close(): Lineage {
    const lineage = this.lineage()
    this.#lenders = undefined
    this.#inherited.clear()
    return lineage
  }

  #merge({ parts, provisionalUntil, confirmedAt, overtaken, isPrivate, failedLabels }: Lineage): void {
    for (const part of parts) this.#add(part)
    this.#provisionalUntil = Math.min(this.#provisionalUntil, provisionalUntil)
    this.#confirmedAt = Math.min(this.#confirmedAt, confirmedAt)
    this.#overtaken ||= overtaken
    this.isPrivate ||= isPrivate
    this.addFailure(failedLabels)
  }

  #own(): Lineage {
    return {
      parts: [...this.#parts.values()],
      provisionalUntil: this.#provisionalUntil,
      confirmedAt: this.#confirmedAt,
      overtaken: this.#overtaken,
      mixed: this.#mixed,
      isPrivate: this.isPrivate,
      failedLabels: [...(this.#failedLabels ?? [])],
    }
  }

  /** Two values of one key are two parts. */
  #add(part: Part): void {
    const label = partName(part)
    const known = this.#parts.get(label)
    if (known?.stamp === part.stamp || this.#parts.size > MOST_PARTS) return
    if (known) this.#mixed = true
    this.#parts.set(known ? `${part.stamp}\0${label}` : label, part)
  }
}

/**
 * A load can outlast a part that it reads twice. If the second value made the whole stale, the next load would fare no
 * better, and no whole would ever be kept. So of a part whose last value will be stale before another load could
 * end, it follows that value alone.
 */
function superseding(parts: readonly Part[], now: number, loadMs: number): readonly Part[] {
  const isBrief = (part: Part): boolean => ReadPart.freshUntil(part) <= now + RELOAD_EVERY_MS + loadMs
  const latest = new Map<string, number>()
  for (const part of parts.filter(isBrief))
    latest.set(partName(part), Math.max(part.stamp, latest.get(partName(part)) ?? 0))
  return parts.map((part) =>
    part.stamp < (latest.get(partName(part)) ?? 0) ? { ...part, superseded: true } : part,
  )
}

/** The loaded value of the key `id`, as a whole. */
export function withLineage(
  encoded: EncodedValue,
  { parts: all, provisionalUntil, confirmedAt, mixed }: Lineage,
  resource: string,
  id: string,
  now: number,
): EncodedValue | CacheError {
  if (all.length > MOST_PARTS) {
    const problem = `The loader read more than the limit of ${MOST_PARTS} cached values. Read them with \`tracked: false\`.`
    return inResource(resource, new CacheError('InvalidValue', problem))
  }
  // A loader may read its key's old value, which the new one replaces and does not follow.
  const isOwn = (part: Part): boolean => part.id === id && part.resource === resource
  const others = all.some(isOwn) ? all.filter((part) => !isOwn(part)) : all
  const parts = mixed ? superseding(others, now, encoded.loadMs) : others
  if (parts.length === 0) return encoded
  const mostFreshMs = parts.some(({ superseded }) => superseded) ? SUPERSEDED_FRESH_MS : Infinity
  return {
    ...encoded,
    parts,
    partsConfirmedAt: confirmedAt,
    hasMarkedPart: others.some((part) => ReadPart.wasMarked(part)),
    bytes: encoded.bytes + bytesOfParts(parts),
    freshMs: Math.min(encoded.freshMs, mostFreshMs, Math.max(0, Math.floor(provisionalUntil - now))),
    provisional: provisionalUntil < Infinity || undefined,
  }
}
