import type { Notice } from './port.js'

/** An invalidation of one key (`ended`, `marked`), of all keys of a resource, or of one tag. */
export interface NamedWrite {
  readonly kind: 'ended' | 'marked' | 'all' | 'tags'
  /** It is `EVERY_RESOURCE` for a tag. */
  readonly resource: string
  /** The id or the tag. It is empty for `all`. */
  readonly name: string
}

export function noticeOf({ kind, resource, name }: NamedWrite, at?: number): Notice {
  if (kind === 'all') return { _tag: 'All', resource, at }
  if (kind === 'tags') return { _tag: 'Tags', tags: [name], at }
  return { _tag: 'Keys', what: kind, resource, version: '', ids: [name], at }
}
