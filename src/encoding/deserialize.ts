// Values from their text: a mutable copy for one reader, or a shared value for any number of them.
import { CacheError } from '../machine/errors.js'
import { bytesFromText } from './bytes.js'
import { MAX_DEPTH } from './kinds.js'
import type { RegisteredType, TypeRegistry } from './registry.js'
import { serialize } from './serialize.js'
import { type Shape, shapesIn } from './shapes.js'
import { arrayMaker, bytesMaker, dateMaker, type Maker, mapMaker, recordMaker, setMaker } from './shared.js'
import { SHORT_TEXT } from './tokens.js'

/** What is read: one mutable copy, or a shared value that gives readers frozen or mutable objects. */
type Mode = 'copy' | 'frozen' | 'mutable'

/** The shared value. Throws if the text is damaged, or names a type that is not registered. */
export const share = (text: string, types: TypeRegistry, mode: 'frozen' | 'mutable' = 'frozen'): unknown =>
  deserialize(text, types, mode)

/** A mutable copy of the value. It throws as `share` does. */
export const copyOf = (text: string, types: TypeRegistry): unknown => deserialize(text, types, 'copy')

const isPrimitive = (part: unknown): boolean => typeof part !== 'object' || part === null

/** A deep copy of a key. Throws `InvalidKey`. */
export function clone<K>(key: K, types: TypeRegistry): K {
  if (isPrimitive(key)) return key
  try {
    return (
      Array.isArray(key) && key.every(isPrimitive) ? [...key] : copyOf(serialize(key, types), types)
    ) as K
  } catch (cause) {
    throw new CacheError('InvalidKey', 'Copying the key threw an error; see the cause.', cause)
  }
}

const damaged = (): TypeError => new TypeError('The stored value is damaged.')

function deserialize(text: string, types: TypeRegistry, mode: Mode): unknown {
  const lineEnd = text.indexOf('\n')
  if (lineEnd < 0) throw damaged()
  const reader = new Reader(text, lineEnd + 1, shapesIn(text.slice(0, lineEnd)), types, mode)
  const value = reader.read()
  if (reader.at !== text.length) throw damaged()
  return value
}

const [COMMA, POINT, ZERO, NINE] = [44, 46, 48, 57]
/** A decimal of up to this many characters is one exact integer divided by another, so the division rounds correctly. */
const MOST_EXACT_DIGITS = 15

class Reader {
  at: number
  readonly #text: string
  readonly #shapes: readonly Shape[]
  readonly #types: TypeRegistry
  #mode: Mode
  /** A container holds a maker if this has risen while its children were read. */
  #makers = 0
  #depth = 0
  /** Each item takes a character at least, so a text cannot declare more of them than its length. */
  #itemsLeft: number

  constructor(text: string, at: number, shapes: readonly Shape[], types: TypeRegistry, mode: Mode) {
    this.at = at
    this.#text = text
    this.#shapes = shapes
    this.#types = types
    this.#mode = mode
    this.#itemsLeft = text.length
  }

  read(): unknown {
    const { at } = this
    const code = this.#text.charCodeAt(at)
    if (code >= SHORT_TEXT) return this.#text.slice(at + 1, (this.at = at + 1 + code - SHORT_TEXT))
    if (code >= ZERO && code <= NINE) return this.#number()
    this.at = at + 1
    if (code === 43) return true
    if (code === 33) return false
    if (code === 63) return null
    if (++this.#depth > 2 * MAX_DEPTH) throw damaged()
    const value = code === 40 ? this.#object() : code === 60 ? this.#array() : this.#other(this.#text[at])
    this.#depth--
    return value
  }

  #number(): number {
    const text = this.#text
    const start = this.at
    let at = start
    let digits = 0
    let scale = 0
    let code = text.charCodeAt(at++)
    for (; (code >= ZERO && code <= NINE) || (code === POINT && scale === 0); code = text.charCodeAt(at++)) {
      if (code !== POINT) digits = 10 * digits + code - ZERO
      scale = code === POINT ? 1 : 10 * scale
    }
    this.at = at
    if (code === COMMA && at - start <= MOST_EXACT_DIGITS + 1) return scale === 0 ? digits : digits / scale
    this.at = text.indexOf(',', start) + 1
    const number = Number(text.slice(start, this.at - 1))
    if (this.at === 0 || Number.isNaN(number)) throw damaged()
    return number
  }

  /** A number that counts characters or items. */
  #count(): number {
    const count = this.#number()
    if (count !== count >>> 0) throw damaged()
    return count
  }

  #object(): unknown {
    const shape = this.#shapes[this.#number()]
    if (!shape) throw damaged()
    const makers = this.#makers
    const object = shape.construct(this)
    if (this.#mode === 'copy') return object
    const frozen = this.#mode === 'frozen'
    return frozen && this.#makers === makers ? Object.freeze(object) : recordMaker(shape, object, frozen)
  }

  #array(): unknown {
    const makers = this.#makers
    const items = this.#items()
    if (this.#mode === 'copy') return items
    const frozen = this.#mode === 'frozen'
    return frozen && this.#makers === makers ? Object.freeze(items) : arrayMaker(items, frozen)
  }

  #items(): unknown[] {
    const count = this.#count()
    if ((this.#itemsLeft -= count) < 0) throw damaged()
    // oxlint-disable-next-line unicorn/no-new-array -- An array that has grown has room to spare, which a copy would keep.
    const items = new Array<unknown>(count)
    for (let index = 0; index < count; index++) items[index] = this.read()
    return items
  }

  #other(token: string | undefined): unknown {
    switch (token) {
      case '"': {
        const length = this.#count()
        return this.#text.slice(this.at, (this.at += length))
      }
      case '-':
        return -this.#number()
      case '%': {
        const time = this.read()
        if (typeof time !== 'number') throw damaged()
        return this.#perReader(dateMaker(time))
      }
      case '/':
        return undefined
      case '=':
        return this.read()
      case "'":
        return String(JSON.parse(this.#string()))
      case '#':
        return Number(this.#string())
      case '$':
        return BigInt(this.#string())
      case '&': {
        const bytes = bytesFromText(this.#string(), this.#string())
        return this.#mode === 'copy' ? bytes : this.#perReader(bytesMaker(bytes))
      }
      case ';':
        return this.#perReader(setMaker(this.#items()))
      case ':':
        return this.#perReader(mapMaker(this.#items()))
      case '*':
        return this.#instance(this.#types.named(this.#string()))
      default:
        throw damaged()
    }
  }

  #string(): string {
    const text = this.read()
    if (typeof text !== 'string') throw damaged()
    return text
  }

  /** Methods may change what an instance holds, so all of it is the reader's own. */
  #instance(type: RegisteredType): unknown {
    const mode = this.#mode
    if (mode === 'copy') return type.decode(this.read())
    const make = instanceMaker(type, this.#text, this.at, this.#shapes, this.#types)
    // Decoding it once now makes a failure a miss, and not an error in some later read.
    this.#mode = 'copy'
    type.decode(this.read())
    this.#mode = mode
    return this.#perReader(make)
  }

  #perReader(make: Maker): unknown {
    this.#makers++
    return this.#mode === 'copy' ? make() : make
  }
}

const instanceMaker =
  (type: RegisteredType, text: string, at: number, shapes: readonly Shape[], types: TypeRegistry): Maker =>
  () =>
    type.decode(new Reader(text, at, shapes, types, 'copy').read())
