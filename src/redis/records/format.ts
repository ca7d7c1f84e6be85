// How a record looks in Redis: one string, of a head and then a body for each value. The scripts write it, and this
// file reads it.
//
//   F2<generation>[,<created>[,<marked before>]]<item>…<spaces>}<body>[0xFF<body>]…
//
//   generation   13 hex digits of the microsecond at which it began, and 4 random letters or digits
//   created      there if a remembered write began the generation: the time of the record's first generation, in hex
//   marked before  the time of the `markStale` before the last one, in hex
//   value item   {<version>:v[!]<stamp>,<ms from the stamp to the commit>,<fresh>,<stale>,<error>,<load>[,<computed>[,<1 if provisional>]]
//   lease item   {<version>:l<token>,<stamp>,<until>[!]
//   backoff item {<version>:b<until>,<failures>,<stamp of the last lease>
//   refresh item {<version>:r<stamp of the last value that differed from the one before it>
//   body         <the JSON of [checkpoint, tags, parts], or nothing>\n<the value's text>
//                or only the SHA-1 of the text, once another version has committed after the value's windows
//   part         [resource, version, id, stamp, checkpoint, tags, µs from its record's creation to the stamp,
//                1 if superseded, 1 if valueless, reason], or fewer
//
// A value's numbers are hex, where nothing means 0 and `z` for ever; a stamp of nothing is the generation's time, and `!`
// means that it is marked stale. Other numbers are decimal, and `!` after a lease means that its commit must be
// published. Times are of Redis's clock. The bodies are in the reverse order of their items, and 0xFF is never in UTF-8.
// Readers pass over further fields, items and elements that they do not know, and the scripts keep further fields
// after the generation. A value without tags has `null` for the first two elements, and one without parts has no third.
import { randomInt } from 'node:crypto'
import type { Content, Entry, History } from '../../store/port.js'
import { parseSources, sourcesText } from './sources.js'
import { textOf } from './text.js'

export const FORMAT = 2

const GENERATION_AT = 2
export const GENERATION_LENGTH = 17
const TIME_DIGITS = 13
const BODY_SEPARATOR = 0xff
/** A large value's head has room for a lease and a backoff, so that a script need not copy the value to add them. */
const PADDED_FROM = 4096
const PADDING = ' '.repeat(128)

const NONCES = 36 ** 4
let nonces = randomInt(NONCES)

/** The random part of a generation. A clock alone repeats on a server that counts whole milliseconds. */
export const nextNonce = (): string => (nonces++ % NONCES).toString(36).padStart(4, '0')

/** No resource has an empty name, so this is no record's key. */
export const tagTableKey = (prefix: string): string => `${prefix}::tags`

/** A reply to `TIME`, in the microseconds that stamps are in. */
export const microsOf = ([seconds, micros]: readonly unknown[]): number =>
  Number(seconds) * 1e6 + Number(micros)

/** The same, in the milliseconds that a record's other times are in. */
export const millisOf = (time: readonly unknown[]): number => Math.floor(microsOf(time) / 1000)

export const generationOf = (micros: number, nonce: string): string =>
  micros.toString(16).padStart(TIME_DIGITS, '0') + nonce

/** What a version's value item begins with. */
export const valueItemOf = (version: string): string => `{${version}:v`

const hex = (ms: number): string => (ms === 0 ? '' : ms === Infinity ? 'z' : ms.toString(16))

/** A record from its value's fresh ms on. The script that commits it writes what comes before. */
export function recordTail({
  text,
  freshMs,
  staleMs,
  errorMs,
  loadMs,
  computedMs,
  tagging,
  parts,
  provisional,
}: Content): string {
  const computed = provisional ? `,${hex(computedMs)},1` : computedMs === 0 ? '' : `,${hex(computedMs)}`
  const padding = text.length < PADDED_FROM ? '' : PADDING
  const sources = tagging || parts ? sourcesText(tagging, parts) : ''
  return `${hex(freshMs)},${hex(staleMs)},${hex(errorMs)},${hex(loadMs)}${computed}${padding}}${sources}\n${text}`
}

const [COMMA, MARK, FOR_EVER] = [44, 33, 122]

const digitAt = (text: string, at: number): number => {
  const code = text.charCodeAt(at)
  return code >= 48 && code <= 57 ? code - 48 : code >= 97 && code <= 102 ? code - 87 : -1
}

/** Reads the hex numbers of an item, one after the other. */
class Fields {
  readonly #text: string
  #at: number

  constructor(text: string, at: number) {
    this.#text = text
    this.#at = at
  }

  skip(code: number): boolean {
    const found = this.#text.charCodeAt(this.#at) === code
    if (found) this.#at++
    return found
  }

