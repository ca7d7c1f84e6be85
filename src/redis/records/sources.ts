// The first line of a record's body: the tags and the parts of its value. `format.ts` gives the layout.
import type { Draft } from '../../machine/model.js'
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

function partOf(fields: unknown[]): Part {
  const stamp = Number(fields[3])
  const part: Draft<Part> = {
    resource: text(fields[0]),
    version: text(fields[1]),
    id: text(fields[2]),
    stamp: stamp || 0,
    createdAt: typeof fields[6] === 'number' ? stamp - fields[6] : undefined,
    tagging: taggingOf(fields[4], fields[5]),
    superseded: fields[7] === 1 || undefined,
  }
  if (fields[8] !== 1) return part
  part.valueless = true
  part.reason = fields[9] === undefined ? undefined : text(fields[9])
  return part
}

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
