// Finds the records that an invalidation is about, before it deletes them.
import { ANY_TAG } from '../../encoding/tags.js'
import type { Entry } from '../../store/port.js'
import type { Keyspace } from '../keyspace.js'
import { type Address, type FoundRecord, isInUse, keyAt, outlinesOf } from '../records.js'

const entriesOf = ({ outline }: FoundRecord): Entry[] => outline.versions.flatMap(({ entry }) => entry ?? [])

/** Whether the value has one of the tags. A missing value that any tag invalidates says nothing about them. */
export const hasTag = (record: FoundRecord, tags: ReadonlySet<string>): boolean =>
  entriesOf(record).some(({ tagging }) => tagging?.tags.some((tag) => tag !== ANY_TAG && tags.has(tag)))

/** Whether it was built from other cached values. */
export const isWhole = (record: FoundRecord): boolean =>
  entriesOf(record).some(({ parts }) => parts?.some(({ valueless }) => !valueless))

/** Gathers the values that records were built from. The parts of tracked SQL are left out: they are widely shared, and hold no value. */
export class Parts {
  readonly #stem: string
  readonly #seen = new Set<string>()
  #unread: Address[] = []
  #valueless = 0

  constructor(stem: string) {
    this.#stem = stem
  }

  addThoseOf(record: FoundRecord): void {
    for (const entry of entriesOf(record))
      for (const { resource, id, valueless } of entry.parts ?? []) {
        const key = keyAt(this.#stem, { resource, id })
        if (this.#seen.has(key)) continue
        this.#seen.add(key)
        if (valueless) this.#valueless++
        else this.#unread.push({ resource, id })
      }
  }

  /** A part that has been loaded again may have other parts by now, and the next whole would be built from those. */
  async read(keyspace: Keyspace): Promise<{ found: Address[]; absent: Address[]; valueless: number }> {
    const parts = { found: [] as Address[], absent: [] as Address[] }
    while (this.#unread.length > 0) {
      const addresses = this.#unread
      this.#unread = []
      const outlines = await outlinesOf(
        keyspace,
        addresses.map((address) => keyAt(this.#stem, address)),
      )
      for (const [index, address] of addresses.entries()) {
        const outline = outlines[index]
        if (!isInUse(outline)) parts.absent.push(address)
        else {
          parts.found.push(address)
          this.addThoseOf({ ...address, outline })
        }
      }
    }
    return { ...parts, valueless: this.#valueless }
  }
}
