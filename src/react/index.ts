'use client'

import { useMemo, useState, useSyncExternalStore } from 'react'
import { NEVER } from 'rxjs'
import type { NoInfer } from '../encoding/no-infer.js'
import { browserKeyId } from '../encoding/key.js'
import { registryOf } from '../encoding/registry.js'
import type { Types } from '../encoding/types.js'
import { CacheError } from '../machine/errors.js'
import { type Reading, readingStore, type UseResourceOptions, type Watchable } from './reading.js'

export type { Reading, UseResourceOptions, Watchable }

/** Keys are compared by content, so a component may build one while it renders. */
const identify = (key: unknown, types: Types | undefined): string | CacheError | undefined => {
  try {
    return key === undefined ? undefined : browserKeyId(key, registryOf(types))
  } catch (error) {
    if (error instanceof CacheError) return error
    throw error
  }
}

/** A bad key, such as `NaN` from a URL, becomes the hook's `error`. Throwing would unmount the page. */
const failing = (error: CacheError): Watchable<unknown, never> => ({
  peek: () => ({ _tag: 'Expired', loading: false, error }),
  state$: () => NEVER,
})

/**
 * Watches a key of a client's resource, or of a cache in the browser, while the component is mounted. A key of `undefined`
 * watches nothing. The options are read when the key changes.
 */
export function useResource<K, A>(
  resource: Watchable<K, A>,
  key: NoInfer<K> | undefined,
  options: UseResourceOptions<NoInfer<A>> = {},
): Reading<A> {
  const [tracking] = useState({ state: false })
  const id = identify(key, resource.codecs?.types)
  const invalid = id instanceof CacheError
  const store = useMemo(
    () => readingStore<K, A>(invalid ? failing(id) : resource, key, options, tracking),
    [resource, invalid, invalid ? id.message : id],
  )
  return useSyncExternalStore(store.subscribe, store.snapshot, store.serverSnapshot)
}
