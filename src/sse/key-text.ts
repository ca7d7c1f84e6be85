// The format of a key in a request: JSON, with marked strings for other types. Unlike the format of values, it can
// be written by hand, and each part takes as much room in the text as it does in the key.
//
//   "~d<ISO time>"  a Date       "~u"        undefined                   ["~t<name>", <data>]  a registered type
//   "~n<digits>"    a bigint     "~~<text>"  text that starts with ~
import { keyId, MAX_KEY_BYTES, tooLong } from '../encoding/key.js'
import { MAX_DEPTH, unusualKindOf, usualKindOf } from '../encoding/kinds.js'
import type { TypeRegistry } from '../encoding/registry.js'
import { CacheError } from '../machine/errors.js'

const MARK = '~'
const TYPE_MARK = '~t'
/** This leaves room for the notation, and bounds the work of parsing it. */
const MAX_TEXT = 8 * MAX_KEY_BYTES

/** Takes a key that `keyId` has accepted. */
export const keyToText = (key: unknown, types: TypeRegistry): string => JSON.stringify(jsonOf(key, types))

function jsonOf(part: unknown, types: TypeRegistry): unknown {
  if (part === undefined) return `${MARK}u`
  if (typeof part === 'bigint') return `${MARK}n${part}`
  if (typeof part === 'string') return part.startsWith(MARK) ? MARK + part : part
  if (typeof part !== 'object' || part === null) return part
  const usual = usualKindOf(part)
  const type = usual ? undefined : types.of(part)
  if (type) return [TYPE_MARK + type.name, jsonOf(type.encode(part), types)]
  const kind = usual ?? unusualKindOf(part)
  if (kind === 'Date') return `${MARK}d${(part as Date).toISOString()}`
  if (kind === 'array') return Array.from(part as unknown[], (item) => jsonOf(item, types))
  const fields = Object.entries(part).filter(([, field]) => field !== undefined)
  return Object.fromEntries(fields.map(([name, field]) => [name, jsonOf(field, types)]))
}

/** The key, which is within the limits on size and depth. Throws `InvalidKey`, with a message for the sender. */
export function keyFromText(text: string, types: TypeRegistry): unknown {
  if (text.length > MAX_TEXT) throw tooLong()
  const json = attempt(() => JSON.parse(text), 'The key is not JSON. Text needs double quotes.')
  const key = new KeyReader(types).read(json, 0)
  keyId(key, types)
  return key
}

/** The error may come from the application's code, so its message is not passed on. */
function attempt(run: () => unknown, problem: string): unknown {
  try {
    return run()
  } catch (cause) {
    throw new CacheError('InvalidKey', problem, cause)
  }
}

function fromMarked(text: string): unknown {
  if (text[1] === MARK) return text.slice(1)
  if (text[1] === 'd') return new Date(text.slice(2))
  if (/^~n-?\d+$/.test(text)) return BigInt(text.slice(2))
  if (text === `${MARK}u`) return undefined
  throw new CacheError('InvalidKey', 'The key has an unknown mark. Write ~~ for text that starts with ~.')
}

class KeyReader {
  readonly #types: TypeRegistry
  /** The length of the instances so far in the key's id. `decode` may return much more data than it gets. */
  #instanceChars = 0

  constructor(types: TypeRegistry) {
    this.#types = types
  }

  read(json: unknown, depth: number): unknown {
    if (typeof json === 'string') return json.startsWith(MARK) ? fromMarked(json) : json
    if (typeof json !== 'object' || json === null) return json
    if (depth >= MAX_DEPTH)
      throw new CacheError('InvalidKey', `The key is nested deeper than the limit of ${MAX_DEPTH} levels.`)
    const child = (part: unknown): unknown => this.read(part, depth + 1)
    if (!Array.isArray(json))
      return Object.fromEntries(Object.entries(json).map(([name, part]) => [name, child(part)]))
    const [head, data] = json as unknown[]
    return json.length === 2 && typeof head === 'string' && head.startsWith(TYPE_MARK)
      ? this.#instance(head.slice(TYPE_MARK.length), () => child(data))
      : json.map(child)
  }

  #instance(name: string, readData: () => unknown): unknown {
    const types = this.#types
    const which = `the type ${JSON.stringify(name.slice(0, 60))}`
    const type = types.find(name)
    if (!type) throw new CacheError('InvalidKey', `The server does not have ${which} in \`types\`.`)
    const charsBefore = this.#instanceChars
    const data = readData()
    // Check the data first, so that `decode` gets only what is valid in a key.
    keyId([data], types)
    const instance = attempt(() => {
      const made = type.decode(data)
      if (typeof made === 'object' && made !== null && type.is(made)) return made
      throw new TypeError('`decode` returned something that `is` does not accept.')
    }, `The key has data that ${which} cannot decode.`)
    this.#instanceChars = charsBefore + keyId(instance, types).length - MARK.length
    if (this.#instanceChars > MAX_KEY_BYTES) throw tooLong()
    return instance
  }
}
