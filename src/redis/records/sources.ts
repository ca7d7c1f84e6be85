// The first line of a record's body: the tags and the parts of its value. `format.ts` gives the layout.
import type { Part, Sources, Tagging } from '../../store/port.js'

function partFields(part: Part): unknown[] {
  const { resource, version, id, stamp, createdAt, tagging, superseded, valueless, reason } = part
  const sinceCreation = createdAt ? stamp - createdAt : undefined
  const fields = [
    resource,
    version,
    id,
    stamp,
    tagging?.checkpoint,
    tagging?.tags,
    sinceCreation,
    superseded && 1,
    valueless && 1,
    reason,
  ]
  while (fields.at(-1) === undefined) fields.pop()
  return fields
}

export const sourcesText = (tagging: Sources['tagging'], parts: Sources['parts']): string =>
  JSON.stringify([tagging?.checkpoint, tagging?.tags, ...(parts ? [parts.map(partFields)] : [])])

function text(field: unknown): string {
  if (typeof field !== 'string') throw new TypeError('A field is not text.')
  return field
}

const taggingOf = (checkpoint: unknown, tags: unknown): Tagging | undefined =>
  checkpoint == null ? undefined : { checkpoint: text(checkpoint), tags: (tags as unknown[]).map(text) }

const partOf = (fields: unknown[]): Part => ({
  resource: text(fields[0]),
  version: text(fields[1]),
  id: text(fields[2]),
  stamp: Number(fields[3]) || 0,
  createdAt: typeof fields[6] === 'number' ? Number(fields[3]) - fields[6] : undefined,
  tagging: taggingOf(fields[4], fields[5]),
  superseded: fields[7] === 1 || undefined,
  valueless: fields[8] === 1 || undefined,
  reason: fields[8] === 1 && fields[9] !== undefined ? text(fields[9]) : undefined,
})

/** Nothing, if the line is damaged. */
export function parseSources(json: string): Sources | undefined {
  try {
    const [checkpoint, tags, parts] = JSON.parse(json) as [unknown, unknown, unknown[][]?]
    const sources = { tagging: taggingOf(checkpoint, tags), parts: parts?.map(partOf) }
    return (sources.tagging ?? sources.parts) && sources
  } catch {
    return undefined
  }
}
