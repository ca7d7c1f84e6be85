// The local tier. A copy at rest is a row in a few arrays, which is smaller than an object and its boxed numbers.
import type { Copy, Terms } from '../machine/model.js'
import { withRoom } from '../store/column.js'
import { type Bounds, type Shelf, Sieve } from '../store/sieve.js'
import type { Handle } from './handle.js'

/** The columns of a row, in an array of doubles and one of integers. */
const [FRESH_UNTIL, CHECKED_AT, READS, STAMP, DOUBLES] = [0, 1, 2, 3, 4]
const [ERA, LOAD_MS, INTEGERS] = [0, 1, 2]

/** All the rows. It reads as the copy at `place`, so that a hit makes no object. */
class Rows implements Copy {
  place = 0
  doubles = new Float64Array()
  integers = new Int32Array()
  readonly allTerms: (Terms | undefined)[] = []
  readonly #sieve: Sieve<Handle, unknown>

  constructor(sieve: Sieve<Handle, unknown>) {
    this.#sieve = sieve
  }

  get value(): unknown {
    return this.#sieve.itemAt(this.place)
  }
  get bytes(): number {
    return this.#sieve.bytesAt(this.place)
  }
  get stamp(): number {
    return this.doubles[this.place * DOUBLES + STAMP] as number
  }
  get freshUntil(): number {
    return this.doubles[this.place * DOUBLES + FRESH_UNTIL] as number
  }
  get checkedAt(): number {
    return this.doubles[this.place * DOUBLES + CHECKED_AT] as number
  }
  get era(): number {
    return this.integers[this.place * INTEGERS + ERA] as number
  }
  get loadMs(): number {
    return this.integers[this.place * INTEGERS + LOAD_MS] as number
  }
  get terms(): Terms {
    return this.allTerms[this.place] as Terms
  }

  write(place: number, copy: Copy): void {
    const doubles = (this.doubles = withRoom(this.doubles, (place + 1) * DOUBLES))
    const integers = (this.integers = withRoom(this.integers, (place + 1) * INTEGERS))
    doubles[place * DOUBLES + STAMP] = copy.stamp
    doubles[place * DOUBLES + FRESH_UNTIL] = copy.freshUntil
    doubles[place * DOUBLES + CHECKED_AT] = copy.checkedAt
    integers[place * INTEGERS + ERA] = copy.era
    integers[place * INTEGERS + LOAD_MS] = copy.loadMs
    this.allTerms[place] = copy.terms
  }
}

/** The copies of all resources, under one bound. Each resource has a shelf. */
export class Tier {
  readonly #sieve: Sieve<Handle, unknown>
  readonly #rows: Rows

  constructor(bounds: Bounds) {
    this.#sieve = new Sieve(bounds)
    this.#rows = new Rows(this.#sieve)
  }

  get size(): { readonly entries: number; readonly bytes: number } {
    const { entries, bytes } = this.#sieve
    return { entries, bytes }
  }

  shelf(onEvict: (handle: Handle, terms: Terms) => void): Shelf<Handle> {
    return this.#sieve.shelf((handle, place, evicted) => {
      if (evicted) onEvict(handle, this.glimpse(place).terms)
      this.#rows.allTerms[place] = undefined
      this.#rows.doubles[place * DOUBLES + READS] = 0
    })
  }

  /** The copy at `place`, but only until the tier is next used. */
  glimpse(place: number): Copy {
    this.#rows.place = place
    return this.#rows
  }

  copyAt(place: number): Copy {
    const { value, bytes, stamp, freshUntil, checkedAt, era, loadMs, terms } = this.glimpse(place)
    return { value, bytes, stamp, freshUntil, checkedAt, era, loadMs, terms }
  }

  /** How often the key has been served since it entered the tier. */
  readsAt(place: number): number {
    return this.#rows.doubles[place * DOUBLES + READS] as number
  }

  countRead(place: number): void {
    this.#sieve.visit(place)
    this.#rows.doubles[place * DOUBLES + READS] = this.readsAt(place) + 1
  }

  put(shelf: Shelf<Handle>, handle: Handle, copy: Copy): void {
    const place = this.#sieve.put(shelf, handle, copy.value, copy.bytes)
    if (place !== undefined) this.#rows.write(place, copy)
  }

  delete(shelf: Shelf<Handle>, handle: Handle): void {
    this.#sieve.delete(shelf, handle)
  }
}