  next(): number {
    let number = this.skip(FOR_EVER) ? Infinity : 0
    for (let digit; (digit = digitAt(this.#text, this.#at)) >= 0; this.#at++) number = number * 16 + digit
    this.skip(COMMA)
    return number
  }
}

function timeOfGeneration(text: string, at: number): number {
  let micros = 0
  for (let index = 0; index < TIME_DIGITS; index++) micros = micros * 16 + digitAt(text, at + index)
  return micros
}

/** When the record whose generation is at `at` was created. */
export function creationOf(text: string, at: number): number {
  const end = at + GENERATION_LENGTH
  return (text.charCodeAt(end) === COMMA && new Fields(text, end + 1).next()) || timeOfGeneration(text, at)
}

/** `head` has a generation at `generationAt`, and a value's fields at `fieldsAt`. `now` is Redis's time. */
function entryOf(head: string, generationAt: number, fieldsAt: number, body: string, now: number): Entry {
  const fields = new Fields(head, fieldsAt)
  const marked = fields.skip(MARK)
  const stamp = fields.next() || timeOfGeneration(head, generationAt)
  const ageMs = now - Math.floor(stamp / 1000) - fields.next()
  const freshMs = fields.next() - ageMs
  const staleMs = fields.next()
  const errorMs = fields.next()
  const loadMs = fields.next()
  const computedMs = fields.next()
  const provisional = fields.next() === 1 || undefined
  const textAt = body.indexOf('\n') + 1
  const sources = textAt > 1 ? parseSources(body.slice(0, textAt - 1)) : undefined
  // A damaged body gives a text that does not decode, so that it is reported and replaced.
  const text = textAt === 0 || (textAt > 1 && !sources) ? '' : body.slice(textAt)
  return {
    text,
    stamp,
    createdAt: creationOf(head, generationAt),
    marked,
    ageMs,
    freshMs,
    staleMs,
    errorMs,
    loadMs,
    computedMs,
    tagging: sources?.tagging,
    parts: sources?.parts,
    provisional,
  }
}

/** What a record's head remembers of writes. Any other text counts as no record. */
export function historyInHead(head: string, version: string, now: number): History {
  if (!OWN_START.test(head))
    return { now, createdAt: Infinity, writtenAt: 0, markedBeforeAt: 0, refreshedAt: 0 }
  const beganAt = timeOfGeneration(head, GENERATION_AT)
  const fields = new Fields(head, GENERATION_AT + GENERATION_LENGTH)
  const createdAt = fields.skip(COMMA) ? fields.next() : 0
  const markedBeforeAt = createdAt && fields.next()
  const refreshedAt = head.includes(':r') ? Number.parseInt(head.split(`{${version}:r`)[1] ?? '') || 0 : 0
  return {
    now,
    createdAt: createdAt || beganAt,
    writtenAt: createdAt && beganAt,
    markedBeforeAt,
    refreshedAt,
  }
}

/** The entry in a script's report, which is a generation with its fields, a `{`, and a value's fields. */
export const entryInReport = (line: string, at: number, body: string, now: number): Entry =>
  entryOf(line, at, line.indexOf('{', at) + 1, body, now)

const START = /^F(\d)[\da-f]{13}[\da-z]{4}/
const OWN_START = /^F2[\da-f]{13}[\da-z]{4}/
const TWO_VALUES = /^[^}]*?:v[^}]*?:v/

/** A version's entry in a record, even if its windows have ended. `valueItem` is from `valueItemOf`. */
export function entryInRecord(record: Buffer, valueItem: string, now: number): Entry | undefined {
  const text = textOf(record)
  const bodyAt = text.indexOf('}') + 1
  const itemAt = text.indexOf(valueItem)
  if (itemAt < 0 || itemAt >= bodyAt || !OWN_START.test(text)) return undefined
  const fieldsAt = itemAt + valueItem.length
  const body = TWO_VALUES.test(text)
    ? bodyAmongOthers(record, text.slice(fieldsAt, bodyAt).split(':v').length - 1)
    : text.slice(bodyAt)
  return entryOf(text, GENERATION_AT, fieldsAt, body, now)
}

function bodyAmongOthers(record: Buffer, before: number): string {
  let from = record.indexOf('}') + 1
  for (; before > 0 && from > 0; before--) from = record.indexOf(BODY_SEPARATOR, from) + 1
  const to = record.indexOf(BODY_SEPARATOR, from)
  return from === 0 ? '' : textOf(record.subarray(from, to < 0 ? undefined : to))
}

export interface RecordVersion {
  readonly version: string
  /** It is there even when its windows have ended. */
  readonly entry: Entry | undefined
  /** The remaining times are negative once they have passed. */
  readonly lease: { readonly token: string; readonly stamp: number; readonly remainingMs: number } | undefined
  readonly backoff: { readonly failures: number; readonly remainingMs: number } | undefined
}

export interface ParsedRecord {
  readonly format: number
  readonly generation: string
  /** Empty for a format other than this one. */
  readonly versions: readonly RecordVersion[]
}

/** All of a record at Redis's time `now`, or nothing if the string is not a record. Throws if its head is cut off. */
export function parseRecord(record: Buffer, now: number): ParsedRecord | undefined {
  const format = Number(START.exec(record.toString('latin1', 0, GENERATION_AT + GENERATION_LENGTH))?.[1])
  if (Number.isNaN(format)) return undefined
  if (format === FORMAT && !record.includes('}')) throw new SyntaxError('The head of the record has no end.')
  const head = record.toString('utf8', 0, record.indexOf('}'))
  const items = format === FORMAT ? head.trimEnd().split('{').slice(1) : []
  const fieldsOf = (name: string) =>
    items
      .find((item) => item.startsWith(name))
      ?.slice(name.length)
      .split(',') ?? []
  const versions = [...new Set(items.map((item) => item.split(':')[0] as string))].sort().map((version) => {
    const [token, stamp, leaseUntil = ''] = fieldsOf(`${version}:l`)
    const [backoffUntil, failures] = fieldsOf(`${version}:b`)
    return {
      version,
      entry: entryInRecord(record, valueItemOf(version), now),
      lease:
        token === undefined
          ? undefined
          : { token, stamp: Number(stamp), remainingMs: Number.parseInt(leaseUntil) - now },
      backoff:
        Number(failures) > 0
          ? { failures: Number(failures), remainingMs: Number(backoffUntil) - now }
          : undefined,
    }
  })
  return { format, generation: head.slice(GENERATION_AT, GENERATION_AT + GENERATION_LENGTH), versions }
}
