// The one walk over a caller's value. It checks that all of it can come back, and writes its text.
import { CacheError } from '../machine/errors.js'
import { explain, type Refused } from './advice.js'
import { byteLength, type Bytes, bytesToText } from './bytes.js'
import { HOLES, MAX_DEPTH, uncopiedPartOf, unusualKindOf, usualKindOf } from './kinds.js'
import type { TypeRegistry } from './registry.js'
import { shapeOf } from './shapes.js'
import { LONGEST_SHORT_TEXT, MAX_VALUE_BYTES, SHORT_TEXT } from './tokens.js'

/** A part of this length is walked once however often it occurs, so that a value which doubles at each level fails fast. */
const LARGE_PART = 4096

const LONGEST_RUN = 16_384

const TEXT_STARTS = Array.from({ length: LONGEST_SHORT_TEXT + 1 }, (_, length) =>
  String.fromCharCode(SHORT_TEXT + length),
)

const tooLarge = (): CacheError =>
  new CacheError('InvalidValue', 'The value is larger than the limit of 16 MiB. Split it over several keys.')

/** Adds the latest tokens of an object or a list to its text. */
function withRun(text: string, run: string): string {
  if (text.length + run.length > MAX_VALUE_BYTES) throw tooLarge()
  // V8 keeps 32 bytes for each `+` until the result is searched, which would exhaust a small heap before the
  // limit is reached. A much longer run is mostly one part that has been through this already.
  if (run.length < 4 * LONGEST_RUN) /(?:)/.test(run)
  return text + run
}

/** Throws `InvalidValue`. */
export const serialize = (value: unknown, types: TypeRegistry): string => new Serializer(types).write(value)

/** It writes one value. */
export class Serializer {
  /** Whether JSON could hold everything so far. */
  isJson = true
  readonly #types: TypeRegistry
  /** Whether the value is known to have a lone surrogate, which UTF-8 cannot carry. */
  #escapes = false
  #shapeLine = ''
  /** For the text of each shape, what its objects begin with. */
  readonly #objectStarts = new Map<string, string>()
  #depth = 0
  /** The objects that hold the current one, and the step to each. Both are in use up to `depth`. */
  readonly #ancestors: object[] = []
  readonly #path: (string | number | undefined)[] = []
  #largeParts: Map<object, { readonly text: string; readonly depth: number }> | undefined

  constructor(types: TypeRegistry) {
    this.#types = types
  }

