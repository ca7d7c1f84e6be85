// Judges a copy by the options of one call of `getOrSet`, as another process would judge the stored entry.
import { unshare } from '../../encoding/shared.js'
import { ANY_TAG } from '../../encoding/tags.js'
import { deadAt, staleUntil } from '../../machine/copy.js'
import type { Copy } from '../../machine/model.js'
import { toMs } from '../../options/duration.js'
import { freshMsLeft, type Lifetime, MISSING_MS, staleMsLeft } from './lifetimes.js'

/** The options as the caller wrote them. A hit has no time to check them, so a bad one only makes the copy unfit. */
export interface CallTerms {
  readonly freshFor?: unknown
  readonly staleFor?: unknown
  readonly staleIfErrorFor?: unknown
  readonly missingFor?: unknown
  readonly tags?: unknown
  readonly audit?: unknown
}

/** Whether the call may be answered from the copy: it has the call's tags, and is in the same window by its lifetimes. */
export function fits(terms: CallTerms, copy: Copy, now: number): boolean {
  try {
    return hasTags(terms, copy) && isInSameWindow(terms, copy, now)
  } catch {
    return false
  }
}

function hasTags({ tags }: CallTerms, copy: Copy): boolean {
  if (tags === undefined) return true
  const held = copy.meta.tags
  if (!held) return false
  const { value } = copy
  if (value == null) return held.includes(ANY_TAG)
  const own: unknown = typeof tags === 'function' ? tags(unshare(value)) : tags
  if (!Array.isArray(own)) return false
  for (let index = 0; index < own.length; index++)
    if (own[index] !== held[index]) return includesAll(held, own)
  return true
}

function includesAll(held: readonly string[], own: readonly unknown[]): boolean {
  const all = new Set(held)
  return own.every((tag) => all.has(String(tag)))
}

function isInSameWindow(terms: CallTerms, copy: Copy, now: number): boolean {
  const { value } = copy
  const ageMs = now - copy.committedAt
  const freshFor = lifetimeOf(terms.freshFor)
  if (value == null) {
    const usualMs = Math.min(typeof freshFor === 'number' ? freshFor : Infinity, MISSING_MS)
    return ageMs < msOf(terms.missingFor ?? usualMs) || now >= deadAt(copy)
  }
  const ownFreshMs =
    typeof freshFor === 'number'
      ? freshFor - ageMs
      : freshMsLeft(freshFor, { ageMs, computedMs: copy.meta.computedMs ?? 0 }, value)
  if (now < copy.freshUntil) return ownFreshMs > 0

  const freshMs = Math.min(ownFreshMs, copy.freshUntil - now)
  const staleMs = Math.min(copy.meta.staleMs, staleMsLeft(lifetimeOf(terms.staleFor ?? 0), value, freshMs))
  if (now < staleUntil(copy)) return freshMs + staleMs > 0
  return freshMs + staleMs + msOf(terms.staleIfErrorFor ?? 0) > 0 || now >= deadAt(copy)
}

/** Hits in a row mostly come from one call site, and a comparison is quicker than a look-up. */
let last: { readonly duration: unknown; readonly ms: number } = { duration: 0, ms: 0 }

function msOf(duration: unknown): number {
  if (typeof duration !== 'string') return toMs(duration, 'A lifetime')
  if (duration !== last.duration) last = { duration, ms: toMs(duration, 'A lifetime') }
  return last.ms
}

const lifetimeOf = (setting: unknown): Lifetime =>
  typeof setting === 'function' ? (setting as Lifetime) : msOf(setting)
