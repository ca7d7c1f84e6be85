// Values on their way to a browser: plain JSON where that is all of the value, and otherwise `~` and the stored form.
import { share, unshare } from './build.js'
import { flatten } from './flatten.js'
import type { TypeRegistry } from './registry.js'
import { parseTree } from './tree.js'

const RICH = '~'

const isJson = (node: unknown): boolean =>
  !Array.isArray(node) || node[0] === 'L' || (typeof node[0] === 'number' && node.every(isJson))

/** Throws `InvalidValue`. */
export function valueToText(value: unknown, types: TypeRegistry): string {
  const tree = flatten(value, types)
  return isJson(tree.root) ? JSON.stringify(value) : RICH + tree.text
}

/** The value, frozen. Throws if the text is not one of ours. */
export const valueFromText = (text: string, types: TypeRegistry): unknown =>
  text.startsWith(RICH)
    ? unshare(share(parseTree(text.slice(RICH.length)), types))
    : JSON.parse(text, (_, node: unknown) => Object.freeze(node))
