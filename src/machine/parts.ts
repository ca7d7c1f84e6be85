// A label is a tag, or the name of a part's key or resource (these start with \0). Copies are indexed by label, so
// a write of a part finds its wholes in the same way that `invalidateTag` finds tagged values.
import type { Entry, Part } from './protocol.js'

export const resourceLabel = (resource: string): string => `\0${resource}`
export const keyLabel = (resource: string, id: string): string => `\0${resource}:${id}`

export const isKeyLabel = (label: string): boolean => label.charCodeAt(0) === 0 && label.includes(':')

/** For a key's label, that of its resource, which whatever has the first has too. Any other label stands for itself. */
export const broadLabel = (label: string): string =>
  isKeyLabel(label) ? label.slice(0, label.indexOf(':')) : label

/** Tells the parts of a whole apart. */
export const partName = ({ resource, version, id }: Pick<Part, 'resource' | 'version' | 'id'>): string =>
  version + keyLabel(resource, id)

interface Labelled {
  readonly tags: readonly string[] | undefined
  readonly parts?: readonly Part[] | undefined
}

const known = new WeakMap<readonly Part[], readonly string[]>()

/** The labels of the parts' keys and resources, and their tags. */
function labelsOfParts(parts: readonly Part[]): readonly string[] {
  let labels = known.get(parts)
  if (labels) return labels
  const distinct = new Set<string>()
  for (const { resource, id, tagging } of parts) {
    distinct.add(resourceLabel(resource)).add(keyLabel(resource, id))
    for (const tag of tagging?.tags ?? []) distinct.add(tag)
  }
  known.set(parts, (labels = [...distinct]))
  return labels
}

/** Everything besides its own key whose write concerns the value. */
export const labelsOf = ({ tags, parts }: Labelled): readonly string[] | undefined =>
  parts ? labelsOfParts(parts).concat(tags ?? []) : tags

export const labelsOfEntry = ({ tagging, parts }: Entry): readonly string[] | undefined =>
  labelsOf({ tags: tagging?.tags, parts })

/** About what a value's list of parts takes, which counts towards the size of its copy. */
export const bytesOfParts = (parts: readonly Part[] | undefined): number => 64 * (parts?.length ?? 0)
