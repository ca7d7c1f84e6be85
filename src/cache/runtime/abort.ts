const listeners = new WeakMap<AbortSignal, Set<() => void>>()

/**
 * Listens for an abort, and returns a function that stops listening. Many reads may share a signal, which
 * would warn beyond ten listeners of its own and search them all to add one.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  let group = listeners.get(signal)
  if (!group) {
    const created = (group = new Set())
    listeners.set(signal, created)
    signal.addEventListener('abort', () => created.forEach((each) => each()), { once: true })
  }
  group.add(listener)
  return () => group.delete(listener)
}
