// Lets many readers have one value without seeing each other's changes.
import { type Bytes, copyBytes, kindOf } from './kinds.js'

/**
 * A shared value is the value itself, deep-frozen, or else a function that makes each reader its own copy of the
 * parts that freezing cannot protect. No value is a function, so the two cannot be confused.
 */
type Maker = () => unknown

/** One reader's view of a shared value. */
export const unshare = (shared: unknown): unknown =>
  typeof shared === 'function' ? (shared as Maker)() : shared

/** Takes over storable `data`, which nobody else may hold, and returns it as a shared value. */
export const share = (data: unknown): unknown => protect(data) ?? data

/** Freezes `node`, and returns nothing if that is enough. */
function protect(node: unknown): Maker | undefined {
  if (typeof node !== 'object' || node === null) return undefined
  switch (kindOf(node)) {
    case 'Date': {
      const time = (node as Date).getTime()
      return () => new Date(time)
    }
    case 'bytes':
      return () => copyBytes(node as Bytes)
    case 'Map':
      return rebuilt([...(node as Map<unknown, unknown>)], (entries) => new Map(entries))
    case 'Set':
      return rebuilt([...(node as Set<unknown>)], (members) => new Set(members))
    case 'array':
      return protectArray(node as unknown[])
    default:
      return protectRecord(node as Record<string, unknown>)
  }
}

function rebuilt<A>(items: A[], build: (items: A[]) => unknown): Maker {
  const make = protectArray(items)
  return () => build((make?.() ?? items) as A[])
}

function protectArray(node: unknown[]): Maker | undefined {
  let parts: { index: number; make: Maker }[] | undefined
  for (let index = 0; index < node.length; index++) {
    const make = protect(node[index])
    if (make) (parts ??= []).push({ index, make })
  }
  return parts ? arrayMaker(node, parts) : void Object.freeze(node)
}

function protectRecord(node: Record<string, unknown>): Maker | undefined {
  let parts: { name: string; make: Maker }[] | undefined
  for (const name in node) {
    const child = node[name]
    const make =
      typeof child === 'object' && Object.prototype.hasOwnProperty.call(node, name)
        ? protect(child)
        : undefined
    if (make) (parts ??= []).push({ name, make })
  }
  return parts ? recordMaker(node, parts) : void Object.freeze(node)
}

const arrayMaker =
  (node: unknown[], parts: readonly { index: number; make: Maker }[]): Maker =>
  () => {
    const copy = node.slice()
    for (const { index, make } of parts) copy[index] = make()
    return Object.freeze(copy)
  }

const recordMaker =
  (node: Record<string, unknown>, parts: readonly { name: string; make: Maker }[]): Maker =>
  () => {
    // V8 freezes a plain spread's result at twice the cost.
    const copy: typeof node = { __proto__: Object.prototype, ...node }
    for (const { name, make } of parts) copy[name] = make()
    return Object.freeze(copy)
  }
