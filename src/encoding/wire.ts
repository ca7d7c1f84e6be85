// Values on their way to a browser: plain JSON where that is all of the value, and otherwise `~` and the stored form.
import { share } from './deserialize.js'
import type { TypeRegistry } from './registry.js'
import { Serializer } from './serialize.js'
import { unshare } from './shared.js'

const RICH = '~'

/** Throws `InvalidValue`. */
export function valueToText(value: unknown, types: TypeRegistry): string {
  const serializer = new Serializer(types)
  const text = serializer.write(value)
  return serializer.isJson ? JSON.stringify(value) : RICH + text
}

/** The shared value. Throws if the text is not one of ours, or names a type that is not registered. */
export const sharedFromText = (text: string, types: TypeRegistry): unknown =>
  text.startsWith(RICH)
    ? share(text.slice(RICH.length), types)
    : JSON.parse(text, (_, node: unknown) => Object.freeze(node))

/** The value for one reader. It throws as `sharedFromText` does. */
export const valueFromText = (text: string, types: TypeRegistry): unknown =>
  unshare(sharedFromText(text, types))
