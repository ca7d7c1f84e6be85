import ms, { type StringValue } from 'ms'
import { CacheError } from '../machine/errors.js'

/** Milliseconds, or text such as `'200ms'`, `'1.5s'`, `'10 minutes'`, `'1h 30m'` or `'30d'`. */
export type Duration = number | string

const TERM = /\d*\.?\d+ *[a-z]+/gi
/** Other libraries read `1M` as a month. */
const MONTHS_OR_MINUTES = /\d *M(?![A-Za-z])/
const LONGEST_TEXT = 100
/** Longer than this (3,000 years) is for ever. It keeps every deadline an exact integer, in Lua too. */
export const FOR_EVER_MS = 1e14

/** A read's `deadline` is given anew on every hit, and parsing it would take longer than the hit. */
const parsed = new Map<string, number>()
const MOST_PARSED = 100

function parse(text: string): number {
  if (text.length > LONGEST_TEXT) return NaN
  let result = parsed.get(text)
  if (result !== undefined) return result
  const terms =
    text.replace(TERM, '').trim() === '' && !MONTHS_OR_MINUTES.test(text) ? text.match(TERM) : null
  result = terms?.reduce((sum, term) => sum + ms(term as StringValue), 0) ?? NaN
  if (parsed.size >= MOST_PARSED) parsed.clear()
  parsed.set(text, result)
  return result
}

/** The `Date.now()` of the years 2020 to 2065. As durations these are 51 to 95 years, which nobody means. */
export const isTimestamp = (ms: number): boolean => ms >= 1.6e12 && ms < 3e12

/** The milliseconds of a duration. `subject` names the option for the error. */
export function toMs(duration: unknown, subject: string): number {
  const result = typeof duration === 'string' ? parse(duration) : duration
  const mistaken = typeof duration === 'number' && isTimestamp(duration)
  if (typeof result === 'number' && result >= 0 && !mistaken) return result > FOR_EVER_MS ? Infinity : result
  const problem = mistaken
    ? `is a point in time, and must be a duration: how long from now`
    : typeof duration === 'string' && MONTHS_OR_MINUTES.test(duration)
      ? `has the unit M, which could mean minutes or months. Write '1m' for a minute, or '30d' for a month`
      : `must be a number of milliseconds or text with a unit, such as '200ms' or '10m', and not negative; ` +
        `it is ${describe(duration)}`
  throw new CacheError('InvalidOption', `${subject} ${problem}.`)
}

/** Whether a computed duration has run out already. */
export const isOverdue = (duration: unknown): boolean => typeof duration === 'number' && duration < 0

/** Shows a setting in a message. */
export function describe(setting: unknown): string {
  if (typeof setting === 'string') return JSON.stringify(setting.slice(0, 40))
  const simple = typeof setting === 'number' || typeof setting === 'boolean' || setting == null
  return simple ? String(setting) : `of type ${typeof setting}`
}
