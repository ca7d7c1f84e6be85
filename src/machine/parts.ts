// A label is a tag, or the name of a part's key or resource (these start with \0). Copies are indexed by label, so
// a write of a part finds its wholes in the same way that `invalidateTag` finds tagged values.
import type { Entry, Part, Tagging } from './protocol.js'

export const resourceLabel = (resource: string): string => `\0${resource}`
export const keyLabel = (resource: string, id: string): string => `\0${resource}:${id}`

/** What a label of a resource or of a key names. A tag names neither. */
export function namedBy(label: string): { readonly resource: string; readonly id?: string } | undefined {
  if (label.charCodeAt(0) !== 0) return undefined
  const colon = label.indexOf(':')
  return colon < 0
    ? { resource: label.slice(1) }
    : { resource: label.slice(1, colon), id: label.slice(colon + 1) }
}

/** Tells the parts of a whole apart. */
export const partName = ({ resource, version, id }: Pick<Part, 'resource' | 'version' | 'id'>): string =>
  version + keyLabel(resource, id)

export interface LabelledPart extends Pick<Part, 'resource' | 'id'> {
  readonly tagging?: Tagging | undefined
}

/** Everything besides its own key whose write concerns a value. Hits use it as it is, since making its labels is slow. */
export interface Labelled {
  readonly tags: readonly string[] | undefined
  readonly parts?: readonly LabelledPart[] | undefined
}

export const labelledOf = ({ tagging, parts }: Entry): Labelled => ({ tags: tagging?.tags, parts })

/** The labels of the parts' keys and resources, their tags, and the value's own. */
export function labelsOf({ tags = [], parts = [] }: Labelled): readonly string[] {
  const labels = new Set<string>()
  for (const { resource, id, tagging } of parts) {
    labels.add(resourceLabel(resource)).add(keyLabel(resource, id))
    for (const tag of tagging?.tags ?? []) labels.add(tag)
  }
  return [...labels, ...tags]
}

/** Something that has these labels. */
export function labelledBy(labels: readonly string[]): { tags: string[]; parts: LabelledPart[] } {
  const tags: string[] = []
  const parts: LabelledPart[] = []
  for (const label of labels) {
    const named = namedBy(label)
    if (named?.id === undefined) tags.push(label)
    else parts.push({ resource: named.resource, id: named.id })
  }
  return { tags, parts }
}

/** About what a value's list of parts takes, which counts towards the size of its copy. */
export const bytesOfParts = (parts: readonly Part[] | undefined): number => 64 * (parts?.length ?? 0)
