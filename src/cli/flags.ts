// Checks what was typed by the cache's own rules.
import { cacheSettings, checkName } from '../cache/api/settings.js'
import { toMs } from '../options/duration.js'
import { asUsage, UsageError } from './outcome.js'

export function checkPrefix(prefix: string | undefined): void {
  asUsage(() => cacheSettings({ prefix }))
}

export function checkResource(resource: string | undefined): void {
  if (resource !== undefined) asUsage(() => checkName(resource))
}

export function durationOf(flag: string, text: string): number {
  if (/^[\d.]+$/.test(text)) throw new UsageError(`${flag} needs a unit, as in ${text}s.`)
  return asUsage(() => toMs(text, flag))
}
