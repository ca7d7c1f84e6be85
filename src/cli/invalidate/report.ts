import { labelOf } from '../keys/spelling.js'
import type { CacheName } from '../names/census.js'
import { meansAll, spellingAdvice } from '../names/check.js'
import { counted } from '../numbers.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { type Address, keyAt, stemOf } from '../records.js'
import type { Parts } from './find.js'
import type { Sent } from './selections.js'

const SHOWN = 10

export interface Done {
  readonly cache: CacheName
  readonly sent: Sent
  readonly parts: Awaited<ReturnType<Parts['read']>> | undefined
  /** A prefix or a resource that nobody knows. */
  readonly mistake: Outcome | undefined
  readonly lagUnknown: boolean
}

function listOf(addresses: readonly Address[]): string[] {
  const lines = addresses.slice(0, SHOWN).map(labelOf)
  if (addresses.length > SHOWN) lines.push(`and ${(addresses.length - SHOWN).toLocaleString('en')} more`)
  return lines.map((line) => `  ${line}`)
}

function countOf(found: number, among: number | undefined): string {
  if (among === 0) return 'This user may not count its records.'
  const count = found === 0 ? 'no record' : counted(found, 'record')
  return `Found ${count}${among ? ` among the first ${among.toLocaleString('en')}` : ''}.`
}

function aboutRecords({ what, found, among, records, missing, ambiguous }: Sent, cache: CacheName): string[] {
  const under = `under the prefix ${quoted(cache.prefix)}`
  if (what !== undefined) return [`Invalidated ${what} ${under}. ${countOf(found, among)}`]
  const lines = found > 0 ? [`Invalidated ${counted(found, 'record')} ${under}:`, ...listOf(records)] : []
  if (ambiguous) lines.push('What you wrote can mean each of these, so all were invalidated.')
  if (!missing[0]) return lines
  return [
    ...lines,
    `Found no record${found > 0 ? '' : ` ${under}`} of:`,
    ...listOf(missing),
    'The invalidation was sent all the same, for any copy in a process.',
    spellingAdvice(cache, missing[0].resource),
  ]
}

function aboutParts(parts: NonNullable<Done['parts']>, { found, missing }: Sent): string[] {
  const all = [...parts.found, ...parts.absent]
  const lines = all.length > 0 ? [`Also invalidated ${counted(all.length, 'part')}:`, ...listOf(all)] : []
  if (all.length === 0 && found > 0)
    lines.push('Nothing cached went into it, so there is no part to invalidate.')
  if (parts.valueless > 0)
    lines.push(`Left ${counted(parts.valueless, 'SQL part')} alone. Such a part holds no value.`)
  if (missing.length > 0)
    lines.push(
      'Only a record names the parts of a value, so any parts are still cached. Read the value once, and run this again.',
    )
  return lines
}

export function describeDone({ cache, sent, parts, mistake, lagUnknown }: Done): Outcome {
  const keysOf = (addresses: readonly Address[]) => addresses.map((address) => keyAt(stemOf(cache), address))
  const data = {
    prefix: cache.prefix,
    keys: [],
    tags: [],
    all: false,
    ...sent.request,
    found: sent.found,
    records: keysOf(sent.records),
    missing: keysOf(sent.missing),
    among: sent.among,
    ...(parts && { parts: keysOf([...parts.found, ...parts.absent]) }),
    ...mistake?.data,
  }
  if (mistake && sent.found === 0)
    return { ok: false, data, text: mistake.text + (sent.hint ? `\n${sent.hint}` : '') }
  const lines = [...aboutRecords(sent, cache), ...(parts ? aboutParts(parts, sent) : [])]
  if (!parts && sent.hasWholes)
    lines.push('The cached values that went into it stay. If the old value comes back, add --deep.')
  if (lagUnknown)
    lines.push('No process answered. If the resource has an originLag, run this again with --origin-lag.')
  if (mistake) lines.push(mistake.text)
  const isPattern = sent.missing.some(({ id }) => id.includes('*'))
  if (isPattern) lines.push('A * in a key is no wildcard. To invalidate many keys, use --all or --tag.')
  else if (sent.missing.some(({ id }) => meansAll(id))) lines.push('To invalidate every key, write --all.')
  const leftParts = parts !== undefined && sent.missing.length > 0
  return { ok: !mistake && !isPattern && !leftParts, data, text: lines.join('\n') }
}
