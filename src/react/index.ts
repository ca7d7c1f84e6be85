'use client'

import { useMemo, useState, useSyncExternalStore } from 'react'
import { keyId } from '../encoding/key.js'
import { type Reading, readingStore, type UseResourceOptions, type Watchable } from './reading.js'

export type { Reading, UseResourceOptions, Watchable }

/** Keys are compared by what they hold, so one may be built while rendering. */
const identify = (key: unknown): string | null | undefined => {
  try {
    return key === undefined ? undefined : keyId(key)
  } catch {
    // The resource reports it, as a state.
    return null
  }
}

/**
 * Watches a key of a remote or an in-browser resource while the component is mounted. A key of `undefined`
 * watches nothing. The options are read when the key changes.
 */
export function useResource<K, A>(
  resource: Watchable<K, A>,
  key: NoInfer<K> | undefined,
  options: UseResourceOptions<NoInfer<A>> = {},
): Reading<A> {
  const [tracking] = useState({ state: false })
  const store = useMemo(() => readingStore(resource, key, options, tracking), [resource, identify(key)])
  return useSyncExternalStore(store.subscribe, store.snapshot, store.serverSnapshot)
}
