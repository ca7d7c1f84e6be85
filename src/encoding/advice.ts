// Says where in a key or a value the part is that cannot be stored, and what to do about it. It runs only after a refusal.
import { classOf, isPromise, type Path, showPath, SHOWN_STEPS, unusualKindOf, usualKindOf } from './kinds.js'
import { codecExample, hasUnreachableState, type TypeRegistry } from './registry.js'

export interface Refused {
  readonly place: 'key' | 'value'
  /** The whole key or value. */
  readonly root: unknown
  /** The steps through its stored form, in which a Map is a list of keys and values, and an instance is its data. */
  readonly path: Path
  /** What is wrong with the part, or the part itself if it is an instance that is not registered. */
  readonly problem: string | object
}

/** A library's internals, such as `_options`, hold caches and handles. `_id` is data, and so is TypeORM's `__photos__`. */
const INTERNAL_NAME = /^(?!_id$|__\w+__$)[_$@]/

interface Location {
  /** An expression that gives the part. */
  shown: string
  /** Advice about the registered class whose internals hold it. */
  aboutHolder?: string
}

const isObject = (part: unknown): part is object => typeof part === 'object' && part !== null

/** Follows the path again, to write it as the user would. */
function locate({ place, root, path }: Refused, types: TypeRegistry): Location {
  const location: Location = { shown: place }
  const steps = path.slice(0, SHOWN_STEPS)
  let part = root
  while (steps.length > 0 && isObject(part)) {
    const type = usualKindOf(part) ? undefined : types.of(part)
    const kind = type ? 'instance' : unusualKindOf(part)
    if (type && !type.isClass) {
      location.shown = `types.${type.name}.encode(${location.shown})`
      part = type.encode(part)
    } else if (kind === 'Map' || kind === 'Set') {
      const index = steps.shift() as number
      const within = kind === 'Map' ? [index >> 1, index & 1] : [index]
      location.shown = showPath(`[...${location.shown}]`, within)
      part = within.reduce<unknown>((list, at) => (list as unknown[])[at], [...(part as Iterable<unknown>)])
    } else {
      // The data of an instance with hidden properties is a pair of objects.
      if (type && typeof steps[0] === 'number') steps.shift()
      const step = steps.shift()
      if (step === undefined) break
      if (type && INTERNAL_NAME.test(String(step)))
        location.aboutHolder ??= `If ${showPath(location.shown, [step])} is a library's own, the class ${type.name} alone cannot work in \`types\`. ${plainDataOr(type.name, place)}`
      location.shown = showPath(location.shown, [step])
      part = Reflect.get(part, step)
    }
  }
  location.shown = showPath(location.shown, steps) + (path.length > SHOWN_STEPS ? '…' : '')
  return location
}

const plainDataOr = (name: string, place: Refused['place']): string =>
  `${place === 'key' ? 'Use plain data in the key' : 'Let the loader return plain data'}, or register ${codecExample(name)}`

/** A minified class, such as Prisma's Decimal, still has its tag. */
function nameOf(instance: object): string {
  const tag: unknown = Reflect.get(instance, Symbol.toStringTag)
  const name = classOf(instance)
  const isRenamed = typeof tag === 'string' && (name.length <= 2 || name.replace(/^_|\$?\d+$/g, '') === tag)
  return isRenamed ? tag : name
}

/** Whether the class alone would bring the instance back whole. */
function isPlain(instance: object, place: Refused['place']): boolean {
  const isData = (field: string | symbol): boolean => {
    const part: unknown = Object.getOwnPropertyDescriptor(instance, field)?.value
    if (typeof field === 'symbol' || INTERNAL_NAME.test(field)) return false
    if (typeof part === 'function' || typeof part === 'symbol') return false
    // A key cannot hold bytes, and an inner instance may fill a cache of its own, which would make it another key.
    return place === 'value' || !isObject(part) || usualKindOf(part) !== undefined
  }
  const fields = Reflect.ownKeys(instance)
  const prototype = Object.getPrototypeOf(instance) as object | null
  return fields.length > 0 && fields.every(isData) && !hasUnreachableState(prototype)
}

/** Requests, responses, sockets, streams and connections all emit events. */
export const isLive = (instance: object): boolean => 'emit' in instance && '_events' in instance

function aboutInstance(instance: object, place: Refused['place'], types: TypeRegistry): string {
  const name = nameOf(instance)
  const found = `is an instance of ${name}`
  if (types.find(name))
    return `${found} that \`types.${name}\` does not match. There may be two copies of the class`
  if (isPromise(instance)) return `${found}. Await it first`
  if (isLive(instance)) return `${found}, which is not data. Use only the fields that you need`
  const label = /^[\w$]+$/.test(name) && name !== 'Object' ? name : 'Name'
  if (label !== name || !isPlain(instance, place))
    return `${found}. ${plainDataOr(label, place)} in the \`types\` option`
  return `${found}. Register it in the \`types\` option: \`types: { ${name} }\`, or for a form of your own ${codecExample(name)}`
}

/** The sentences of the refusal, without the last full stop. */
export function explain(refused: Refused, types: TypeRegistry): string {
  const { place, problem } = refused
  const { shown, aboutHolder } = locate(refused, types)
  const said = typeof problem === 'string' ? problem : aboutInstance(problem, place, types)
  return `${shown} ${said}${aboutHolder ? `. ${aboutHolder}` : ''}`
}
