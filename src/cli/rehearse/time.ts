import { setTimeout as sleep } from 'node:timers/promises'

/** Monotonic milliseconds that all processes of a machine agree on, unlike `performance.now()`. */
export const nowMs = (): number => Number(process.hrtime.bigint()) / 1e6

export async function sleepUntil(timeMs: number): Promise<void> {
  const leftMs = timeMs - nowMs()
  if (leftMs > 0) await sleep(leftMs)
}
