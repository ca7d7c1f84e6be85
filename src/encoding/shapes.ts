// The shape of an object is the list of its property names. A stored value names each of its shapes once, and a
// shape that keeps coming back gets a compiled constructor, which is what makes decoding faster than JSON.

/** Gives the value of each property in turn. */
interface ValueReader {
  read(): unknown
}

type Fields = Record<string, unknown>

const SIMPLE_NAME = /^[\w$]+$/
/** A longer list is a dictionary's, and is not expected to come back. */
const MOST_NAMES = 256
const MOST_CACHED_CHARS = 256 * 1024
/** About what a cached shape takes beside its names. */
const OVERHEAD_CHARS = 64
const USES_BEFORE_COMPILING = 64
const CANDIDATES = 6

/** A page's content security policy may forbid compiling and report each attempt, so a page never tries. */
let mayCompile = !('document' in globalThis)

export class Shape {
  readonly names: readonly string[]
  /** The names with commas between them, or as a JSON array if one of them is not a simple word. */
  readonly text: string
  /** For the text of a key: the names in sorted order, each with what goes before its value. */
  keyFields: readonly { readonly name: string; readonly first: string; readonly later: string }[] | undefined
  uses = 0
  #copies = 0
  #construct: ((reader: ValueReader) => Fields) | undefined
  #copy: ((template: Fields) => Fields) | undefined

  constructor(names: readonly string[], text: string) {
    this.names = names
    this.text = text
  }

  construct(reader: ValueReader): Fields {
    if (++this.uses === USES_BEFORE_COMPILING) this.#construct ??= compile(this.names, () => 'from.read()')
    if (this.#construct) return this.#construct(reader)
    const { names } = this
    const object: Fields = {}
    for (const name of names) {
      const value = reader.read()
      if (name !== '__proto__') object[name] = value
      else
        Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true })
    }
    return object
  }

  /** A copy of an object of this shape, in which each function is replaced by its result. */
  copy(template: Fields): Fields {
    if (this.#copy) return this.#copy(template)
    if (++this.#copies === USES_BEFORE_COMPILING)
      this.#copy = compile(this.names, (name) => `typeof (v = from[${name}]) === 'function' ? v() : v`)
    // V8 freezes a plain spread's result at twice the cost.
    const copy: Fields = { __proto__: Object.prototype, ...template }
    for (const name of this.names) {
      const field = template[name]
      if (typeof field === 'function') copy[name] = (field as () => unknown)()
    }
    return copy
  }
}

/**
 * The names enter the code as JSON strings, so they stay text whatever they hold. It uses `new` and no object literal.
 * Once many objects of a literal have survived, V8 allocates the next in the old generation, which slows a Redis hit by a quarter.
 */
function compile<From>(
  names: readonly string[],
  valueOf: (name: string) => string,
): ((from: From) => Fields) | undefined {
  if (!mayCompile || names.length > MOST_NAMES || names.some((name) => name in Object.prototype))
    return undefined
  const fields = names.map((name) => JSON.stringify(name)).map((name) => `this[${name}] = ${valueOf(name)}`)
  const code = `function Row(from) { let v; ${fields.join('; ')} }
    Row.prototype = Object.prototype
    return (from) => new Row(from)`
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    return (new Function(code) as () => (from: From) => Fields)()
  } catch {
    mayCompile = false
    return undefined
  }
}

const byText = new Map<string, Shape>()
/** The latest shapes that begin with each name. Finding one here saves joining the names. */
const byFirstName = new Map<string | undefined, Shape[]>()
let cachedChars = 0

function remember(shape: Shape): Shape {
  const chars = shape.text.length + OVERHEAD_CHARS
  if (shape.names.length > MOST_NAMES || chars > MOST_CACHED_CHARS / 16) return shape
  if ((cachedChars += chars) > MOST_CACHED_CHARS) forgetRareShapes()
  byText.set(shape.text, shape)
  return shape
}

function forgetRareShapes(): void {
  byFirstName.clear()
  cachedChars = 0
  for (const [text, shape] of byText) {
    if (shape.uses < USES_BEFORE_COMPILING || cachedChars > MOST_CACHED_CHARS / 2) byText.delete(text)
    else cachedChars += text.length + OVERHEAD_CHARS
    shape.uses = 0
  }
}

function sameNames(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false
  for (let index = a.length - 1; index > 0; index--) if (a[index] !== b[index]) return false
  return true
}

export function shapeOf(object: object): Shape {
  const names = Object.keys(object)
  const candidates = byFirstName.get(names[0]) ?? []
  for (const shape of candidates) if (sameNames(shape.names, names)) return shape
  const simple =
    names.length > 0 && names.length <= MOST_NAMES && names.every((name) => SIMPLE_NAME.test(name))
  const text = simple ? names.join() : JSON.stringify(names)
  const known = byText.get(text)
  if (!known) return remember(new Shape(names, text))
  byFirstName.set(names[0], [known, ...candidates.slice(0, CANDIDATES - 1)])
  return known
}

function shapeFromText(slice: string): Shape {
  const known = byText.get(slice)
  if (known) return known
  // A slice of a value's text would keep all of that text alive in the cache, so the names are parsed anew.
  const isJson = slice.startsWith('[')
  const names = JSON.parse(isJson ? slice : JSON.stringify(slice.split(','))) as unknown[]
  if (!names.every((name) => typeof name === 'string')) throw new TypeError('A property name is not text.')
  if (names.length > MOST_NAMES) return new Shape(names, slice)
  return remember(new Shape(names, isJson ? JSON.stringify(names) : names.join()))
}

const LONGEST_REMEMBERED_LINE = 4096

/** Values that are read together nearly always have the same shapes. */
let last: { readonly line: string; readonly shapes: readonly Shape[] } = { line: '', shapes: [] }

/** The shapes in the first line of a value's text. Throws if it holds anything else. */
export function shapesIn(line: string): readonly Shape[] {
  if (line === last.line) return last.shapes
  const shapes = line === '' ? [] : line.split('\t').map(shapeFromText)
  if (line.length < LONGEST_REMEMBERED_LINE)
    last = { line: shapes.map(({ text }) => text).join('\t'), shapes }
  return shapes
}
