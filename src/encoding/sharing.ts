// Lets many readers have one value without seeing each other's changes.
import { type Bytes, copyBytes, kindOf, MAX_DEPTH } from './kinds.js'

/**
 * A shared value is the value itself, deep-frozen, or else a function that makes each reader its own copy of the
 * parts that freezing cannot protect. No value is a function, so the two cannot be confused.
 */
type Maker = () => unknown

/** What `share` gives for data that holds something it cannot copy, such as a class instance. */
export const UNSHAREABLE = Symbol('unshareable')

/** One reader's view of a shared value. */
export const unshare = (shared: unknown): unknown =>
  typeof shared === 'function' ? (shared as Maker)() : shared

/** Takes over `data`, which nobody else may hold, and returns it as a shared value. */
export function share(data: unknown): unknown {
  return protect(data, 0) ?? data
}

type Protection = Maker | typeof UNSHAREABLE | undefined

/** Freezes `node` and returns nothing if that is enough. */
function protect(node: unknown, depth: number): Protection {
  if (typeof node === 'function') return UNSHAREABLE
  if (typeof node !== 'object' || node === null) return undefined
  if (depth > 2 * MAX_DEPTH) return UNSHAREABLE
  switch (kindOf(node)) {
    case 'array':
    case 'object':
      return protectChildren(node as Record<string | number, unknown>, depth + 1)
    case 'Date': {
      const time = (node as Date).getTime()
      return () => new Date(time)
    }
    case 'bytes':
      return () => copyBytes(node as Bytes)
    case 'Map':
      return rebuilt([...(node as Map<unknown, unknown>)], depth, (entries) => new Map(entries))
    case 'Set':
      return rebuilt([...(node as Set<unknown>)], depth, (members) => new Set(members))
    case 'instance':
      return UNSHAREABLE
  }
}

function rebuilt<A>(items: A[], depth: number, build: (items: A[]) => unknown): Protection {
  const protection = protect(items, depth)
  if (protection === UNSHAREABLE) return protection
  return () => build((protection?.() ?? items) as A[])
}

function protectChildren(node: Record<string | number, unknown>, depth: number): Protection {
  let parts: [string | number, Maker][] | undefined
  const names = Array.isArray(node) ? undefined : Object.keys(node)
  const count = (names ?? (node as unknown as unknown[])).length
  for (let index = 0; index < count; index++) {
    const step = names?.[index] ?? index
    const child = node[step]
    if (typeof child !== 'object' && typeof child !== 'function') continue
    const protection = protect(child, depth)
    if (protection === UNSHAREABLE) return protection
    if (protection) (parts ??= []).push([step, protection])
  }
  if (parts) return copier(node, parts)
  Object.freeze(node)
  return undefined
}

const copier =
  (node: Record<string | number, unknown>, parts: readonly [string | number, Maker][]): Maker =>
  () => {
    const copy = (Array.isArray(node) ? node.slice() : { ...node }) as typeof node
    for (const [step, make] of parts) copy[step] = make()
    return Object.freeze(copy)
  }
