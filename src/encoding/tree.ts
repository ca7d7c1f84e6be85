// A value as it is stored: a tree of JSON arrays, with its property names and long strings kept beside it.
//
//   7, "text", true, null   stand for themselves      ["D", ms]            a Date
//   [0, ...items]           an array                  ["N", "NaN"]         a number that JSON lacks
//   [n, ...values]          an object of shape n      ["I", "12"]          a bigint
//   ["M", key, value, ...]  a Map                     ["U"]                undefined
//   ["S", ...members]       a Set                     ["L", i]             long string i
//   ["T", name, data]       a registered type         ["B", class, i]      bytes, in base64 as long string i
//   ["P", data]             a value that its codec encodes as null or undefined, and that is not missing
import { type Shape, shapeFromText } from './shapes.js'

export const MAX_VALUE_BYTES = 16 * 1024 * 1024

/**
 * Its text has the shapes on the first line, with tabs between them, and the JSON of the root on the second. If there
 * are long strings, their lengths are the third line, and they follow it as they are.
 */
export class Tree {
  readonly root: unknown
  readonly shapes: readonly Shape[]
  readonly strings: readonly string[]
  /** About the length of the text. */
  readonly size: number

  constructor(root: unknown, shapes: readonly Shape[], strings: readonly string[], size: number) {
    this.root = root
    this.shapes = shapes
    this.strings = strings
    this.size = size
  }

  /** It is made each time that it is asked for. A store inside the process need not ask. */
  get text(): string {
    const { root, shapes, strings } = this
    let text = shapes[0]?.text ?? ''
    for (let index = 1; index < shapes.length; index++) text += `\t${shapes[index]?.text}`
    text += `\n${JSON.stringify(root)}`
    return strings.length === 0
      ? text
      : `${text}\n${strings.map(({ length }) => length).join()}\n${strings.join('')}`
  }

  /** Whether it stands for `null` or `undefined`. */
  get isMissing(): boolean {
    return this.root === null || (Array.isArray(this.root) && this.root[0] === 'U')
  }
}

const NONE: readonly never[] = []
const LONGEST_REMEMBERED_LINE = 4096

/** Values that are read together nearly always have the same shapes. */
let last: { readonly line: string; readonly shapes: readonly Shape[] } = { line: '', shapes: NONE }

function shapesOf(line: string): readonly Shape[] {
  if (line === last.line) return last.shapes
  const shapes = line === '' ? NONE : line.split('\t').map(shapeFromText)
  if (line.length < LONGEST_REMEMBERED_LINE)
    last = { line: shapes.map(({ text }) => text).join('\t'), shapes }
  return shapes
}

/** Throws if the text is not a tree's. The nodes are checked when a value is built from them. */
export function parseTree(text: string): Tree {
  const rootAt = text.indexOf('\n') + 1
  if (rootAt === 0) throw new SyntaxError('The text has no line of shapes.')
  const shapes = shapesOf(text.slice(0, rootAt - 1))
  const rootEnd = text.indexOf('\n', rootAt)
  if (rootEnd < 0) return new Tree(JSON.parse(text.slice(rootAt)), shapes, NONE, text.length)

  let at = text.indexOf('\n', rootEnd + 1) + 1
  const lengths = text.slice(rootEnd + 1, at - 1).split(',')
  const strings = lengths.map((length) => text.slice(at, (at += Number(length))))
  if (at !== text.length) throw new SyntaxError('The long strings do not have their stated lengths.')
  return new Tree(JSON.parse(text.slice(rootAt, rootEnd)), shapes, strings, text.length)
}
