// From a hash of format 1 to the text of a format 2 record, whose layout is in `redis/records/format.ts`.
import { randomBytes } from 'node:crypto'
import { registryOf } from '../../encoding/registry.js'
import { serialize } from '../../encoding/serialize.js'
import { present } from '../../encoding/tokens.js'
import { FORMAT, generationOf, recordTail, valueItemOf } from '../../redis/records/format.js'
import { type Hash, type OldValue, readRecord, readValue } from './format-1.js'

export type Conversion =
  /** `parts` are joined by the byte 0xFF. There are none if nothing is left to keep. */
  | { readonly _tag: 'Converted'; readonly parts: readonly string[] }
  /** A load or a `set` of 0.1.0 is running. It could not commit to a converted record, and its write would be lost. */
  | { readonly _tag: 'Leased' }
  | { readonly _tag: 'Unreadable' }

/** The start of a record whose generation begins at Redis's time `nowMs`. */
export const newRecordStart = (nowMs: number): string =>
  `F${FORMAT}${generationOf(nowMs * 1000, randomBytes(2).toString('hex'))}`

/** `start` is from `newRecordStart`, and `nowMs` is Redis's time. */
export function convert(hash: Hash, start: string, nowMs: number): Conversion {
  try {
    const { values, backoffs, leasedUntil } = readRecord(hash)
    if (leasedUntil > nowMs) return { _tag: 'Leased' }
    const kept = values
      .filter(({ freshUntil, staleMs, errorMs }) => freshUntil + staleMs + errorMs > nowMs)
      .map((value) => convertValue(value, nowMs))
    const items = [
      ...backoffs.map(({ version, until, failures }) => `{${version}:b${until},${failures},0`),
      ...kept.map(({ item }) => item),
    ]
    if (items.length === 0) return { _tag: 'Converted', parts: [] }
    const padding = kept.find((value) => value.padding !== '')?.padding ?? ''
    const [first = '', ...others] = kept.map(({ body }) => body).reverse()
    return { _tag: 'Converted', parts: [`${start}${items.join('')}${padding}}${first}`, ...others] }
  } catch {
    // The error is not passed on, because a parser's message quotes the value.
    return { _tag: 'Unreadable' }
  }
}

function convertValue(value: OldValue, nowMs: number) {
  const { version, stamp, freshUntil, loadMs, marked } = value
  const old = readValue(value.text)
  const text = serialize(old.data, registryOf())
  const stampMs = Math.floor(stamp / 1000)
  if (freshUntil < stampMs) throw new RangeError('Format 2 cannot end a window before its load began.')
  // Format 1 has no time of commit. Whatever the estimate, the windows end when they did.
  // One whose `freshFor` counts down to a deadline may expire early, but never late.
  const delayMs = Math.max(0, Math.min(stampMs + loadMs, freshUntil, nowMs) - stampMs)
  const tail = recordTail({
    ...value,
    text: old.present ? present(text) : text,
    freshMs: freshUntil - stampMs - delayMs,
    computedMs: 0,
  })
  const headEnd = tail.indexOf('}')
  const fields = tail.slice(0, headEnd).trimEnd()
  return {
    item: `${valueItemOf(version)}${marked ? '!' : ''}${stamp.toString(16)},${delayMs.toString(16)},${fields}`,
    padding: tail.slice(fields.length, headEnd),
    body: tail.slice(headEnd + 1),
  }
}
