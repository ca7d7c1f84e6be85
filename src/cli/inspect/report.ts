import { labelOf, spelled } from '../keys/spelling.js'
import { counted, span } from '../numbers.js'
import { printable } from '../printable.js'
import type { Address } from '../records.js'
import { table } from '../table.js'
import { describeTags, endOfTags, headlineOf } from './headline.js'
import type { Summary, ValueSummary } from './summary.js'
import type { Branches, PartNode } from './tree.js'

export interface Report extends Address {
  readonly key: string
  readonly format: number
  readonly generation: string
  readonly ttlMs: number
  readonly versions: readonly Summary[]
  /** Why tags could not be checked. */
  readonly tagsUnchecked?: string | undefined
}

/** A record as text. `values` has the lines of each version's value, if that was asked for. */
export function describeReport(report: Report, values: readonly (readonly string[] | undefined)[]): string {
  const { key, generation, ttlMs, versions, tagsUnchecked } = report
  const label = labelOf(report)
  const headlines = versions.flatMap((summary) => {
    const [first, ...rest] = headlineOf(summary)
    return [
      `${label}${versions.length > 1 ? `, version ${printable(summary.version)}` : ''}: ${first}`,
      ...rest,
    ]
  })
  if (versions.length === 0) headlines.push(`${label}: Expired. The record holds no value.`)
  if (tagsUnchecked)
    headlines.push(`A tag may have invalidated it. Tags could not be checked: ${printable(tagsUnchecked)}`)
  const head = table([
    ['Redis key', printable(key)],
    ['physical TTL', span(ttlMs)],
    ['generation', generation],
  ])
  return [headlines.join('\n'), head, ...versions.map((each, at) => describeVersion(each, values[at]))].join(
    '\n\n',
  )
}

function describeVersion(
  { version, state, value, lease, backoff }: Summary,
  shown: readonly string[] | undefined,
): string {
  const rows = value ? valueRows(value) : [['value', 'none']]
  if (lease) rows.push(['lease', `${printable(lease.token)}, for ${span(lease.remainingMs)} unless renewed`])
  if (backoff)
    rows.push(['backoff', `${span(backoff.remainingMs)}, after ${counted(backoff.failures, 'failed load')}`])
  const sections = [`version ${printable(version)}: ${state}\n${table(rows)}`]
  if (value?.parts.length)
    sections.push(
      `built from ${counted(value.parts.length, 'part')}\n${treeLines(value.tree, '  ').join('\n')}`,
    )
  if (shown) sections.push(`stored value\n${shown.map((line) => `  ${line}`).join('\n')}`)
  return sections.join('\n\n')
}

function valueRows(value: ValueSummary): string[][] {
  const { freshMs, staleMs, staleIfErrorMs, tags } = value
  const size = value.missing ? 'missing (null or undefined)' : counted(value.bytes, 'byte')
  const windows = [
    ['fresh for', span(freshMs)],
    ['then stale for', span(staleMs)],
    ['then kept for errors', span(staleIfErrorMs)],
  ]
  return [
    ...(freshMs + staleMs + staleIfErrorMs > 0 ? windows : []),
    ['value', `${size}, loaded in ${span(value.loadMs)}, stored ${span(value.ageMs)} ago`],
    ...(tags.length > 0 ? [['tags', describeTags(tags)]] : []),
  ]
}

function describePart({ resource, id, state, ageMs, newerAgeMs, tagCheck, valueless }: PartNode): string {
  if (valueless) return `SQL ${spelled(id)}: ${state}`
  const end = endOfTags(tagCheck)
  const facts = [end ? `${state} (${end})` : state]
  if (ageMs !== null) facts.push(`${span(ageMs)} old`)
  if (newerAgeMs !== null) facts.push(`loaded again ${span(newerAgeMs)} ago`)
  return `${labelOf({ resource, id })}: ${facts.join(', ')}`
}

function treeLines({ shown, more, moreChanged }: Branches, indent: string): string[] {
  const lines = shown.flatMap((node, index) => {
    const isLast = index === shown.length - 1 && more === 0
    const inner = indent + (isLast ? '   ' : '│  ')
    const reason =
      node.reason === null ? [] : [`${inner}because of: ${printable(node.reason.replace(/\s+/g, ' '))}`]
    return [
      `${indent}${isLast ? '└─' : '├─'} ${describePart(node)}`,
      ...reason,
      ...treeLines(node.parts, inner),
    ]
  })
  const changed = moreChanged > 0 ? `${moreChanged.toLocaleString('en')} changed` : 'unchanged'
  return more > 0 ? [...lines, `${indent}└─ ${counted(more, 'more part')}, ${changed}`] : lines
}