  write(value: unknown): string {
    const tokens = this.#value(value, undefined)
    const text = `${this.#shapeLine}\n${tokens}`
    if (
      text.length * 3 > MAX_VALUE_BYTES &&
      (text.length > MAX_VALUE_BYTES || byteLength(text) > MAX_VALUE_BYTES)
    )
      throw tooLarge()
    if (this.#escapes || text.isWellFormed()) return text
    this.#escapes = true
    this.#largeParts = undefined
    return this.write(value)
  }

  /** `step` leads from the parent to the value. */
  #value(value: unknown, step: string | number | undefined): string {
    if (typeof value === 'string') {
      if (this.#escapes && !value.isWellFormed()) return `'${this.#value(JSON.stringify(value), step)}`
      return value.length <= LONGEST_SHORT_TEXT
        ? TEXT_STARTS[value.length] + value
        : `"${value.length},${value}`
    }
    if (typeof value === 'number' && Number.isFinite(value) && !Object.is(value, -0)) return `${value},`
    if (typeof value === 'boolean') return value ? '+' : '!'
    if (value === null) return '?'
    this.#path[this.#depth] = step
    if (typeof value === 'object') return this.#object(value)
    this.isJson = false
    if (value === undefined) return '/'
    if (typeof value === 'bigint') return `$${this.#value(String(value), step)}`
    if (typeof value === 'number') return `#${this.#value(value === 0 ? '-0' : String(value), step)}`
    this.#depth++
    throw this.#refusal(`is a ${typeof value}, which cannot be stored`)
  }

  #object(value: object): string {
    const depth = this.#depth++
    for (let level = 0; level < depth; level++)
      if (this.#ancestors[level] === value)
        throw this.#refusal('is circular: it is one of the objects that hold it')
    this.#ancestors[depth] = value
    const seen = this.#largeParts?.get(value)
    const text = seen && depth <= seen.depth ? seen.text : this.#contents(value)
    if (text.length >= LARGE_PART)
      (this.#largeParts ??= new Map()).set(value, seen?.text === text ? seen : { text, depth })
    this.#depth = depth
    return text
  }

  #contents(value: object): string {
    const usual = usualKindOf(value)
    const type = usual ? undefined : this.#types.of(value)
    const kind = usual ?? (type ? 'instance' : unusualKindOf(value))
    if (this.#depth > MAX_DEPTH && kind !== 'Date' && kind !== 'bytes')
      throw this.#refusal(`is nested deeper than the limit of ${MAX_DEPTH} levels`)
    if (kind !== 'object' && kind !== 'array') this.isJson = false
    if (type) return `*${this.#value(type.name, undefined)}${this.#value(type.encode(value), undefined)}`
    if (kind === 'instance') throw this.#refusal(value)
    const leastSize =
      kind === 'array' ? (value as unknown[]).length : kind === 'bytes' ? (value as Bytes).byteLength : 0
    if (leastSize > MAX_VALUE_BYTES) throw tooLarge()
    const uncopied = uncopiedPartOf(value, kind)
    if (uncopied) throw this.#refusal(`${uncopied}, which cannot be stored. Use plain objects and arrays`)

    switch (kind) {
      case 'object':
        return this.#record(value as Record<string, unknown>)
      case 'array':
        return this.#list('<', value as unknown[])
      case 'Set':
        return this.#list(';', [...(value as Set<unknown>)])
      case 'Map':
        return this.#list(':', [...(value as Map<unknown, unknown>)].flat())
      case 'Date':
        return `%${this.#value((value as Date).getTime(), undefined)}`
      case 'bytes': {
        const [name, base64] = bytesToText(value as Bytes)
        return `&${this.#value(name, undefined)}${this.#value(base64, undefined)}`
      }
    }
  }

  #record(value: Record<string, unknown>): string {
    const shape = shapeOf(value)
    const { names } = shape
    let text = ''
    let run = this.#objectStarts.get(shape.text)
    if (run === undefined) {
      const number = this.#objectStarts.size
      this.#objectStarts.set(shape.text, (run = `(${number},`))
      this.#shapeLine += number === 0 ? shape.text : `\t${shape.text}`
    }
    let count = 0
    // V8 reads a property faster in this loop than by a name from a list. Inherited names come last.
    for (const name in value) {
      if (name !== names[count]) break
      count++
      run += this.#value(value[name], name)
      if (run.length < LONGEST_RUN) continue
      text = withRun(text, run)
      run = ''
    }
    if (count < names.length) throw this.#refusal('changed while it was read')
    return text + run
  }

  #list(token: string, items: readonly unknown[]): string {
    const { length } = items
    let text = ''
    let run = `${token}${length},`
    for (let index = 0; index < length; index++) {
      const item = items[index]
      if (item === undefined && !(index in items)) throw this.#refusal(`${HOLES}, which cannot be stored`)
      run += this.#value(item, index)
      if (run.length < LONGEST_RUN) continue
      text = withRun(text, run)
      run = ''
    }
    return text + run
  }

  #refusal(problem: Refused['problem']): CacheError {
    const path = this.#path.slice(0, this.#depth).filter((step) => step !== undefined)
    const refused: Refused = { place: 'value', root: this.#ancestors[0], path, problem }
    return new CacheError('InvalidValue', `${explain(refused, this.#types)}.`)
  }
}
