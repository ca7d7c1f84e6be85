import ms, { type StringValue } from 'ms'
import { CacheError } from '../machine/errors.js'

/** Milliseconds, or text such as `'200ms'`, `'1.5s'`, `'10 minutes'`, `'1h 30m'` or `'30d'`. */
export type Duration = number | string

const TERM = /\d*\.?\d+ *[a-z]+/gi
const LONGEST_TEXT = 100
/** Longer than this (3,000 years) is for ever. It keeps every deadline an exact integer, in Lua too. */
const FOR_EVER_MS = 1e14

/** A read's `deadline` is given anew on every hit, and parsing it would take longer than the hit. */
const parsed = new Map<string, number>()
const MOST_PARSED = 100

function parse(text: string): number {
  if (text.length > LONGEST_TEXT) return NaN
  let result = parsed.get(text)
  if (result !== undefined) return result
  const terms = text.replace(TERM, '').trim() === '' ? text.match(TERM) : null
  result = terms?.reduce((sum, term) => sum + ms(term as StringValue), 0) ?? NaN
  if (parsed.size >= MOST_PARSED) parsed.clear()
  parsed.set(text, result)
  return result
}

/** The milliseconds of a duration. `subject` names the option for the error. */
export function toMs(duration: unknown, subject: string): number {
  const result = typeof duration === 'string' ? parse(duration) : duration
  if (typeof result === 'number' && result >= 0) return result > FOR_EVER_MS ? Infinity : result
  throw new CacheError(
    'InvalidOption',
    `${subject} must be a number of milliseconds or text with a unit, such as '200ms' or '10m', and not negative; ` +
      `it is ${describe(duration)}.`,
  )
}

/** Whether a computed duration has run out already. */
export const isOverdue = (duration: unknown): boolean => typeof duration === 'number' && duration < 0

/** Shows a setting in a message. */
export function describe(setting: unknown): string {
  if (typeof setting === 'string') return JSON.stringify(setting.slice(0, 40))
  const simple = typeof setting === 'number' || typeof setting === 'boolean' || setting == null
  return simple ? String(setting) : `of type ${typeof setting}`
}
