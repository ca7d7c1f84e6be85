// Reads a key as it is written in JSON or JavaScript. Nothing is evaluated. A shell takes quotes away, so a bare word is text.
import { MAX_DEPTH } from '../../encoding/kinds.js'
import { Instance } from './any-types.js'

const SPACE = /\s*/y
const QUOTED = /"(?:\\[^]|[^"\\])*"|'(?:\\[^]|[^'\\])*'|`(?:\\[^]|[^`\\])*`/y
const BARE_VALUE = /[^,()[\]{}]+/y
const BARE_NAME = /[^:,()[\]{}]+/y
const ESCAPE = /\\(?:u\{([\da-f]{1,5}|10[\da-f]{4})\}|u([\da-f]{4})|x([\da-f]{2})|([^]))/gi
const ESCAPED: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f', v: '\v', 0: '\0' }
const CONSTANTS = new Map<string, unknown>([
  ['true', true],
  ['false', false],
  ['null', null],
  ['undefined', undefined],
])
const BIGINT = /^-?\d+n$/
/** In a key, a whole number is the same as its digits, which lose no precision. */
const FRACTION = /^-?(?:\d*\.\d+(?:e[+-]?\d+)?|\d+e[+-]?\d+)$/i
const INSTANT = /[+-]?\d{4,6}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z/
const ONLY_INSTANT = new RegExp(`^${INSTANT.source}$`)

const unquoted = (text: string): string =>
  text.slice(1, -1).replace(ESCAPE, (_, point?: string, unit?: string, byte?: string, char = '') => {
    const hex = point ?? unit ?? byte
    return hex === undefined ? (ESCAPED[char] ?? char) : String.fromCodePoint(Number.parseInt(hex, 16))
  })

function bareValue(word: string): unknown {
  if (CONSTANTS.has(word)) return CONSTANTS.get(word)
  if (BIGINT.test(word)) return word.slice(0, -1)
  return FRACTION.test(word) ? Number(word) : word
}

class NoLiteral extends Error {}
/** One for all, because a command may try a hundred thousand words. */
const NO_LITERAL = new NoLiteral()

class Reader {
  readonly #text: string
  readonly #instantsAreDates: boolean
  #at = 0
  #depth = 0

  constructor(text: string, instantsAreDates: boolean) {
    this.#text = text
    this.#instantsAreDates = instantsAreDates
  }

  /** The values of the whole text, with commas between them. */
  all(): unknown[] {
    return this.#list('', () => this.#value())
  }

  #value(): unknown {
    if (this.#skip('[')) return this.#list(']', () => this.#value())
    if (this.#skip('{')) return Object.fromEntries(this.#list('}', () => this.#property()))
    const quoted = this.#take(QUOTED)
    const word = quoted === undefined ? this.#bare(BARE_VALUE) : unquoted(quoted)
    if (this.#skip('(')) return this.#instance(quoted === undefined ? word.replace(/^new\s+/, '') : word)
    if (this.#instantsAreDates && ONLY_INSTANT.test(word)) return new Date(word)
    return quoted === undefined ? bareValue(word) : word
  }

  #property(): [string, unknown] {
    const quoted = this.#take(QUOTED)
    const name = quoted === undefined ? this.#bare(BARE_NAME) : unquoted(quoted)
    if (!this.#skip(':')) throw NO_LITERAL
    return [name, this.#value()]
  }

  /** A Date, or a registered type with the data that it is encoded as. */
  #instance(type: string): unknown {
    const args = this.#list(')', () => this.#value())
    if (args.length !== 1) throw NO_LITERAL
    if (type !== 'Date') return new Instance(type, args[0])
    return new Date(/^-?\d+$/.test(String(args[0])) ? Number(args[0]) : (args[0] as string))
  }

  /** An empty `end` is the end of the text. */
  #list<A>(end: string, item: () => A): A[] {
    if (++this.#depth > MAX_DEPTH + 1) throw NO_LITERAL
    const items: A[] = []
    while (!this.#skip(end)) {
      items.push(item())
      if (this.#skip(end)) break
      if (!this.#skip(',')) throw NO_LITERAL
    }
    this.#depth--
    return items
  }

  #bare(pattern: RegExp): string {
    const word = this.#take(pattern)
    if (word === undefined) throw NO_LITERAL
    return word.trim()
  }

  #skip(char: string): boolean {
    this.#match(SPACE)
    const found = this.#text.charAt(this.#at) === char
    if (found) this.#at += char.length
    return found
  }

  #take(pattern: RegExp): string | undefined {
    this.#match(SPACE)
    return this.#match(pattern)
  }

  #match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at
    const found = pattern.exec(this.#text)?.[0]
    this.#at += found?.length ?? 0
    return found
  }
}

/**
 * What the text can be as a list of arguments, such as `7, 'en'`. There is none if it is not one. There are two if it holds
 * a time, because JSON and logs write a Date as text.
 */
export function argumentsIn(text: string): unknown[][] {
  try {
    return (INSTANT.test(text) ? [false, true] : [false]).map((dates) => new Reader(text, dates).all())
  } catch (error) {
    if (error === NO_LITERAL) return []
    throw error
  }
}

/** What the text can be as one value. */
export const valuesIn = (text: string): unknown[] =>
  argumentsIn(text).flatMap((args) => (args.length === 1 ? args : []))
