import { clearInterval, setInterval } from 'node:timers'

/** How long a connection may give no sign of life before it counts as cut off, unless `readTimeout` is set. */
export const SILENCE_MS = 250
/** The same for a connection that is being made for the first time. */
export const FIRST_CONNECTION_MS = 2000
const TICK_MS = 25

/**
 * Calls `onSilence` once `progress` has stayed the same for `patienceMs`, and returns a function that stops watching.
 * It counts ticks and not time. Sockets are read between any two ticks, so however long the event loop
 * stalls, that is one tick, and a reply that waited meanwhile is seen.
 */
export function watchSilence(
  progress: () => unknown,
  patienceMs: () => number,
  onSilence: () => void,
): () => void {
  let last = progress()
  let silentMs = 0
  const timer = setInterval(() => {
    const now = progress()
    silentMs = now === last ? silentMs + TICK_MS : 0
    last = now
    if (silentMs < patienceMs()) return
    clearInterval(timer)
    onSilence()
  }, TICK_MS)
  return () => clearInterval(timer)
}

/** Whether `event` fulfils before `patienceMs` pass without `progress`. */
export function inTime(
  event: Promise<unknown>,
  patienceMs: number,
  progress: () => unknown = () => 0,
): Promise<boolean> {
  return new Promise<boolean>((resolve) => {
    const stop = watchSilence(
      progress,
      () => patienceMs,
      () => resolve(false),
    )
    void event
      .then(
        () => true,
        () => false,
      )
      .then((fulfilled) => {
        stop()
        resolve(fulfilled)
      })
  })
}
