// What a reader would get, and why, in a sentence or two.
import { ANY_TAG } from '../../encoding/tags.js'
import { labelOf } from '../keys/spelling.js'
import { counted, listed, span } from '../numbers.js'
import { quoted } from '../printable.js'
import type { TagCheck } from './snapshot.js'
import type { Summary, ValueSummary } from './summary.js'

const SHOWN_TAGS = 10

export function describeTags(tags: readonly string[]): string {
  if (tags.includes(ANY_TAG)) return 'any tag'
  const more = tags.length > SHOWN_TAGS ? ` and ${(tags.length - SHOWN_TAGS).toLocaleString('en')} more` : ''
  return tags.slice(0, SHOWN_TAGS).map(quoted).join(', ') + more
}

/** What has invalidated a value through its tags, if anything has. */
export function endOfTags(check: TagCheck | null): string | undefined {
  if (check?.status === 'invalidated') return `invalidateTag of ${describeTags(check.tags)}`
  return check?.status === 'lost' ? 'the loss or trimming of the tag table' : undefined
}

function whyNotFresh({ damaged, tagCheck, changedParts, marked }: ValueSummary): string {
  if (damaged) return 'The stored value is damaged.'
  const end = endOfTags(tagCheck)
  if (end) return `It was ended by ${end}.`
  const { count, first } = changedParts
  if (count === 0) return marked ? 'It was marked stale.' : 'It is older than its freshFor.'
  const names = first
    .map(labelOf)
    .concat(count > first.length ? counted(count - first.length, 'more part') : [])
  return `It was built from ${listed(names)}, which ${count > 1 ? 'have' : 'has'} changed since.`
}

function whatHappens({ state, value, lease, backoff }: Summary): string {
  const stored = `the stored value, which is ${span(value?.ageMs ?? 0)} old`
  const isWaiting = backoff !== null && backoff.remainingMs > 0
  if (state === 'Fresh') return `A reader gets ${stored}.`
  if (state === 'Refreshing') return `A reader gets ${stored}, while a process reloads it.`
  if (state === 'Stale')
    return `A reader gets ${stored}${isWaiting ? '. Its reloads fail' : ', and starts a reload'}.`
  const hasFallback = value !== null && value.staleIfErrorMs > 0
  if (isWaiting && !lease) return `Its loads fail, so a reader gets ${hasFallback ? stored : 'an error'}.`
  const load = lease ? 'A reader waits for the load that is running.' : 'A reader loads a new value.'
  return hasFallback ? `${load} If that fails, it gets ${stored}.` : load
}

export function headlineOf(summary: Summary): string[] {
  const { state, value, disabled } = summary
  if (disabled.length > 0) return ['Disabled. Each reader loads a new value.']
  const why = value && value.freshMs === 0 ? [whyNotFresh(value)] : []
  return [`${state}. ${whatHappens(summary)}`, ...why]
}
