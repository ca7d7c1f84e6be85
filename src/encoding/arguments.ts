// Which arguments of a call are its key. `map` and its like pass an index too, which most functions do not take.

type Args = unknown[]

const COMMENTS_AND_STRINGS = /\/\*[^]*?\*\/|\/\/.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/g
const LONE_PARAMETER = /^(?:async\s+)?[\w$]+\s*=>/
const UP_TO_PARAMETERS = /^[\w$#*\s]*\(/
/** A property of that name, as in `call.arguments` or `{ arguments: 1 }`. */
const ARGUMENTS_PROPERTY = /(?<!\.)\.arguments\b|(?<=[{,]\s*)arguments(?=:)/g
/** A function passes all its arguments on, or is bound or built in. */
const HIDES_PARAMETERS = /[(,=]\s*arguments\b|\.\.\.arguments\b|\[native code\]\s*\}\s*$/
/** This is also how compilers rewrite default and rest parameters. */
const INDEXES_ARGUMENTS = /\barguments\s*(?:\[|\.length)/

/** How many arguments the function can see, or `undefined` if its source does not tell. */
export function parameterCountOf(fn: object): number | undefined {
  const source = Function.prototype.toString.call(fn).replace(ARGUMENTS_PROPERTY, '_')
  if (INDEXES_ARGUMENTS.test(source)) return Infinity
  if (HIDES_PARAMETERS.test(source)) return undefined
  const code = source.replace(COMMENTS_AND_STRINGS, ' ')
  if (/\barguments\b/.test(code)) return undefined
  if (LONE_PARAMETER.test(code)) return 1
  const start = UP_TO_PARAMETERS.exec(code)?.[0].length
  const parameters = start === undefined ? undefined : parametersIn(code.slice(start))
  if (!parameters?.at(-1)?.startsWith('...')) return parameters?.length
  return parameters.length === 1 ? undefined : Infinity
}

/** Splits the list that `code` begins with. It gives up at a template or a regular expression, which may hold anything. */
function parametersIn(code: string): string[] | undefined {
  let depth = 0
  let outermost = ''
  for (const char of code) {
    if (char === '`' || char === '/') return undefined
    if (depth === 0) outermost += char
    if ('([{'.includes(char)) depth++
    if (')]}'.includes(char) && --depth < 0) break
  }
  const parameters = outermost.slice(0, -1).split(',')
  return parameters.map((parameter) => parameter.trim()).filter((parameter) => parameter !== '')
}

const isIndex = (arg: unknown): arg is number => Number.isInteger(arg) && (arg as number) >= 0

/** An item, its place, and a collection that has it there: the call of `map`, `forEach` or lodash. */
function hasCollection(args: Args): boolean {
  const [item, place, collection] = args
  if (args.length !== 3 || typeof collection !== 'object' || collection === null) return false
  if (collection instanceof Set) return item === place && collection.has(item)
  if (collection instanceof Map) return collection.has(place) && collection.get(place) === item
  const isName = typeof place === 'string' || typeof place === 'number'
  return isName && Object.hasOwn(collection, place) && Reflect.get(collection, place) === item
}

/** An item and its index, as from RxJS and `Array.from`. Bluebird adds the length. */
const hasIndex = (args: Args): boolean =>
  isIndex(args[1]) && (args.length === 2 || (args.length === 3 && isIndex(args[2]) && args[1] < args[2]))

/**
 * Gives the arguments that identify a call of `fn`. `f(1)` and `f(1, undefined)` are one call, and so is `[1].map(f)`
 * if `f` takes one argument. Other arguments that it does not declare stay, since a caller may add one to tell calls apart.
 */
export function keyArgumentsOf(fn: (...args: never[]) => unknown): (args: Args) => Args {
  const count = parameterCountOf(fn)

  function countOf(args: Args): number {
    // `length` leaves out parameters with defaults, so a lone index could be one of those.
    if (count === undefined) return fn.length === 1 && hasCollection(args) ? 1 : args.length
    return args.length > count && (hasIndex(args) || hasCollection(args)) ? Math.max(1, count) : args.length
  }

  return (args) => {
    let end = countOf(args)
    while (end > 0 && args[end - 1] === undefined) end--
    return end === args.length ? args : args.slice(0, end)
  }
}
