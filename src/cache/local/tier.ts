// The local tier. A copy at rest is a row in a few arrays, which is smaller than an object and its boxed numbers.
import type { Copy, CopyMeta } from '../../machine/model.js'
import { withRoom } from '../../collections/column.js'
import { type Bounds, type Segment, Sieve } from '../../collections/sieve.js'
import type { Handle } from './handle.js'

/** The columns of a row, in an array of doubles and one of integers. */
const [FRESH_UNTIL, CHECKED_AT, READS, STAMP, COMMITTED_AT, CREATED_AT, DOUBLES] = [0, 1, 2, 3, 4, 5, 6]
const [ERA, LOAD_MS, INTEGERS] = [0, 1, 2]

/** All the rows. It reads as the copy at `row`, so that a hit makes no object. */
class Rows implements Copy {
  row = 0
  doubles = new Float64Array()
  integers = new Int32Array()
  readonly metas: (CopyMeta | undefined)[] = []
  readonly #sieve: Sieve<Handle, unknown>

  constructor(sieve: Sieve<Handle, unknown>) {
    this.#sieve = sieve
  }

  get value(): unknown {
    return this.#sieve.itemAt(this.row)
  }
  get bytes(): number {
    return this.#sieve.bytesAt(this.row)
  }
  get stamp(): number {
    return this.doubles[this.row * DOUBLES + STAMP] as number
  }
  get committedAt(): number {
    return this.doubles[this.row * DOUBLES + COMMITTED_AT] as number
  }
  get createdAt(): number {
    return this.doubles[this.row * DOUBLES + CREATED_AT] as number
  }
  get freshUntil(): number {
    return this.doubles[this.row * DOUBLES + FRESH_UNTIL] as number
  }
  get checkedAt(): number {
    return this.doubles[this.row * DOUBLES + CHECKED_AT] as number
  }
  get era(): number {
    return this.integers[this.row * INTEGERS + ERA] as number
  }
  get loadMs(): number {
    return this.integers[this.row * INTEGERS + LOAD_MS] as number
  }
  get meta(): CopyMeta {
    return this.metas[this.row] as CopyMeta
  }

  write(row: number, copy: Copy): void {
    const doubles = (this.doubles = withRoom(this.doubles, (row + 1) * DOUBLES))
    const integers = (this.integers = withRoom(this.integers, (row + 1) * INTEGERS))
    doubles[row * DOUBLES + STAMP] = copy.stamp
    doubles[row * DOUBLES + COMMITTED_AT] = copy.committedAt
    doubles[row * DOUBLES + CREATED_AT] = copy.createdAt
    doubles[row * DOUBLES + FRESH_UNTIL] = copy.freshUntil
    doubles[row * DOUBLES + CHECKED_AT] = copy.checkedAt
    integers[row * INTEGERS + ERA] = copy.era
    integers[row * INTEGERS + LOAD_MS] = copy.loadMs
    this.metas[row] = copy.meta
  }
}

/** The copies of all resources, under one bound. Each resource has a segment. */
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

  /** `onLeave` gets each copy that is deleted or evicted. */
  segment(onLeave: (handle: Handle, meta: CopyMeta, evicted: boolean) => void): Segment<Handle> {
    return this.#sieve.segment((handle, row, evicted) => {
      onLeave(handle, this.viewAt(row).meta, evicted)
      this.#rows.metas[row] = undefined
      this.#rows.doubles[row * DOUBLES + READS] = 0
    })
  }

  /** The copy at `row`, but only until the tier is next used. */
  viewAt(row: number): Copy {
    this.#rows.row = row
    return this.#rows
  }

  copyAt(row: number): Copy {
    const { value, bytes, stamp, committedAt, createdAt, freshUntil, checkedAt, era, loadMs, meta } =
      this.viewAt(row)
    return { value, bytes, stamp, committedAt, createdAt, freshUntil, checkedAt, era, loadMs, meta }
  }

  /** How often the key has been served since it entered the tier. */
  readsAt(row: number): number {
    return this.#rows.doubles[row * DOUBLES + READS] as number
  }

  countRead(row: number): void {
    this.#sieve.visit(row)
    this.#rows.doubles[row * DOUBLES + READS] = this.readsAt(row) + 1
  }

  /** False if the copy could never fit. */
  put(segment: Segment<Handle>, handle: Handle, copy: Copy): boolean {
    const row = this.#sieve.put(segment, handle, copy.value, copy.bytes)
    if (row !== undefined) this.#rows.write(row, copy)
    return row !== undefined
  }

  delete(segment: Segment<Handle>, handle: Handle): void {
    this.#sieve.delete(segment, handle)
  }
}
