// How long a value's windows are, by the `freshFor` and `staleFor` of its resource.
import { CacheError } from '../../machine/errors.js'
import type { Entry } from '../../machine/protocol.js'
import { FOR_EVER_MS, isTimestamp, toMs } from '../../options/duration.js'
import { callOption } from './callback.js'

/** Milliseconds, or the user's function from a value to a duration or a Date. */
export type Lifetime = number | ((value: unknown) => unknown)

/** The longest that `null` and `undefined` are kept by default. */
export const MISSING_MS = 30_000

/** For how much longer this reader's `freshFor` lets a stored value be fresh. */
export function freshMsLeft(
  freshFor: Lifetime,
  { ageMs, computedMs }: Pick<Entry, 'ageMs' | 'computedMs'>,
  value: unknown,
): number {
  if (typeof freshFor === 'number') return freshFor - ageMs
  const result = callOption('freshFor', freshFor, value)
  const ms = msOf('freshFor', result, 0)
  // `token.expiresAt - Date.now()` has fallen by the entry's age, which must not be taken off twice.
  const countsDown = Math.abs(ms + ageMs - computedMs) < Math.min(2000, computedMs / 20)
  return countsDown || isDate(result) ? ms : ms - ageMs
}

/** The stale window that this reader's `staleFor` allows a stored value, which is fresh for `freshMs` more. */
export function staleMsLeft(staleFor: Lifetime, value: unknown, freshMs: number): number {
  if (typeof staleFor === 'number') return staleFor
  return Math.max(0, msOf('staleFor', callOption('staleFor', staleFor, value), freshMs))
}

const isDate = (result: unknown): result is Date =>
  typeof result === 'object' && Object.prototype.toString.call(result) === '[object Date]'

const refusal = (option: string, problem: string): CacheError =>
  new CacheError(
    'InvalidValue',
    `The result of \`${option}\` is ${problem}. Return a duration, or the deadline as a Date.`,
  )

const DAY_SECONDS = 86_400

/** The window of a new value. A stored one is not checked for seconds, as its countdown may pass that number. */
export function newMsOf(
  option: string,
  lifetime: (value: unknown) => unknown,
  value: unknown,
  startMs: number,
): number {
  const result = callOption(option, lifetime, value)
  if (typeof result === 'number' && result > 1e9 && Math.abs(result - Date.now() / 1000) < DAY_SECONDS)
    throw refusal(option, 'a time in seconds since 1970')
  return Math.max(0, msOf(option, result, startMs))
}

/** The length of a window that begins in `startMs`. A Date is its end. It is negative if that has passed. */
function msOf(option: string, result: unknown, startMs: number): number {
  if (typeof result === 'number' && result < 0) return Math.floor(result)
  if (isDate(result)) {
    if (Number.isNaN(result.getTime())) throw refusal(option, 'an invalid Date')
    const ms = result.getTime() - Date.now() - startMs
    return ms > FOR_EVER_MS ? Infinity : ms
  }
  if (typeof result === 'number' && isTimestamp(result))
    throw refusal(option, 'a time in milliseconds since 1970')
  return Math.floor(toMs(result, `The result of \`${option}\``))
}
