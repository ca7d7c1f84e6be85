import type { CacheError } from './errors.js'

/** What a key looks like from outside. `Expired` has nothing to serve, and is where a key starts. */
export type State<A> =
  | { readonly _tag: 'Fresh'; readonly value: A }
  | {
      readonly _tag: 'Stale'
      readonly value: A
      readonly reason: 'age' | 'marked' | 'disconnected'
      readonly error?: CacheError
    }
  | { readonly _tag: 'Refreshing'; readonly value: A; readonly by: 'self' | 'peer' }
  | { readonly _tag: 'Expired'; readonly loading: boolean; readonly error?: CacheError }
