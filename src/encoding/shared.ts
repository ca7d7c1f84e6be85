// A shared value is one that any number of readers can be given. It is the value itself, deep-frozen, or else a function
// that makes each reader its own copy of the parts that freezing cannot protect. No value is a function.
import { copyBytes } from './bytes.js'
import type { Shape } from './shapes.js'

export type Maker = () => unknown

/** One reader's view of a shared value. */
export const unshare = (shared: unknown): unknown =>
  typeof shared === 'function' ? (shared as Maker)() : shared

export const dateMaker =
  (time: number): Maker =>
  () =>
    new Date(time)
export const bytesMaker =
  (bytes: Parameters<typeof copyBytes>[0]): Maker =>
  () =>
    copyBytes(bytes)
export const setMaker =
  (members: readonly unknown[]): Maker =>
  () =>
    new Set(members.map(unshare))

export const mapMaker =
  (items: readonly unknown[]): Maker =>
  () => {
    const map = new Map<unknown, unknown>()
    for (let index = 0; index < items.length; index += 2)
      map.set(unshare(items[index]), unshare(items[index + 1]))
    return map
  }

export const arrayMaker =
  (items: readonly unknown[], frozen: boolean): Maker =>
  () =>
    frozen ? Object.freeze(items.map(unshare)) : items.map(unshare)

export const recordMaker =
  (shape: Shape, record: Record<string, unknown>, frozen: boolean): Maker =>
  () =>
    frozen ? Object.freeze(shape.copy(record)) : shape.copy(record)
