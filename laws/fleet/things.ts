import type { Seen } from './history.js'
import { TAG_COUNT } from './keys.js'

/** The values that the fleet caches. Each names the load or `set` that made it, so a reader can be judged. */
export interface Thing {
  readonly source: string
  readonly key: number
  readonly tag: number
  /** Plain JSON in some, and in others what freezing cannot protect. */
  readonly parts: { readonly list: number[]; readonly date?: Date }
}

const TAMPERED = -1
const serial = (id: string): number => Number(/\d+$/.exec(id)?.[0])

/** It varies from value to value of one key, so it cannot be known before the load. */
export const tagOf = (key: number, turn: number): number => (key + (turn % 3 === 2 ? 1 : 0)) % TAG_COUNT

export function thing({ id, key, tag }: { id: string; key: number; tag: number }): Thing {
  const n = serial(id)
  return {
    source: `<${id}>`,
    key,
    tag,
    parts: n % 4 === 0 ? { list: [n], date: new Date(n) } : { list: [n] },
  }
}

/** The source of a value, from the text that the store holds. */
export const sourceIn = (text: string): string | undefined => /(?:<|\\u003C)([\w.]+)>/.exec(text)?.[1]

/** Does to a value what a careless caller would. It gives whether any of that was allowed. */
export function tamper({ parts }: Thing): boolean {
  parts.date?.setTime(TAMPERED)
  return Reflect.set(parts.list, 0, TAMPERED)
}

export const isTampered = ({ parts }: Thing): boolean =>
  parts.list[0] === TAMPERED || parts.date?.getTime() === TAMPERED

/** Compares a value with what its source made. */
export function inspect(value: unknown, key: number): Seen {
  if (value === undefined) return { source: undefined, flaw: undefined }
  const seen = value as Partial<Thing> | null
  const source = sourceIn(String(seen?.source))
  if (source === undefined || !Array.isArray(seen?.parts?.list)) return { source, flaw: 'differs' }
  const { list, date } = seen.parts
  if (date !== undefined && !(date instanceof Date)) return { source, flaw: 'differs' }
  if (isTampered(seen as Thing)) return { source, flaw: 'tampered' }
  const made = thing({ id: source, key, tag: 0 }).parts
  const same =
    seen.key === key && String(list) === String(made.list) && date?.getTime() === made.date?.getTime()
  return { source, flaw: same ? undefined : 'differs' }
}
