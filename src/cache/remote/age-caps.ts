// Caps on the age of what is served. They are set from outside the core: by the off switch, and by a feed that is behind.
import type { EncodedValue } from '../../machine/model.js'
import { keyLabel } from '../../machine/parts.js'
import type { Entry, Windows } from '../../machine/protocol.js'

/** The greatest age in ms at which a value of the resource may be served: `Infinity` without a cap, and 0 to disable it. */
export type CapOf = (resource: string) => number

type Aged = Pick<Entry, 'ageMs' | 'loadMs' | 'stamp' | 'parts'>

const MOST_DISABLED_WHOLES = 10_000

/** The windows, cut to end within `leftMs`. */
function within<A extends Windows>(windows: A, leftMs: number): A {
  if (leftMs === Infinity) return windows
  const freshMs = Math.min(windows.freshMs, leftMs)
  const staleMs = Math.min(windows.staleMs, leftMs - freshMs)
  return { ...windows, freshMs, staleMs, errorMs: Math.min(windows.errorMs, leftMs - freshMs - staleMs) }
}

export class AgeCaps {
  /** Is called as a request for entries is sent. If it gives a promise, the caps may change until that resolves. */
  confirm: () => Promise<void> | undefined = () => undefined
  readonly #sources = new Map<object, CapOf>()
  readonly #endCopies: (resource: string) => void
  /** The keys whose last load read a disabled part, by label, and the resource of that part. */
  readonly #disabledWholes = new Map<string, string>()

  constructor(endCopies: (resource: string) => void) {
    this.#endCopies = endCopies
  }

  /** Replaces the caps of one source. The copies of the `changed` resources and their wholes were made under the old ones. */
  set(source: object, capOf: CapOf | undefined, changed: Iterable<string>): void {
    if (capOf) this.#sources.set(source, capOf)
    else this.#sources.delete(source)
    if (this.#sources.size === 0) this.#disabledWholes.clear()
    for (const resource of changed) this.#endCopies(resource)
  }

  /** With `id`, a key also counts as disabled if its last load read a disabled part. */
  isDisabled(resource: string, id?: string): boolean {
    if (this.#sources.size === 0) return false
    if (this.#capOf(resource) === 0) return true
    const part = id === undefined ? undefined : this.#disabledWholes.get(keyLabel(resource, id))
    return part !== undefined && this.#capOf(part) === 0
  }

  /** A stored entry within the caps, or nothing if it is too old. */
  stored(resource: string, entry: Entry): Entry | undefined {
    if (this.#sources.size === 0) return entry
    const leftMs = this.#leftMs(resource, entry)
    return leftMs > 0 ? within(entry, leftMs) : undefined
  }

  /** A new value within the caps. `stamp` is its lease's, or 0. */
  made(resource: string, id: string, encoded: EncodedValue, stamp: number): EncodedValue {
    if (this.#sources.size === 0) return encoded
    const { loadMs, parts } = encoded
    this.#noteWhole(keyLabel(resource, id), parts?.find((part) => this.#capOf(part.resource) === 0)?.resource)
    const leftMs = this.#leftMs(resource, { ageMs: 0, loadMs, stamp, parts })
    return leftMs > 0 ? within(encoded, leftMs) : { ...within(encoded, 0), cacheable: false, disabled: true }
  }

  #capOf(resource: string): number {
    let capMs = Infinity
    for (const capOf of this.#sources.values()) capMs = Math.min(capMs, capOf(resource))
    return capMs
  }

  /** A whole may be served for no longer than any of its parts, whose ages follow from their stamps. */
  #leftMs(resource: string, { ageMs, loadMs, stamp, parts = [] }: Aged): number {
    let leftMs = this.#capOf(resource) - Math.max(0, ageMs)
    for (const part of parts) {
      const hasAge = stamp > 0 && part.stamp > 0 && !part.valueless
      const olderByMs = hasAge ? Math.ceil(loadMs + (stamp - part.stamp) / 1000) : 0
      leftMs = Math.min(leftMs, this.#capOf(part.resource) - Math.max(0, ageMs, ageMs + olderByMs))
    }
    return leftMs
  }

  #noteWhole(label: string, disabledPart: string | undefined): void {
    if (disabledPart === undefined) return void this.#disabledWholes.delete(label)
    if (this.#disabledWholes.size >= MOST_DISABLED_WHOLES) this.#disabledWholes.clear()
    this.#disabledWholes.set(label, disabledPart)
  }
}
